package faults

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/history"
)

func TestAFullRedisServesReadsAndFailsOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t)).up(2)
	defer r.verify()
	g, victim := r.gateway(0), r.manager()
	uid, written := victim.UID(), idIn(0, "full")
	moved := r.idOn(victim)
	for _, id := range []string{written, moved} {
		r.mustAppend(g, id)
	}

	free := r.fill()
	r.mustRead(g, moved)
	r.kill(victim)
	r.awaitRelieved(uid)
	for _, id := range []string{written, moved} {
		r.mustRead(g, id)
	}

	refused, resp := r.append(0, r.gateway(1), written, "")
	resp.WantRefusal(t, http.StatusServiceUnavailable, "unavailable")
	r.mustRead(g, written)

	free()
	r.awaitService()
	if list := r.mustAppend(g, written).List; slices.Contains(list, refused.Value) {
		t.Errorf("%s is %v, with a write that was refused", written, list)
	}
}

func TestARedisSetBackIsNoticed(t *testing.T) {
	t.Parallel()
	for name, newOwners := range map[string]bool{"the same owners": false, "owners that the snapshot does not know": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Real(t)).up(1)
			defer r.verify()
			const id = "set-back"
			g := r.gateway(1)
			saved := r.mustAppend(g, id).List
			r.Redis.MustDo("SAVE")
			if newOwners {
				r.kill(r.workers[0])
				r.up(2)
			}
			lost := r.mustAppend(g, id).Value
			r.Redis.Restart()

			// A rollback does break the guarantees, and the checker must say so.
			if list := r.mustRead(g, id).List; !slices.Equal(list, saved) {
				t.Errorf("%s is %v, want the snapshot's %v and not the lost %d", id, list, saved, lost)
			}
			if v := r.history.Violations(); len(v) != 1 || v[0].Guarantee != history.NoAnswerBeforeCommit {
				t.Errorf("got %v, want a lost write", v)
			}
			r.await("a worker to log and count the rollback", func() bool {
				return slices.ContainsFunc(r.workers, func(w *worker) bool {
					return strings.Contains(w.Output(), "Redis went back in time") && r.metric(w, "shardkeel_redis_rollbacks_total") > 0
				})
			})

			// From here on they hold again. A history starts from empty lists, so it takes new ids.
			r.history, r.era = history.NewRecorder(r.seed), "after"
			r.startLoad()
			r.awaitService()
			r.readBack()
		})
	}
}
