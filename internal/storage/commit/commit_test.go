package commit

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	passed = storage.Result{}
	failed = storage.Result{Err: errors.New("no answer")}
	fenced = storage.Result{Fenced: true}
)

// rig is a Committer whose Store the test answers by hand.
type rig struct {
	*Committer
	t       *testing.T
	batches chan []storage.Commit
	answers chan []storage.Result

	eventsMu sync.Mutex
	events   []string
	refusal  error
}

func test(t *testing.T, body func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, batches: make(chan []storage.Commit, 16), answers: make(chan []storage.Result)}
		r.Committer = New(r, telemetry.Off(), slog.New(slog.DiscardHandler))
		go r.Run(t.Context())
		body(r)
		synctest.Wait()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.equal("still held", r.held, usage{})
	})
}

func (r *rig) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	sent := slices.Clone(batch)
	for i := range sent {
		sent[i].Writes = slices.Clone(sent[i].Writes)
	}
	r.batches <- sent
	select {
	case results := <-r.answers:
		return results
	case <-ctx.Done():
		return slices.Repeat([]storage.Result{failed}, len(batch))
	}
}

// TryWrite meets the refusal that the test has set.
func (r *rig) TryWrite(context.Context, record.ShardKey) error {
	r.eventsMu.Lock()
	defer r.eventsMu.Unlock()
	return r.refusal
}

func (r *rig) equal(what string, got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) note(event string) {
	r.eventsMu.Lock()
	defer r.eventsMu.Unlock()
	r.events = append(r.events, event)
}

// expect checks the events since it was last called.
func (r *rig) expect(events ...string) {
	r.t.Helper()
	synctest.Wait()
	r.equal("events", r.events, events)
	r.events = nil
}

func (r *rig) answer(results ...storage.Result) {
	r.answers <- results
	synctest.Wait()
}

func (r *rig) expectNoBatch() {
	r.t.Helper()
	time.Sleep(2 * lastRetry)
	r.equal("batches", len(r.batches), 0)
}

func (r *rig) open(shard record.ShardKey) *Journal {
	return r.Open(shard, record.Fence{Token: "t"}, func() { r.note("lost") })
}

type waiter func(Outcome)

func (w waiter) Settled(o Outcome) { w(o) }

var ignore = waiter(func(Outcome) {})

func write(id, state string) record.Write {
	return record.Write{ID: id, Entity: record.Entity{Version: "v", State: []byte(state)}}
}

// turn submits a write of state, or a read where id is empty.
func (r *rig) turn(j *Journal, id, state string) bool {
	var w *record.Write
	if id != "" {
		w = new(write(id, state))
	}
	return j.Submit(Part{Write: w, ReplyBytes: 1}, waiter(func(o Outcome) {
		r.note(state + [...]string{Applied: " applied", Dropped: " dropped", Unknown: " unknown"}[o])
	}))
}

// busy returns a journal with the turn "1" in flight.
func (r *rig) busy() (*Journal, []storage.Commit) {
	j := r.open("a")
	r.turn(j, "x", "1")
	return j, <-r.batches
}

func at(shard record.ShardKey, seq uint64, writes ...record.Write) storage.Commit {
	return storage.Commit{Shard: shard, Fence: record.Fence{Token: "t", Seq: seq}, Writes: writes}
}

func TestGroupsWhatGathersBehindACommit(t *testing.T) {
	test(t, func(r *rig) {
		began := time.Now()
		a, first := r.busy()
		r.equal("a lone write's delay", time.Since(began), time.Duration(0))
		r.equal("first", first, []storage.Commit{at("a", 0, write("x", "1"))})
		r.turn(r.open("b"), "x", "2")
		r.turn(a, "x", "3")
		r.turn(a, "", "4")
		r.turn(a, "y", "5")
		r.turn(a, "x", "6")
		r.expectNoBatch()
		r.expect()
		r.answer(passed)
		r.expect("1 applied")
		r.equal("second", <-r.batches, []storage.Commit{at("b", 0, write("x", "2")), at("a", 1, write("x", "6"), write("y", "5"))})
		r.answer(passed, passed)
		r.expect("2 applied", "3 applied", "4 applied", "5 applied", "6 applied")

		for range 2 {
			r.turn(a, "", "read")
			r.equal("a read leaves the sequence", <-r.batches, []storage.Commit{at("a", 2)})
			r.answer(passed)
		}
	})
}

func TestLastWriteToAnIDWins(t *testing.T) {
	test(t, func(r *rig) {
		j, _ := r.busy()
		var want []record.Write
		for i := range 30 {
			r.turn(j, strconv.Itoa(i), "an earlier state")
			want = append(want, record.Write{ID: strconv.Itoa(i)})
		}
		for _, w := range want {
			j.Submit(Part{Write: &w}, ignore)
		}
		r.answer(passed)
		r.equal("writes", (<-r.batches)[0].Writes, want)
		r.answer(passed)
	})
}

