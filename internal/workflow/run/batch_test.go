package run

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// counting is a World with no signals, which counts the messages.
type counting struct {
	World
	sent int
}

func (*counting) Append(*flow.Step) int              { return 1 }
func (*counting) Emit(string, json.RawMessage)       {}
func (w *counting) Send(record.Message, []call.Step) { w.sent++ }

// A batch that is refused for now is tried again, so any turns can come between its making and its own.
func TestABatchFromBeforeAResumeDoesNotPutTheRunToRest(t *testing.T) {
	world := new(counting)
	r := &Turn{World: world, Now: time.Unix(1, 0), Tenure: "t"}
	turn := func(want string, do func() *call.Error) {
		t.Helper()
		was := ""
		if r.State != nil {
			was = r.Status
		}
		if err := do(); err != nil {
			t.Fatal(err)
		}
		if r.Settle(was); r.Status != want || r.Check() != nil {
			t.Fatalf("the run is %s, want %s: %v", r.Status, want, r.Check())
		}
	}
	rest := func(ops ...Op) func() *call.Error {
		b := &Batch{Ops: ops, Awaits: []string{"pay"}, Rest: true, Seen: r.Entries, Round: r.Round}
		return func() *call.Error { return r.Apply(b) }
	}
	send := Send{Step: "pay"}
	turn(flow.Running, func() *call.Error { return r.Start(State{Key: "run"}, nil) })
	turn(flow.Waiting, rest(Begin{Open: Open{Step: flow.Step{Name: "pay", Kind: flow.KindCall, Key: "k"}}, Send: send}))

	late := rest()
	turn(flow.Parked, func() *call.Error {
		r.Replied(Reply{Key: "k", GivenUp: true, Rejection: &call.Cause{Status: http.StatusGone}})
		return nil
	})
	turn(flow.Running, func() *call.Error { return r.Resume(false) })
	turn(flow.Running, late)
	if turn(flow.Waiting, rest(send)); world.sent != 2 {
		t.Errorf("the call was sent %d times", world.sent)
	}
}
