package workflows

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestAnIDHasOneRunUntilThatHasBeenKeptForItsTime(t *testing.T) {
	x := newWorld(sk.Runs{Keep: day})
	x.run(t, x.steps("a", "wait"), func() {
		ctx := x.t.Context()
		x.start(1)
		x.start(1)
		_, err := x.job.Start(ctx, x.k.Cluster(), "r", 2)
		x.is(err, sk.ErrAlreadyStarted)

		soon, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		_, err = x.job.Wait(soon, x.k.Cluster(), "r")
		x.is(err, context.DeadlineExceeded)
		began := time.Now()
		time.AfterFunc(1234*time.Millisecond, func() { _ = x.nudge.Call(ctx, x.k.Cluster(), "r", 5) })
		result, err := x.job.Call(ctx, x.k.Cluster(), "r", 1)
		x.equal("the wait", []any{result, err, time.Since(began)}, []any{5, nil, 1234 * time.Millisecond})

		status, _ := x.job.Status(ctx, x.k.Cluster(), "r")
		x.equal("the time that it stays", status.ExpiresAt.Sub(status.EndedAt), day)
		x.is(x.job.Cancel(ctx, x.k.Cluster(), "r"), sk.ErrAlreadyEnded)
		x.k.Advance(day)
		x.equal("the runs", len(x.k.Runs(x.job)), 0)
		_, err = x.job.Wait(ctx, x.k.Cluster(), "r")
		x.is(err, sk.ErrNotFound)
		x.start(2)
		x.equal("the keys of the two runs", x.distinctKeys(), 2)
	})
}

func TestAnEntityStartsSignalsAndCancelsRunsWithItsCommit(t *testing.T) {
	type orderID string
	x, order := newWorld(), sk.Entity[orderID, []string]("order")
	ended := sk.DefineCommand(order, "ended", sk.NoResult(func(_ *sk.Turn, heard *[]string, e sk.Ended[int]) error {
		*heard = append(*heard, fmt.Sprint(e.ID, " ", e.Status, " ", e.Result, " ", errors.Is(e.Err(), sk.ErrAlreadyStarted), " ", errors.Is(e.Err(), sk.ErrCancelled)))
		return nil
	}))
	answered := sk.DefineCommand(order, "answered", sk.NoResult(func(_ *sk.Turn, heard *[]string, r sk.Reply[int, sk.RunStatus]) error {
		*heard = append(*heard, fmt.Sprint("too late ", errors.Is(r.Err(), sk.ErrAlreadyEnded)))
		return nil
	}))
	do := sk.DefineCommand(order, "do", sk.NoResult(func(t *sk.Turn, _ *[]string, what string) error {
		switch what {
		case "refuse":
			x.job.Send(t, "never", 1)
			return errRefused
		case "start":
			x.job.Request(t, "r", 1, ended)
			x.job.Request(t, "r", 2, ended)
			x.job.Request(t, "other", 1, ended)
			x.job.SendCancel(t, "absent")
		case "signal":
			x.nudge.Request(t, "r", 5, answered)
		case "cancel":
			x.job.SendCancel(t, "other")
		}
		return nil
	}))
	x.more = func(app *sk.App) { app.Host(order) }
	x.run(t, x.steps("wait"), func() {
		for _, what := range []string{"refuse", "start", "signal", "signal", "cancel"} {
			_, _ = do.Call(x.t.Context(), x.k.Cluster(), "o", what)
			x.k.Settle()
		}
		x.equal("the runs", x.k.Runs(x.job), map[string]sk.Status{"r": sk.StatusDone, "other": sk.StatusCancelled})
		x.equal("what the order has heard", slices.Sorted(slices.Values(shardkeeltest.States(x.k, order)["o"])),
			[]string{"other cancelled 0 false true", "r done 5 false false", "r failed 0 true false", "too late false", "too late true"})
		x.equal("the dead letters", len(x.k.DeadLetters()), 0)
	})
}

func TestAScheduleStartsOneRunForEachTimeUntilADeployRemovesIt(t *testing.T) {
	x := newWorld()
	x.more = func(app *sk.App) { x.job.Schedule(app, "nightly", sk.Cron("0 2 * * *").In("Europe/Berlin"), 7) }
	code := func(w *sk.Flow, in int) (int, error) { return 0, x.pay(w, "pay", in) }
	x.run(t, code, func() {
		x.k.Advance(day)
		x.k.Restart()
		x.k.Advance(day)
		x.more = func(app *sk.App) { x.job.Schedule(app, "yearly", sk.Cron("@yearly"), 1) }
		x.k.Deploy(x.with(code))
		x.k.Advance(2 * day)
		x.equal("the runs", slices.Sorted(maps.Keys(x.k.Runs(x.job))), []string{"nightly-20000101T010000Z", "nightly-20000102T010000Z"})
		x.cents(14)
	})
}

func TestAuthorizeJudgesEachCallFromOutside(t *testing.T) {
	x, forbidden := newWorld(sk.Public), sk.Reject(403, "forbidden", "")
	var judged []string
	x.more = func(app *sk.App) {
		x.job.Authorize(app, func(t *sk.Turn, run sk.RunInfo[int], method string) error {
			judged = append(judged, fmt.Sprint(method, " ", run.Input))
			if method == "start" && run.Input > 100 || t.Exists() && run.Starter != t.Caller() {
				return forbidden
			}
			return nil
		})
	}
	x.run(t, x.steps("wait"), func() {
		ctx, ann, eve := x.t.Context(), x.k.As("ann"), x.k.As("eve")
		x.is(x.nudge.CallOrStart(ctx, ann, "r", 101, 1), forbidden)
		x.must(x.job.Start(ctx, ann, "r", 100))
		x.is(x.job.Cancel(ctx, eve, "r"), forbidden)
		x.is(x.nudge.Call(ctx, eve, "r", 1), forbidden)
		_, err := x.job.Wait(ctx, eve, "r")
		x.is(err, forbidden)
		x.is(x.stop.Call(ctx, ann, "r", 1), &sk.Error{Status: 404, Code: "unknown_method"})
		_, err = x.part.Start(ctx, ann, "r", 1)
		x.is(err, &sk.Error{Status: 404, Code: "unknown_type"})
		x.must(nil, x.nudge.CallOrStart(ctx, ann, "r", 3, 5))
		x.done(5)
		x.equal("the judgements", judged, []string{"start 101", "start 100", "cancel 100", "nudge 100", "view 100", "start 3", "nudge 100"})
	})
}

func TestMistakesInADeclarationAreAllNamed(t *testing.T) {
	app, flawed := sk.NewApp(), sk.Workflow[int, chan int]("Job", sk.Runs{Keep: time.Millisecond})
	sk.Signal[int](flawed, "cancel")
	sk.WorkflowEvent[int](flawed, "status")
	flawed.Schedule(app, "often", sk.Every(time.Hour), 0)
	flawed.Schedule(app, "never", sk.Cron("61 * * * *"), 0)
	_, err := app.OpenAPI()
	for _, want := range []string{"the name must match", "no handler", "cannot be encoded", "keeps ended runs", `signal "cancel"`, `event "status"`, `"often" is no Cron`, `schedule "never"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from %v", want, err)
		}
	}
}
