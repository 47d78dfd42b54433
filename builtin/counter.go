package builtin

import (
	"fmt"
	"net/http"

	sk "github.com/shardkeel/shardkeel"
)

// CounterID names a counter.
type CounterID string

// AddInput is the input of [CounterAdd].
type AddInput struct {
	// By may be negative. Nil stands for 1.
	By *int64 `json:"by,omitempty"`
}

// Count is the value of a counter or of the sequence.
type Count struct {
	Value int64 `json:"value"`
}

type counterState Count

var (
	// Counter is a signed 64-bit integer that starts at 0.
	Counter = sk.Entity[CounterID, counterState]("counter", sk.Deletable())
	// CounterAdd gives the new value, or rejects with 409 "overflow".
	CounterAdd = sk.Command[AddInput, Count](Counter, "add", sk.Public)
	// CounterView gives the value.
	CounterView = sk.View[Count](Counter)
)

func hostCounter(app *sk.App) {
	CounterAdd.Handle(app, add)
	CounterView.Handle(app, func(_ *sk.Turn, c *counterState) (Count, error) { return Count(*c), nil })
}

func add(_ *sk.Turn, c *counterState, in AddInput) (Count, error) {
	by := int64(1)
	if in.By != nil {
		by = *in.By
	}
	sum := c.Value + by
	if (sum < c.Value) != (by < 0) {
		return Count{}, sk.Reject(http.StatusConflict, "overflow",
			fmt.Sprintf("%d plus %d does not fit a signed 64-bit integer; add less, or delete the counter", c.Value, by))
	}
	c.Value = sum
	return Count(*c), nil
}
