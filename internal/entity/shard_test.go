package entity

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// drain starts a Drain, and returns a check of whether it has ended.
func (r *rig) drain(timeout time.Duration) (ended func(want bool)) {
	ctx, cancel := context.WithTimeout(r.t.Context(), timeout)
	go func() {
		defer cancel()
		r.shard.Drain(ctx)
	}()
	synctest.Wait()
	return func(want bool) {
		r.t.Helper()
		synctest.Wait()
		if got := ctx.Err() != nil && len(r.rt.openShards()) == 0; got != want {
			r.t.Fatalf("drained is %t, want %t", got, want)
		}
	}
}

func TestDrainFinishesTurnsAndHooks(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStop = appending(">")
		r.send("idle", "add", "1")
		running, queued := r.send("a", "block", "1"), r.send("a", "add", "x")
		r.store.set(stalling)
		ended := r.drain(time.Minute)
		queued.is(errMoved)
		r.send("b", "add", "x").is(errMoved)
		r.release()
		ended(false)
		r.store.set(healthy)
		ended(true)
		running.gives("1")
		r.stored("a", "1>")
		r.stored("idle", "1>")
	})
}

func TestDrainGivesUpWhatNeverReturns(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStop = r.gated(appending(">"))
		r.send("hook", "add", "1")
		r.send("overran", "block", "x", within(time.Millisecond))
		stuck := r.send("a", "block", "x")
		pass(time.Millisecond)
		ended := r.drain(time.Minute)
		pass(stopTimeout - 1)
		ended(false)
		pass(1)
		ended(true)
		stuck.is(errMoved)
		for range 3 {
			r.release()
		}
		r.stored("a", "")
		r.stored("overran", "")
		r.stored("hook", "1")
	})
}

func TestDrainWaitsForTheTurnsBeforeOneGivenUp(t *testing.T) {
	run(t, func(r *rig) {
		r.send("a", "add", "1")
		r.store.set(stalling)
		sent, unsent, stuck := r.send("a", "add", "2"), r.send("a", "add", "3"), r.send("a", "block", "x")
		ended := r.drain(time.Minute)
		pass(stopTimeout)
		stuck.is(errMoved)
		ended(false)
		r.store.set(healthy)
		ended(true)
		sent.gives("12")
		unsent.gives("123")
	})
}

func TestDrainDoesNotWaitForLoads(t *testing.T) {
	run(t, func(r *rig) {
		r.store.set(stalling)
		loading := r.send("a", "add", "x")
		r.drain(time.Minute)(true)
		loading.is(errMoved)
	})
}

func TestDrainEndsWithItsContext(t *testing.T) {
	run(t, func(r *rig) {
		r.send("a", "add", "1")
		r.store.set(failing)
		sent := r.send("a", "add", "2")
		ended := r.drain(5 * time.Second)
		pass(6 * time.Second)
		ended(true)
		sent.is(errCommitUnsure)
	})
}

func TestCloseAnswersEveryStage(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStop = appending(">")
		r.send("idle", "add", "1")
		r.send("a", "add", "1")
		r.store.set(stalling)
		sent := r.send("a", "add", "2")
		refused := []*pending{
			r.send("a", "add", "unsent"), r.send("a", "block", "running"), r.send("a", "add", "queued"), r.send("b", "add", "loading"),
		}
		r.shard.Close()
		r.shard.Close()
		r.drain(time.Minute)(true)
		for _, p := range append(refused, r.send("a", "add", "late")) {
			p.is(errMoved)
		}
		sent.waits()
		r.store.set(healthy)
		sent.gives("12")
		r.release()
		r.stored("a", "12")
		r.stored("idle", "1")
	})
}
