package shardkeeltest

import (
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// lastStart leaves a test some decades before the clock's nanoseconds overflow.
const lastStart = 2200

// StartAt is an option of [Run] that starts the clock at a time in the years 2000 to 2200.
func StartAt(start time.Time) sk.Option { return startAt{start: start} }

type startAt struct {
	sk.Config // empty, and only makes it an option
	start     time.Time
}

func (k *Kit) setClock() {
	k.t.Helper()
	start := time.Now()
	for _, option := range k.options {
		if o, is := option.(startAt); is {
			start = o.start
		}
	}
	if start.Before(time.Now()) || start.Year() > lastStart {
		k.t.Fatalf("shardkeeltest: the clock cannot start at %v; choose a time in the years 2000 to %d", start, lastStart)
	}
	time.Sleep(time.Until(start))
}
