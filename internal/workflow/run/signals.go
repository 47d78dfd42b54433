package run

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// Signal is a row of the inbox.
type Signal struct {
	At    time.Time       `json:"at"`
	Input json.RawMessage `json:"input"`
}

func signalKey(name string, n int) string { return fmt.Sprintf("%s %012d", name, n) }

var (
	errClosed = reject(http.StatusConflict, flow.CodeAlreadyEnded, "the run's last wait for this signal has ended, so the signal comes too late")
	errUnread = call.Errorf(call.CodeBusy, "the run has its limit of signals that it has not read, %d or %d bytes; try again when it has", flow.MaxUnread, flow.MaxUnreadBytes)
)

// TakeSignal gives a signal to the wait for it, or keeps it for the next. A wait whose time is up
// ends first, in the same turn, so a signal at that very moment is handled by exactly one rule.
func (t *Turn) TakeSignal(name string, input json.RawMessage) *call.Error {
	if t.State == nil {
		return ErrAbsent
	} else if !flow.Going(t.Status) {
		return t.errEnded()
	}
	t.settleWaits()
	waitsForIt := func(o *Open) bool { return o.Kind == flow.KindSignal && o.Target == name }
	if t.Closed[name] != "" || t.first(func(o *Open) bool { return waitsForIt(o) && o.Last && t.isDue(o) }) != nil {
		return errClosed
	}
	if o := t.first(func(o *Open) bool { return waitsForIt(o) && slices.Contains(t.Awaits, o.Name) }); o != nil {
		t.end(o, input, nil)
		return nil
	}
	if t.Unread() >= flow.MaxUnread || t.UnreadBytes+len(input) > flow.MaxUnreadBytes {
		return errUnread
	}
	if t.Inbox == nil {
		t.Inbox = map[string]Queue{}
	}
	q := t.Inbox[name]
	t.PutSignal(signalKey(name, q.Next), Signal{At: t.Now, Input: input})
	t.Inbox[name], t.UnreadBytes = Queue{q.First, q.Next + 1}, t.UnreadBytes+len(input)
	return nil
}

func (t *Turn) isDue(o *Open) bool { return !o.DueAt.IsZero() && !t.Now.Before(o.DueAt) }

// settleWaits ends the one of the awaited waits that could have ended first, if any can.
func (t *Turn) settleWaits() {
	var first *Open
	var taken Signal // has no Input for a time-out
	for _, name := range t.Awaits {
		o := t.Find(name)
		if !o.Kind.Waits() {
			continue
		}
		var end Signal
		if q := t.Inbox[o.Target]; o.Kind == flow.KindSignal && q.Next > q.First {
			end = t.Signal(signalKey(o.Target, q.First))
		}
		// A signal that came after the wait's time belongs to the next wait, however late this one is looked at.
		if t.isDue(o) && (end.Input == nil || end.At.After(o.DueAt)) {
			end = Signal{At: o.DueAt}
		}
		if !end.At.IsZero() && (first == nil || end.At.Before(taken.At)) {
			first, taken = o, end
		}
	}
	switch {
	case first == nil:
	case first.Kind == flow.KindSleep:
		t.end(first, nil, nil)
	case taken.Input == nil:
		t.end(first, nil, flow.ErrTimedOut)
	default:
		t.dequeue(first.Target, len(taken.Input))
		t.end(first, taken.Input, nil)
	}
	t.Open = slices.DeleteFunc(t.Open, func(o *Open) bool { return o.Transient && !slices.Contains(t.Awaits, o.Name) })
}

func (t *Turn) dequeue(name string, bytes int) {
	q := t.Inbox[name]
	t.DeleteSignal(signalKey(name, q.First))
	q.First++
	t.Inbox[name], t.UnreadBytes = q, t.UnreadBytes-bytes
	if q.First == q.Next {
		delete(t.Inbox, name)
	}
}
