package sim

import (
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// leave has an entity delete itself in a turn that also sends, cancels and sets a timer. Then it is made anew.
func (s *scene) leave() {
	at, other := s.any(nodes), s.any(relays)
	s.locked(func() { s.entity(at).watched = true })
	first := s.job(viaKey, at)
	first.then(viaTimer, at, after(2*time.Second))
	first.then(viaSend, other, after(2*time.Second), named("cancelled"))
	first.then(viaSend, other, after(2*time.Second), named("kept"))

	undone, last := s.job(viaCall, at, does(rejects)), s.job(viaKey, at)
	start := last
	if s.random.IntN(2) == 0 {
		start = s.job(viaKey, other)
		last = start.then(viaSend, at)
	}
	undone.deletes, last.deletes, last.cancelsSends = true, true, []string{"cancelled"}
	undone.then(viaSend, other)
	last.then(viaSend, other)
	last.then(viaSend, s.receiver(), after(time.Second))
	last.then(viaRequest, s.receiver(), after(oneOf(s.random, 0, time.Second)))
	last.then(viaTimer, at, after(time.Second))

	s.call(first)
	s.call(undone)
	s.dawdle(3 * time.Second)
	s.call(start)
	if s.until(last, "ended", func() bool { return last.effects+last.deaths > 0 }) {
		s.read(at)
		s.call(s.job(viaKey, at))
	}
}

// deletions takes the turns of a commit that delete their entities, and returns them. The caller holds
// the lock. Such a turn leaves no state, so it is known by the answer that is kept for its key or as its receipt.
func (w *world) deletions(c *storage.Commit) (turns []*run) {
	for _, op := range c.Ops {
		kind, id, _ := record.SplitField(op.Name)
		at := address{typeOf(c.Shard), id}
		if op.Place != record.Fields || op.Remove || kind != record.KindKey && kind != record.KindReceipt || !w.entity(at).watched {
			continue
		}
		answer, err := record.DecodeAnswer(op.Value)
		if err != nil || answer.Status != http.StatusOK {
			continue
		}
		r := w.runs[decode[int](answer.Body)]
		if !r.job.deletes {
			continue
		}
		if w.runs[r.base] != w.entity(at).head {
			r.job.blame(OneWriter, "does not build on the stored state")
		}
		if !slices.ContainsFunc(c.Writes, func(write record.Write) bool { return write.ID == id }) {
			r.job.blame(OneCommit, "has committed, and its entity is still stored")
		}
		w.tookEffect(r)
		w.endLife(at, r.job.scene)
		turns = append(turns, r)
	}
	return turns
}
