package entity

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/room"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const largeBytes = 100 << 10

// crowd gives the worker room for two large turns and four large entities, and stores n of those.
// Its method "work" takes so long, and the result counts the most that ran at once.
func (r *rig) crowd(n int, work time.Duration) (most *atomic.Int32) {
	r.rt.turns, r.rt.loaded = room.NewBudget(2*largeBytes), room.NewBudget(4*largeBytes)
	r.rt.limits.Bytes, r.typ.MailboxSize = 1, 64
	for i := range n {
		r.store.put(fmt.Sprint(i), 1, strings.Repeat("x", largeBytes))
	}
	var running atomic.Int32
	most = new(atomic.Int32)
	r.typ.Methods["work"] = Method{Kind: call.Command, Run: func(_ *Turn, state []byte) ([]byte, []byte, error) {
		defer running.Add(-1)
		for now := running.Add(1); ; {
			if was := most.Load(); now <= was || most.CompareAndSwap(was, now) {
				break
			}
		}
		time.Sleep(work)
		return state, []byte("done"), nil
	}}
	return most
}

func (r *rig) sendEach(n int, method string, options ...option) (calls []*pending) {
	for i := range n {
		calls = append(calls, r.send(fmt.Sprint(i), method, "", options...))
	}
	return calls
}

func codes(calls []*pending) map[string]int {
	counts := map[string]int{}
	for _, p := range calls {
		counts[p.reply().Code()]++
	}
	return counts
}

func awaitedBy(chain ...string) option { return func(e *call.Envelope) { e.Chain = chain } }

func TestLargeEntitiesWaitForRoomAndSmallOnesDoNot(t *testing.T) {
	run(t, func(r *rig) {
		most := r.crowd(100, 100*time.Millisecond)
		calls := r.sendEach(100, "work")
		if held := r.rt.bytes.Load(); held > 4*largeBytes {
			t.Errorf("%d states are in memory", held/largeBytes)
		}
		r.send("small", "add", "1").gives("1")
		r.store.put("middling", 1, strings.Repeat("x", 2*smallEntity))
		r.send("middling", "add", "").gives(strings.Repeat("x", 2*smallEntity))
		pass(callTimeout / 5)
		if got := codes(calls); got["ok"] < 18 || got["ok"]+got[call.CodeBusy] != 100 || most.Load() != 2 {
			t.Errorf("the answers are %v, and %d ran at once", got, most.Load())
		}
		if r.store.loads > 2*102 {
			t.Errorf("there were %d loads", r.store.loads)
		}
	})
}

func TestALargeInputCountsAsAStateDoes(t *testing.T) {
	run(t, func(r *rig) {
		most := r.crowd(0, time.Millisecond)
		var calls []*pending
		for i := range 10 {
			calls = append(calls, r.send(fmt.Sprint(i), "work", strings.Repeat("x", largeBytes)))
		}
		pass(time.Second)
		if got := codes(calls); got["ok"] != 10 || most.Load() != 2 {
			t.Errorf("the answers are %v, and %d ran at once", got, most.Load())
		}
	})
}

func TestAnyOneTurnRunsEvenBesideOneThatIsStuck(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(2, 0)
		r.rt.turns, r.rt.loaded = room.NewBudget(100), room.NewBudget(100)
		r.send("0", "block", "").waits()
		r.send("1", "work", "").gives("done")
	})
}

func TestHandlersThatAreLeftBehindGiveBackTheirRoom(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(3, 0)
		r.sendEach(2, "block")
		pass(callTimeout + 2*overrunGrace)
		r.send("2", "work", "").gives("done")
	})
}

func TestSendsKeepTheirPlaceAndLeaveRoomForCalls(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(41, 200*time.Millisecond)
		n := 0
		sends := r.sendEach(40, "work", func(e *call.Envelope) { n++; e.Delivery.ID = fmt.Sprint("m", n) })
		caller := r.send("40", "work", "")
		pass(callTimeout / 2)
		caller.gives("done")
		if got := codes(sends); got["ok"] != 40 {
			t.Errorf("the sends got %v", got)
		}
	})
}

func TestACallThatAHandlerWaitsForHasRoomOfItsOwn(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(6, 0)
		r.sendEach(2, "block")
		// The first waits for a turn's room, and the last for room to be loaded.
		ahead := []*pending{r.send("2", "work", "").waits(), r.send("3", "work", ""), r.send("4", "work", "").waits()}
		for i, id := range []string{"2", "4", "5"} {
			r.send(id, "work", "", awaitedBy("log/0")).gives("done")
			if i < 2 {
				ahead[2*i].gives("done")
			}
		}
	})
}

