package storage

import (
	"context"
	"time"
)

// Permits holds the counters that limit services. A counter's value is the number of its holds that have not lapsed.
type Permits interface {
	// StepPermits takes up to MaxPermitSteps steps in order. For each it returns
	// the index of the hold whose counter kept it from being taken, or else -1.
	StepPermits(ctx context.Context, steps []PermitStep) ([]int, error)
}

// MaxPermitSteps keeps a batch of steps with four holds each within the words of one script call.
const MaxPermitSteps = 256

// PermitStep changes the holds of one permit.
type PermitStep struct {
	Permit string
	// Take adds all the holds, or none if a counter has its limit of others' holds.
	// Otherwise only the holds that the permit has are changed.
	Take  bool
	Holds []Hold
}

// Hold is a permit's place on a counter.
type Hold struct {
	// Counter has no tab.
	Counter string
	Limit   int
	// For is how long from now it lasts. Zero ends it.
	For time.Duration
}
