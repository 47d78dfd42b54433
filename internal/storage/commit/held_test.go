package commit

import (
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
)

var held = storage.Result{Held: true}

func TestAHeldCommitWaitsAndTakesMoreTurns(t *testing.T) {
	test(t, func(r *rig) {
		j, first := r.busy()
		for range 10 {
			r.answer(held)
			r.equal("admission", j.Admit(), nil)
			began := time.Now()
			r.equal("the resend", <-r.batches, first)
			r.equal("a long pause", time.Since(began) > lastHeldRetry, false)
		}
		r.turn(j, "x", "2")
		r.expect()
		r.answer(passed)
		r.equal("the next batch", <-r.batches, []storage.Commit{at("a", 1, write("x", "2"))})
		r.answer(passed)
		r.expect("1 applied", "2 applied")
	})
}

func TestAHeldCommitIsUnknownOnlyIfACopyCanLand(t *testing.T) {
	for _, c := range []struct {
		first storage.Result
		want  string
	}{{held, "1 dropped"}, {failed, "1 unknown"}, {storage.Result{Held: true, Repeated: true}, "1 unknown"}} {
		test(t, func(r *rig) {
			j, _ := r.busy()
			r.answer(c.first)
			<-r.batches
			r.answer(held)
			j.Close()
			r.expect(c.want)
		})
	}
}