// Each entity has a message of its own ahead of the call that its neighbour's handler waits for.
func TestLargeEntitiesThatCallEachOtherDoNotWaitForEachOthersRoom(t *testing.T) {
	const entities = 40
	for name, loaded := range map[string]int{"for turns": 2 * entities, "for loads": 4} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.crowd(entities+1, time.Millisecond)
				r.rt.loaded = room.NewBudget(loaded * largeBytes)
				var decoded, most atomic.Int32
				r.typ.Methods["relay"] = Method{Kind: call.Command, Run: func(t *Turn, state []byte) ([]byte, []byte, error) {
					most.Store(max(most.Load(), decoded.Add(1)))
					defer decoded.Add(-1)
					time.Sleep(time.Millisecond)
					id, _ := strconv.Atoi(t.ID)
					next, replies := new(call.Envelope), make(chan call.Reply, 1)
					next.Request = call.Request{ID: fmt.Sprint(id + 1), Kind: call.Command, Method: "work", Deadline: t.deadline}
					awaitedBy("log/" + t.ID)(next)
					r.shard.Serve(next, func(reply call.Reply) { replies <- reply })
					var reply call.Reply
					if err := dispatch.Wait(t.Context(), func() { reply = <-replies }); err != nil || reply.Err != nil {
						return nil, nil, errors.New("the call failed")
					}
					return state, nil, nil
				}}
				n := 0
				sends := r.sendEach(entities, "relay", func(e *call.Envelope) { n++; e.Delivery.ID = fmt.Sprint("m", n) })
				pass(2 * callTimeout)
				if got := codes(sends); got["ok"] != entities || most.Load() > 6 {
					t.Errorf("the sends got %v, and %d ran at once", got, most.Load())
				}
			})
		})
	}
}

func TestALargeEntityRefusesEarlyWhatItCannotReach(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(1, callTimeout/20)
		var calls []*pending
		for range 48 {
			calls = append(calls, r.send("0", "work", ""))
		}
		pass(callTimeout / 5)
		calls[47].is(errTooSlow)
		pass(callTimeout)
		if got := codes(calls); got["ok"] < 12 || got["ok"]+got[call.CodeBusy] != 48 {
			t.Errorf("the answers are %v", got)
		}
	})
}

func TestStopHooksWaitForRoomAndHoldBackLoads(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(8, 0)
		var begun atomic.Int32
		r.typ.StopTimeout = time.Hour
		r.typ.OnStop = func(t *Turn, state []byte) ([]byte, []byte, error) {
			begun.Add(1)
			return r.gated(appending(""))(t, state)
		}
		calls := r.sendEach(8, "work")
		calls[7].waits()
		if begun.Load() != 2 {
			t.Errorf("%d hooks run at once", begun.Load())
		}
		for range 8 {
			r.release()
		}
		calls[7].gives("done")
	})
}

func TestAHandOffWaitsForRoomWhileStopHooksEndInTime(t *testing.T) {
	for hook, want := range map[time.Duration]int{stopTimeout * 2 / 5: 12, 2 * stopTimeout: 0} {
		run(t, func(r *rig) {
			r.crowd(12, 0)
			r.rt.limits.Bytes = 1 << 30
			r.typ.OnStop = func(*Turn, []byte) ([]byte, []byte, error) {
				time.Sleep(hook)
				return []byte("stopped"), nil, nil
			}
			r.sendEach(12, "work")
			began, stopped := time.Now(), 0
			r.shard.Drain(r.t.Context())
			for i := range 12 {
				if string(r.store.get(fmt.Sprint(i)).State) == "stopped" {
					stopped++
				}
			}
			if took := time.Since(began); stopped != want || took > 3*stopTimeout {
				t.Errorf("%d hooks of %s took effect in %s", stopped, hook, took)
			}
		})
	}
}

func TestADrainDoesNotWaitForRoom(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(6, stopTimeout/2)
		calls := r.sendEach(6, "work")
		began := time.Now()
		r.shard.Drain(r.t.Context())
		if got := codes(calls); got["ok"] != 2 || got[errMoved.Code] != 4 || time.Since(began) > stopTimeout/2 {
			t.Errorf("the answers are %v after %s", got, time.Since(began))
		}
	})
}

func TestAStuckEntityLeavesRoomForInputs(t *testing.T) {
	run(t, func(r *rig) {
		r.rt.load, r.typ.MailboxSize = room.NewInputs(100<<10), 1000
		input := strings.Repeat("x", 4<<10)
		var last *pending
		for range 30 {
			last = r.send("stuck", "block", input)
		}
		last.is(errMailbox)
		r.send("other", "add", input).gives(input)
	})
}

func TestPagesOfTimersCountBeforeTheyAreRead(t *testing.T) {
	page := (&record.Meta{Pages: 1000, Timers: []*record.Timer{record.Timer{Name: strings.Repeat("x", 200)}.Seal()}}).Encode()
	if bytes := record.MetaBytes(page); bytes < 1000*200 {
		t.Errorf("they count for %d bytes", bytes)
	}
}

func TestLoadsThatRedisFailsGiveBackTheirRoom(t *testing.T) {
	run(t, func(r *rig) {
		r.crowd(8, time.Millisecond)
		r.sendEach(8, "work", awaitedBy("log/x"))
		r.store.set(failing)
		pass(callTimeout / 4)
		if !r.rt.loaded.Idle() {
			t.Error("they hold it")
		}
	})
}

func TestStatesThatCannotBeEvictedStopGrowing(t *testing.T) {
	run(t, func(r *rig) {
		r.rt.limits.Bytes, r.typ.Shape = 2, record.Local
		r.shard = r.open("local")
		r.send("a", "add", "12345").gives("12345")
		r.send("a", "add", "6").is(errNoGrowth)
		r.send("a", "add", "").gives("12345")
	})
}
