package entity

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestIdlePassivation(t *testing.T) {
	run(t, func(r *rig) {
		r.send("a", "add", "1")
		r.send("b", "add", "22")
		pass(maxIdle - 1)
		r.send("a", "get", "")
		if got := r.rt.Stats()["log"]; got.Entities != 2 || got.Bytes != 3 || got.Shards != 1 {
			r.t.Errorf("got %+v", got)
		}
		pass(1)
		r.resident("a")
		pass(maxIdle)
		r.resident()
		r.send("b", "add", "3").gives("223")
	})
}

func TestCapsPassivateTheLeastRecentlyUsed(t *testing.T) {
	for name, limit := range map[string]func(*Limits){
		"entities": func(l *Limits) { l.Entities = 3 },
		"bytes":    func(l *Limits) { l.Bytes = 7 },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				limit(&r.rt.limits)
				other := r.open("other")
				use := func(s *Shard, id, input string) {
					r.serve(s, id, "add", input).reply()
					pass(time.Second)
				}
				use(r.shard, "a", "11")
				use(other, "b", "11")
				use(r.shard, "c", "11")
				use(r.shard, "a", "")
				use(other, "d", "11")
				r.resident("a", "c", "d")
				use(other, "e", "11")
				r.resident("a", "d", "e")

				// Room is made even if the newcomer's turn does not end.
				r.store.put("f", 1, "11")
				r.send("f", "block", "")
				r.resident("d", "e", "f")
			})
		})
	}
}

func TestResidentUntilDurable(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.MaxIdle = time.Millisecond
		r.send("a", "add", "1")
		r.store.set(stalling)
		r.send("a", "add", "2")
		pass(time.Second)
		r.resident("a")
		p := r.send("a", "add", "3")
		pass(time.Millisecond)
		r.store.set(healthy)
		p.gives("123")
		r.resident()
		if r.store.loads != 1 {
			r.t.Errorf("loaded %d times", r.store.loads)
		}
	})
}

func TestNoGoroutineWhileIdle(t *testing.T) {
	run(t, func(r *rig) {
		for i := range 50 {
			r.send(strconv.Itoa(i), "add", "1").gives("1")
		}
		buf := make([]byte, 1<<20)
		if stacks := string(buf[:runtime.Stack(buf, true)]); strings.Contains(stacks, "entity.(*Shard)") {
			r.t.Error(stacks)
		}
	})
}

func TestHooksSurroundAnActivation(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStart, r.typ.OnStop = appending("<"), appending(">")
		r.send("a", "add", "1").gives("<1")
		r.send("a", "add", "2").gives("<12")
		r.send("absent", "get", "").gives("<")
		r.send("deleted", "add", "1")
		r.send("deleted", "delete", "")
		pass(maxIdle)
		r.resident()
		r.stored("a", "<12>")
		r.stored("absent", "")
		r.stored("deleted", "")
		r.send("a", "get", "").gives("<12><")
		r.stored("a", "<12><")
	})
}

func TestAnAbsentEntityStartsFromNothingEachTime(t *testing.T) {
	for name, onStop := range map[string]Handler{"none": nil, "good": appending(">"), "failing": erring(errMoved)} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.typ.OnStart, r.typ.OnStop, r.typ.MaxIdle = appending("<"), onStop, time.Millisecond
				r.send("a", "get", "")
				r.store.set(stalling)
				r.send("a", "get", "") // keeps it resident
				pass(time.Second)
				p := r.send("a", "add", "1")
				r.store.set(healthy)
				p.gives("<1")
			})
		})
	}
}

func TestAFailedStartIsTriedAgain(t *testing.T) {
	run(t, func(r *rig) {
		r.store.put("a", 1, "0")
		r.typ.OnStart = erring(&call.Error{Status: 409, Code: "rejected"})
		r.send("a", "add", "x").fails("rejected")
		r.typ.OnStart = r.gated(appending("<"))
		late := r.send("a", "add", "y", within(time.Second))
		pass(time.Second)
		late.is(errOverran)
		r.release()
		r.stored("a", "0")
		p := r.send("a", "add", "1")
		r.release()
		p.gives("0<1")
	})
}

func TestAMessageWaitsForTheStopHook(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.OnStart, r.typ.OnStop = appending("<"), r.gated(appending(">"))
		r.send("a", "add", "1")
		pass(maxIdle)
		p := r.send("a", "add", "2").waits()
		r.release()
		p.gives("<1><2")

		pass(maxIdle)
		p = r.send("a", "add", "3")
		pass(stopTimeout - 1)
		p.waits()
		pass(1)
		p.gives("<1><2<3")
		r.release() // the hook that was cut off
		r.send("a", "get", "").gives("<1><2<3")
	})
}

func TestStopHooksBeyondTheLimitWaitTheirTurn(t *testing.T) {
	run(t, func(r *rig) {
		r.dispatchOn(dispatch.Spec{Name: "wide", Concurrency: 2 * maxStopHooks, Queue: 1})
		r.typ.OnStop = r.gated(appending(">"))
		for i := range maxStopHooks + 3 {
			r.serve(r.shard, strconv.Itoa(i), "add", "1")
		}
		pass(maxIdle)
		if got := r.rt.entities.Load(); got != 3 {
			r.t.Errorf("%d entities are active, want 3", got)
		}
		pass(2 * stopTimeout)
		r.resident()
	})
}