func TestResendsUnchanged(t *testing.T) {
	test(t, func(r *rig) {
		j, first := r.busy()
		r.answer(failed)
		r.turn(j, "x", "2")
		r.equal("admission", j.Admit(), ErrStalled)
		for range 10 { // each attempt times out
			r.equal("the resend", <-r.batches, first)
		}
		r.expect()
		r.answer(passed)
		r.equal("admission", j.Admit(), nil)
		r.equal("next", <-r.batches, []storage.Commit{at("a", 1, write("x", "2"))})
		r.answer(passed)
		r.expect("1 applied", "2 applied")
	})
}

func TestFailingShardHoldsUpNoOther(t *testing.T) {
	test(t, func(r *rig) {
		a, _ := r.busy()
		r.turn(r.open("b"), "x", "2")
		r.answer(failed)
		r.equal("next", <-r.batches, []storage.Commit{at("b", 0, write("x", "2"))})
		r.answer(passed)
		a.Close()
		r.expect("2 applied", "1 unknown")
		r.expectNoBatch()
	})
}

func TestMismatch(t *testing.T) {
	test(t, func(r *rig) {
		j, _ := r.busy()
		r.turn(j, "x", "2")
		j.Load("y", func(storage.Loaded) { r.note("loaded") })
		r.answer(fenced)
		r.expect("lost", "1 unknown", "2 dropped")
		r.equal("admission", j.Admit(), ErrClosed)
		r.equal("submitted", r.turn(j, "x", "3"), false)
		j.Close()
		r.expectNoBatch()
		r.expect()
	})
}

func TestCloseLeavesTheAttemptItsAnswer(t *testing.T) {
	for _, tc := range []struct {
		result storage.Result
		want   string
	}{{passed, "1 applied"}, {failed, "1 unknown"}, {fenced, "1 unknown"}} {
		test(t, func(r *rig) {
			a, _ := r.busy()
			b := r.open("b")
			r.turn(a, "x", "2")
			r.turn(b, "x", "3")
			a.Close()
			a.Close()
			b.Close()
			r.expect("2 dropped", "3 dropped")
			r.answer(tc.result)
			r.expect(tc.want)
			r.expectNoBatch()
		})
	}
}

func TestDeferredLoadIsAskedAgain(t *testing.T) {
	test(t, func(r *rig) {
		j, _ := r.busy()
		for _, id := range []string{"x", "y"} {
			j.Load(id, func(l storage.Loaded) { r.note(id + "=" + l.Version) })
		}
		r.answer(passed)
		r.equal("loads", (<-r.batches)[0].Loads, []string{"x", "y"})
		r.answer(storage.Result{Loaded: []storage.Loaded{{Entity: record.Entity{Version: "1"}}, {Deferral: storage.Deferral{Deferred: true}}}})
		r.equal("loads", (<-r.batches)[0].Loads, []string{"y"})
		r.answer(storage.Result{Loaded: []storage.Loaded{{Entity: record.Entity{Version: "2"}}}})
		r.expect("1 applied", "x=1", "y=2")
	})
}

func TestFullBatchesKeepOrderAndTakeTurns(t *testing.T) {
	test(t, func(r *rig) {
		a, _ := r.busy()
		b := r.open("b")
		var order []int
		for i := range 2 * batchLimit.turns {
			a.Submit(Part{Write: new(write(strconv.Itoa(i), "s"))}, waiter(func(Outcome) { order = append(order, i) }))
		}
		b.Submit(Part{ReplyBytes: batchLimit.bytes}, ignore)
		b.Submit(Part{ReplyBytes: batchLimit.bytes}, ignore)
		r.answer(passed)
		for _, shard := range []record.ShardKey{"b", "a", "b", "a"} {
			batch := <-r.batches
			r.equal("the batch", []any{len(batch), batch[0].Shard}, []any{1, shard})
			r.answer(passed)
		}
		r.equal("all in order", len(order) == 2*batchLimit.turns && slices.IsSorted(order), true)
	})
}

func TestAdmitStopsAtTheCaps(t *testing.T) {
	shardLimit := shardPart(workerLimit)
	for _, tc := range []struct{ turns, bytes, shards int }{
		{shardLimit.turns, 0, workerLimit.turns / shardLimit.turns},
		{1, shardLimit.bytes, workerLimit.bytes / shardLimit.bytes},
	} {
		test(t, func(r *rig) {
			var journals []*Journal
			for i := range tc.shards {
				j := r.open(record.ShardKey(strconv.Itoa(i)))
				r.equal("below the caps", j.Admit(), nil)
				for range tc.turns {
					j.Submit(Part{ReplyBytes: tc.bytes}, ignore)
				}
				r.equal("at the shard's cap", j.Admit(), ErrFull)
				journals = append(journals, j)
			}
			idle := r.open("idle")
			r.equal("at the worker's cap", idle.Admit(), ErrFull)
			for _, j := range journals {
				j.Close()
			}
			time.Sleep(time.Minute)
			r.equal("afterwards", idle.Admit(), nil)
		})
	}
}
