package entity

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/room"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestOneMessageAtATime(t *testing.T) {
	run(t, func(r *rig) {
		first, second := r.send("a", "block", "1"), r.send("a", "add", "2").waits()
		r.send("b", "add", "x").gives("x")
		r.release()
		first.gives("1")
		second.gives("12")
		r.stored("a", "12")
	})
}

// stallEveryKind returns a write whose commit is on its way, and calls that ran behind it.
func stallEveryKind(r *rig) (write *pending, behind []*pending) {
	r.send("a", "add", "1").gives("1")
	r.send("absent", "get", "").gives("")
	r.store.set(stalling)
	write = r.send("a", "add", "2").waits()
	for _, method := range []string{"get", "view", "reject", "fail", "panic", "delete"} {
		behind = append(behind, r.send("a", method, "").waits())
	}
	return write, append(behind, r.send("a", "add", "3", ifMatch("old")).waits(), r.send("absent", "view", "").waits())
}

func TestNoAnswerBeforeItsCommit(t *testing.T) {
	run(t, func(r *rig) {
		write, behind := stallEveryKind(r)
		r.store.set(healthy)
		write.gives("12")
		for i, code := range []string{"ok", "ok", "rejected", "handler_failed", "handler_failed", "ok", "precondition_failed", "not_found"} {
			if got := behind[i].reply().Code(); got != code {
				r.t.Errorf("call %d got %s, want %s", i, got, code)
			}
		}
	})
}

func TestNoAnswerEscapesTheFence(t *testing.T) {
	run(t, func(r *rig) {
		write, behind := stallEveryKind(r)
		r.store.acquire("main")
		r.store.set(healthy)
		write.is(errCommitUnsure)
		for _, p := range behind {
			p.is(errMoved)
		}
		r.send("a", "get", "").is(errMoved)
		r.send("new", "get", "").is(errMoved)
		r.stored("a", "1")
	})
}

func TestADeposedOwnerServesNoRead(t *testing.T) {
	run(t, func(r *rig) {
		r.send("a", "add", "1").gives("1")
		r.store.acquire("main")
		r.send("a", "get", "").is(errMoved)
	})
}

func TestALostAnswerIsAppliedOnceAndOutlastsTheDeadline(t *testing.T) {
	run(t, func(r *rig) {
		r.send("a", "add", "1").gives("1")
		r.store.set(mute)
		p := r.send("a", "add", "2", within(time.Second))
		r.send("a", "add", "3").is(errStalled)
		r.send("b", "add", "3").is(errStalled)
		pass(2 * time.Second)
		p.waits()
		r.store.set(healthy)
		pass(time.Second)
		p.gives("12")
		r.stored("a", "12")
	})
}

func TestMailboxLimit(t *testing.T) {
	run(t, func(r *rig) {
		last := r.send("a", "block", "0")
		for range r.typ.MailboxSize {
			last = r.send("a", "add", "1").waits()
		}
		r.send("a", "add", "x").fails(call.CodeBusy)
		r.release()
		last.gives("01111")
	})
}

func TestWorkerLimit(t *testing.T) {
	run(t, func(r *rig) {
		const maxCalls = 1 << 16
		var entries []room.Entry
		for range maxCalls {
			entry, _ := r.rt.load.Enter("other", 0)
			entries = append(entries, entry)
		}
		r.send("a", "add", "1").is(errWorkerBusy)
		for _, entry := range entries {
			r.rt.load.Leave("other", entry)
		}
		r.rt.load = room.NewInputs(0)
		r.send("a", "add", "1").is(errWorkerBusy)
		r.resident()
	})
}

func TestDeadlines(t *testing.T) {
	run(t, func(r *rig) {
		r.send("past", "add", "x", within(-1)).fails(call.CodeUnavailable)
		r.stored("past", "")

		running := r.send("a", "block", "x", within(2*time.Second))
		queued, next := r.send("a", "add", "y", within(time.Second)), r.send("a", "add", "1")
		pass(time.Second)
		queued.is(errNotStarted)
		running.waits()
		pass(time.Second)
		running.is(errOverran)
		next.waits()
		r.release()
		next.gives("1")

		r.store.set(stalling)
		loading := r.send("b", "add", "x", within(time.Second))
		pass(time.Second)
		loading.is(errNotStarted)
		r.store.set(healthy)
		r.stored("b", "")
		pass(maxIdle)
		r.resident()
	})
}

func TestATurnsContextEnds(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.Methods["wait"] = Method{Kind: call.Command, Run: func(t *Turn, state []byte) ([]byte, []byte, error) {
			<-t.Context().Done()
			return appendInput(t, state)
		}}
		p := r.send("a", "wait", "x", within(time.Second))
		pass(time.Second)
		p.is(errOverran)
		r.send("a", "add", "1").gives("1")
	})
}

