package entity

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// dispatchOn reopens the rig's shard on another dispatcher. The default one has one slot.
func (r *rig) dispatchOn(spec dispatch.Spec) {
	set, err := dispatch.NewSet(dispatch.Options{Sizes: map[string]int{dispatch.Default: 1}, Log: slog.New(slog.DiscardHandler), FakeClock: true})
	if err == nil {
		r.typ.Dispatcher, _, err = set.Acquire(spec, r.typ.Name)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(set.Close)
	r.shard.Close()
	r.shard = r.open("main")
}

var oneSlot = dispatch.Spec{Name: "narrow", Concurrency: 1, Queue: 1}

func TestAFullDispatcherIsBusy(t *testing.T) {
	run(t, func(r *rig) {
		r.dispatchOn(oneSlot)
		r.send("warm", "add", "w").gives("w")
		blocked, queued := r.send("a", "block", "a"), r.send("b", "add", "b").waits()
		r.send("warm", "add", "!").fails(call.CodeBusy)
		r.send("cold", "add", "!").fails(call.CodeBusy)
		r.release()
		blocked.gives("a")
		queued.gives("b")
		r.send("warm", "add", "w").gives("ww")
		r.send("cold", "add", "c").gives("c")
	})
}

func TestAHotEntityYields(t *testing.T) {
	run(t, func(r *rig) {
		var order []string
		r.typ.MailboxSize = 100
		r.typ.Methods["note"] = Method{Kind: call.Query, Run: func(t *Turn, _ []byte) ([]byte, []byte, error) {
			order = append(order, t.ID)
			return nil, nil, nil
		}}
		r.dispatchOn(oneSlot)
		r.send("hot", "block", "")
		for range 100 {
			r.send("hot", "note", "")
		}
		r.send("other", "note", "")
		r.release()
		if at := slices.Index(order, "other"); len(order) != 101 || at > quantumTurns {
			t.Errorf("the other entity had turn %d of %d", at, len(order))
		}
	})
}

func TestAHandlerMayCallOnItsOwnDispatcher(t *testing.T) {
	for _, spec := range []dispatch.Spec{oneSlot, {Pinned: true}} {
		run(t, func(r *rig) {
			r.typ.Methods["relay"] = Method{Kind: call.Query, Run: func(t *Turn, _ []byte) (_, result []byte, err error) {
				err = dispatch.Wait(t.Context(), func() {
					reply := make(chan call.Reply, 1)
					env := &call.Envelope{Request: call.Request{ID: "b", Method: "add", Kind: call.Command, Input: t.Input, Deadline: t.deadline}}
					r.shard.Serve(env, func(got call.Reply) { reply <- got })
					result = (<-reply).Body
				})
				return nil, result, err
			}}
			r.dispatchOn(spec)
			r.send("a", "relay", "x").gives("x")
		})
	}
}

func TestStuckHandlersDoNotKeepTheDefaultDispatcher(t *testing.T) {
	run(t, func(r *rig) {
		r.dispatchOn(dispatch.Spec{})
		stuck := r.send("a", "block", "a", within(time.Second))
		other := r.send("b", "add", "b", within(time.Hour)).waits()
		pass(time.Hour - time.Second)
		stuck.is(errOverran)
		other.gives("b")
	})
}

func TestAHandOffEndsOnAStuckDispatcher(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStop = appending(".")
		r.dispatchOn(oneSlot)
		r.send("idle", "add", "i").gives("i")
		r.send("queued", "add", "q").gives("q")
		r.serve(r.open("other"), "stuck", "block", "").waits()
		queued := r.send("queued", "add", "!")
		began := time.Now()
		r.shard.Drain(r.t.Context())
		if took := time.Since(began); took != stopTimeout {
			t.Errorf("the drain took %s", took)
		}
		queued.is(errMoved)
		r.release()
		r.stored("idle", "i")
		r.stored("queued", "q")
	})
}

func TestAHandOffsStopHooksGoAheadOfTheQueue(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStop = appending(".")
		r.dispatchOn(dispatch.Spec{Name: "narrow", Concurrency: 1, Queue: 8})
		r.send("a", "add", "a").gives("a")
		other := r.open("other")
		for i := range 3 {
			r.serve(other, fmt.Sprint(i), "block", "").waits()
		}
		go r.shard.Drain(r.t.Context())
		pass(0)
		r.release()
		r.stored("a", "a.")
	})
}

func TestAnIdleEntitysStopHookWaitsForASlot(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStop = appending(".")
		r.dispatchOn(oneSlot)
		r.send("a", "add", "a").gives("a")
		r.send("b", "block", "b", within(time.Hour))
		pass(maxIdle + 10*stopTimeout)
		r.release()
		r.stored("a", "a.")
	})
}
