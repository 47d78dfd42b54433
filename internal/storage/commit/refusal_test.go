package commit

import (
	"errors"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	noMemory = storage.Result{Err: storage.ErrNoMemory}
	noWrites = storage.Result{Err: storage.ErrNoWrites}
	void     = []storage.Commit{{Shard: "a", Fence: record.Fence{Token: "t"}, Floor: 2, Forced: true}}
)

func (r *rig) refuse(err error) {
	r.eventsMu.Lock()
	defer r.eventsMu.Unlock()
	r.refusal = err
}

func TestARefusedCommitIsDroppedOnlyOnceItIsVoid(t *testing.T) {
	test(t, func(r *rig) {
		r.refuse(storage.ErrNoMemory)
		j, _ := r.busy()
		r.turn(j, "x", "2")
		r.answer(noMemory)
		r.equal("the next attempt", <-r.batches, void)
		r.answer(failed)
		r.expect()
		r.equal("the one after it", <-r.batches, void)
		r.answer(passed)
		r.expect("lost", "1 dropped", "2 dropped")

		next := j.Reopen(func() {})
		time.Sleep(time.Minute)
		r.equal("the refusal", []error{next.Refusal("x"), r.Trouble()}, []error{storage.ErrNoMemory, storage.ErrNoMemory})
		r.refuse(nil)
		time.Sleep(nextTry + time.Millisecond)
		r.equal("the refusal once Redis takes a write", errors.Join(next.Refusal("x"), r.Trouble()), nil)
		r.turn(next, "x", "3")
		r.equal("the next write's fence", (<-r.batches)[0].After().Seq, uint64(3))
		r.answer(passed)
		r.expect("3 applied")
	})
}

func TestNoTurnTakesTheForceFromALastPart(t *testing.T) {
	test(t, func(r *rig) {
		j, _ := r.busy()
		j.Submit(Part{Ops: []record.Op{record.Delete("kept")}, Forced: true, Last: true}, nil)
		r.turn(j, "x", "2")
		r.answer(passed)
		r.equal("the removal", (<-r.batches)[0], storage.Commit{
			Shard: "a", Fence: record.Fence{Token: "t", Seq: 1}, Ops: []record.Op{record.Delete("kept")}, Forced: true,
		})
		r.answer(passed)
		r.equal("the turn", <-r.batches, []storage.Commit{at("a", 2, write("x", "2"))})
		r.answer(passed)
		r.expect("1 applied", "2 applied")
	})
}

func TestARefusedCommitWhoseCopyHasLandedIsApplied(t *testing.T) {
	test(t, func(r *rig) {
		j, first := r.busy()
		r.answer(noMemory)
		<-r.batches
		r.answer(storage.Result{Fenced: true, Found: first[0].After()})
		r.equal("the repeat", <-r.batches, first)
		r.answer(passed)
		r.expect("1 applied")
		r.equal("admission", j.Admit(), nil)
	})
}

func TestACommitThatCannotBeVoidedIsUnknown(t *testing.T) {
	test(t, func(r *rig) {
		j, _ := r.busy()
		r.turn(j, "x", "2")
		for r.answer(noWrites); !errors.Is(j.Admit(), ErrClosed); r.answer(noWrites) {
			r.equal("the attempt", <-r.batches, void)
		}
		r.expect("lost", "1 unknown", "2 dropped")

		next := j.Reopen(func() {})
		r.turn(next, "", "a read")
		r.equal("a read writes nothing", <-r.batches, []storage.Commit{at("a", 0)})
		r.answer(passed)
		r.turn(next, "x", "3")
		r.equal("a write ends beyond the refused commit and its void", (<-r.batches)[0].After().Seq, uint64(3))
		r.answer(passed)
		r.expect("a read applied", "3 applied")
	})
}

func TestOnlyAFenceThatStandsIsReopened(t *testing.T) {
	test(t, func(r *rig) {
		j, _ := r.busy()
		r.answer(noMemory)
		<-r.batches
		r.answer(fenced)
		r.expect("lost", "1 unknown")
		r.equal("a successor", j.Reopen(func() {}) != nil, false)
	})
}

func TestACommitIsForcedOnlyIfNoPartGrows(t *testing.T) {
	removal, read := Part{Write: &record.Write{ID: "y"}, Forced: true}, Part{}
	for want, parts := range map[bool][]Part{true: {removal, read}, false: {removal, {Write: new(write("z", "1"))}, removal}} {
		test(t, func(r *rig) {
			j, _ := r.busy()
			for _, p := range parts {
				j.Submit(p, nil)
			}
			r.answer(passed)
			r.equal("forced", (<-r.batches)[0].Forced, want)
			r.answer(passed)
		})
	}
}

func TestAShardThatKeepsFailingIsTrouble(t *testing.T) {
	test(t, func(r *rig) {
		j, _ := r.busy()
		r.answer(failed)
		r.equal("trouble after one failure", r.Trouble(), nil)
		<-r.batches
		time.Sleep(TroubleAfter)
		r.equal("trouble", errors.Is(r.Trouble(), failed.Err), true)
		r.answer(passed)
		r.equal("afterwards", errors.Join(r.Trouble(), j.Admit()), nil)
	})
}