func TestRollback(t *testing.T) {
	run(t, func(r *rig) {
		r.rt.limits.StateBytes = 4
		before := r.send("a", "add", "1").gives("1")
		r.send("a", "reject", "").fails("rejected")
		for _, method := range []string{"fail", "wrap", "panic"} {
			if err := r.send("a", method, "").fails(call.CodeHandlerFailed).Err; strings.Contains(err.Detail, "secret") {
				r.t.Errorf("%s shows its cause: %v", method, err)
			}
		}
		r.send("a", "add", "2345").fails(call.CodeTooLarge)
		r.send("a", "get", "x").gives("1x")
		if after := r.send("a", "add", "").gives("1"); after.Version != before.Version {
			r.t.Errorf("the version went from %s to %s with no change", before.Version, after.Version)
		}
		r.stored("a", "1")
	})
}

func TestMethodsOfAnotherVersionAreUnavailable(t *testing.T) {
	run(t, func(r *rig) {
		r.send("a", "missing", "").fails(call.CodeUnavailable)
		r.send("a", "add", "x", func(e *call.Envelope) { e.Kind = call.Query }).fails(call.CodeUnavailable)
		r.send("a", "add", "x", func(e *call.Envelope) { e.External = true }).fails(call.CodeUnavailable)
		r.resident()
	})
}

func ifMatch(versions ...string) option { return func(e *call.Envelope) { e.IfMatch = versions } }

func ifNoneMatch(versions ...string) option {
	return func(e *call.Envelope) { e.IfNoneMatch = versions }
}

func TestConditions(t *testing.T) {
	run(t, func(r *rig) {
		const refused = call.CodePreconditionFailed
		r.send("a", "view", "", ifMatch("*")).fails(call.CodeNotFound)
		r.send("a", "add", "x", ifMatch("*")).fails(refused)
		v := r.send("a", "add", "1", ifNoneMatch("*")).gives("1").Version
		r.send("a", "add", "x", ifNoneMatch("*")).fails(refused)
		r.send("a", "get", "", ifNoneMatch(v)).gives("1")
		if got := r.send("a", "view", "", ifNoneMatch(v)).gives(""); !got.NotModified || got.Version != v {
			r.t.Errorf("got %+v", got)
		}
		r.send("a", "add", "2", ifMatch("other", v)).gives("12")
		r.send("a", "view", "", ifNoneMatch(v)).gives("12")
		r.send("a", "add", "x", ifMatch(v)).fails(refused)
		r.send("a", "delete", "", ifMatch(v)).fails(refused)
		r.stored("a", "12")
	})
}

func TestVersionsNeverRepeat(t *testing.T) {
	run(t, func(r *rig) {
		seen := map[string]bool{"": true}
		for i := range 9 {
			v := r.send("a", "add", "1").gives("1").Version
			if seen[v] {
				r.t.Fatalf("the version %q is not new", v)
			}
			seen[v] = true
			r.send("a", "delete", "").gives("")
			r.stored("a", "")
			switch i % 3 {
			case 1:
				pass(maxIdle)
			case 2:
				r.shard.Close()
				r.shard = r.open("main")
			}
		}
	})
}

func TestADamagedEntityIsRefused(t *testing.T) {
	run(t, func(r *rig) {
		r.store.damaged = "a"
		r.send("a", "add", "x").fails(call.CodeUnavailable)
		r.resident()
	})
}

func TestMigration(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.StateVersion = 3
		r.typ.Migrate = func(_ *Turn, from int, state []byte) ([]byte, error) {
			switch string(state) {
			case "error":
				return nil, errors.New("no")
			case "nothing":
				return nil, nil
			}
			return append([]byte{byte('0' + from)}, state...), nil
		}
		r.store.put("a", 2, "a")
		r.send("a", "get", "").gives("2a")
		r.stored("a", "a")
		r.send("a", "add", "!").gives("2a!")
		pass(maxIdle)
		r.send("a", "get", "").gives("2a!")

		for _, id := range []string{"error", "nothing"} {
			r.store.put(id, 1, id)
			r.send(id, "add", "x").fails(call.CodeHandlerFailed)
			r.stored(id, id)
			r.send(id, "delete", "").gives("")
		}
	})
}

func TestANewerStateIsLeftAlone(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStart, r.typ.OnStop = appending("<"), appending(">")
		r.store.put("a", 2, "new")
		for _, method := range []string{"add", "get", "view", "delete"} {
			r.send("a", method, "x").fails(call.CodeUnavailable)
		}
		pass(maxIdle)
		r.stored("a", "new")
	})
}
