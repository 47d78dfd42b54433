package shardkeeltest

import (
	"fmt"
	"time"
)

// Without these, fmt would print each payload as a list of numbers.

// String gives the id and the state as JSON.
func (e Entity) String() string { return fmt.Sprintf("%q: %s", e.ID, e.State) }

// String gives the name and the data as JSON.
func (e Event) String() string { return fmt.Sprintf("%s %s", e.Name, e.Data) }

// String gives the timer with its input as JSON.
func (t Timer) String() string {
	return fmt.Sprintf("%q at %s: %s %s", t.Name, t.Due.UTC().Format(time.RFC3339Nano), t.Method, t.Input)
}

// String gives the letter with its input as JSON.
func (d DeadLetter) String() string {
	from := fmt.Sprintf("from %s/%s", d.From.Type, d.From.ID)
	if d.Timer != "" {
		from = fmt.Sprintf("by the timer %q", d.Timer)
	}
	return fmt.Sprintf("%s %s to %s/%s: %s %s, which died at %s of %d %s (%s)", d.MessageID, from, d.To.Type, d.To.ID,
		d.Method, d.Input, d.Died.UTC().Format(time.RFC3339Nano), d.Cause.Status, d.Cause.Code, d.Cause.Detail)
}
