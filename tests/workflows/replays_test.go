package workflows

import (
	"errors"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func TestAReplayTellsASafeDeployFromOneThatWouldParkTheRun(t *testing.T) {
	x := newWorld()
	x.run(t, x.steps("a", "pay", "wait"), func() {
		x.start(0)
		history := x.inspect().History
		replayed, err := x.job.Replay(func(w *sk.Flow, in int) (int, error) {
			w.Dropped("a")
			if _, err := w.Transact("new", x.add.Step("bob", money{1})); err != nil {
				return 0, err
			}
			return x.steps("pay", "wait")(w, in)
		}, history)
		x.equal("a safe one", []any{replayed, err}, []any{sk.Replayed{Added: []string{"new"}}, nil})

		for saying, code := range map[string]function{
			`its undo of the step "pay"`: x.steps("a", "wait"),
			`the run's step "wait"`: func(w *sk.Flow, in int) (int, error) {
				_, _ = x.steps("a", "pay")(w, in)
				return x.nudge.Await(w, "approval", day)
			},
		} {
			if _, err := x.job.Replay(code, history); err == nil || !strings.Contains(err.Error(), saying) {
				t.Errorf("got %v, want an error with %s", err, saying)
			}
		}
		if _, err := x.part.Replay(x.partCode, history); err == nil || !strings.Contains(err.Error(), `of the workflow "job"`) {
			t.Errorf("another workflow's history gives %v", err)
		}
	})
}

func TestAReplayFailsWhereACancelWouldParkTheRun(t *testing.T) {
	for name, codes := range map[string]func(*world) (old, next function){
		"a wait is added ahead of an undo": func(x *world) (old, next function) {
			return x.steps("pay", "wait"), func(w *sk.Flow, in int) (int, error) {
				if err := w.Sleep("cool off", time.Minute); err != nil {
					return 0, err
				}
				return x.steps("pay", "wait")(w, in)
			}
		},
		"the step that it is in is dropped": func(x *world) (old, next function) {
			return func(w *sk.Flow, _ int) (int, error) { return 0, x.unanswered(w, "ask") }, x.steps("wait")
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := newWorld()
			old, next := codes(x)
			x.run(t, old, func() {
				x.start(0)
				replayed, err := x.job.Replay(next, x.inspect().History)
				x.k.Deploy(x.with(next))
				x.cancel()
				x.k.Advance(day)
				if x.status(sk.StatusParked); err == nil {
					t.Errorf("the replay gave %+v and no error", replayed)
				}
			})
		})
	}
}

func TestAReplayPassesARunThatIsInAnAddedStep(t *testing.T) {
	x := newWorld()
	next := func(w *sk.Flow, in int) (int, error) {
		if err := x.unanswered(w, "new"); err != nil {
			return 0, err
		}
		return x.steps("pay", "wait", "last")(w, in)
	}
	x.run(t, x.steps("pay", "wait"), func() {
		x.start(0)
		x.k.Deploy(x.with(next))
		x.must(nil, x.signal(1))
		replayed, err := x.job.Replay(next, x.inspect().History)
		x.cancel()
		x.k.Advance(day)
		x.status(sk.StatusCancelled)
		x.cents(0)
		if err != nil || len(replayed.Unreached) > 0 {
			t.Errorf("the run's own code gave %+v, %v", replayed, err)
		}
	})
}

func TestAReplayPassesAStepUnderWayThatIsMovedAheadOfAnUndo(t *testing.T) {
	x := newWorld()
	x.run(t, func(w *sk.Flow, _ int) (int, error) {
		return 0, errors.Join(x.pay(w, "pay", 10), x.unanswered(w, "ask"))
	}, func() {
		x.start(0)
		replayed, err := x.job.Replay(func(w *sk.Flow, _ int) (int, error) {
			return 0, errors.Join(x.unanswered(w, "ask"), x.pay(w, "pay", 10))
		}, x.inspect().History)
		x.equal("the replay", []any{replayed, err}, []any{sk.Replayed{}, nil})
	})
}
