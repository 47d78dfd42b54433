package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// leftBehindAfter is how long after its time-out an attempt that has not returned counts as failed.
const leftBehindAfter = 2 * time.Second

var (
	errCrashed = errors.New("its worker ended, or lost the run's shard, during the attempt")
	// ErrNotMade is an attempt's word that it has not run the step, since the code has changed. The run is replayed.
	ErrNotMade = errors.New("the code has no such step here")
)

// Task is the work of a step that runs a function.
type Task struct {
	// Run makes one attempt. A *call.Error that is Rejected is the step's answer. One with After, or that is Away, uses
	// no attempt. Any other error is a failure, and the last if it is a call.Final.
	Run func(ctx context.Context, a Attempt) ([]byte, error)
	// Timeout and Retry are zero where the worker's settings hold.
	Timeout time.Duration
	Retry   call.Retrying
	// Limit has the Service, the Limits and the Key by which its attempts are counted.
	Limit throttle.Request
}

// Attempt is one run of a Task.
type Attempt struct {
	Key string
	// Number counts from 1.
	Number int
	Logger func() *slog.Logger
}

type unfit struct {
	error
	code string
}

// Unfit is an attempt's error for a result that cannot be recorded. The work is done, so the run is parked, and not failed.
func Unfit(err error) error { return unfit{err, flow.ParkBug} }

type phase uint8

const (
	resting phase = iota // until it is due
	asking               // a goroutine waits for room
	claimed              // it has room, and the batch asks for its attempt
	running
)

// task is a Task that has not ended.
type task struct {
	*Future
	phase phase
	due   time.Time
	// suspect says that its last attempt may have ended a worker.
	suspect bool
	grant   *grant
}

// allowance is a turn that may have allowed attempts.
type allowance struct {
	state *run.State
	*commit
}

// ending is that of an attempt.
type ending struct {
	*grant
	began  time.Time
	result []byte
	err    error
	// unmade says that the attempt did not begin, and cut that the Flow ended it.
	unmade, cut bool
}

func (f *Flow) busy() bool {
	return slices.ContainsFunc(f.tasks, func(t *task) bool { return t.phase == running })
}

func (f *Flow) nextAttempt() (at time.Time) {
	for _, t := range f.tasks {
		if t.phase == resting {
			at = sooner(at, t.due)
		}
	}
	return at
}

func (f *Flow) timeout(t *task) time.Duration { return cmp.Or(t.Task.Timeout, f.host.env.Timeout) }

// adopt takes on a step's work. One that is marked as running was left so by a crash, which uses that attempt.
func (f *Flow) adopt(fut *Future, open *run.Open) {
	t := &task{Future: fut, due: f.began}
	f.tasks = append(f.tasks, t)
	switch {
	case open == nil || f.host == nil:
	case open.Running:
		t.suspect = true
		f.failed(t, f.began, errCrashed, false)
	case !open.DueAt.IsZero():
		t.due = open.DueAt
	}
}

// planAttempts asks for the attempts that are due.
func (f *Flow) planAttempts(now time.Time) {
	for _, t := range f.tasks {
		if t.phase != resting || now.Before(t.due) {
			continue
		} else if g := f.grantAtOnce(t); g != nil {
			f.claim(g)
		} else {
			t.phase = asking
			go f.ask(t, t.suspect, f.timeout(t))
		}
	}
}

func (f *Flow) claim(g *grant) {
	g.task.phase, g.task.grant = claimed, g
	f.add(run.Attempt(g.task.Name))
}

// startAttempts starts those that have been claimed and are allowed, and gives up the others' room.
func (f *Flow) startAttempts(allowed *allowance) {
	for _, t := range f.tasks {
		if t.phase != claimed || slices.Contains(f.batch.Ops, run.Op(run.Attempt(t.Name))) && allowed != nil {
			continue
		}
		var open *run.Open
		if allowed != nil {
			open = allowed.state.Find(t.Name)
		}
		if open == nil || !open.Running {
			t.grant.giveBack()
			t.phase, t.grant = resting, nil
			continue
		}
		t.phase = running
		go f.attempt(t, t.grant, allowed.commit, Attempt{Key: open.Key, Number: open.Attempts})
	}
}

// attempt runs a step's function, once the turn that allows it is durable.
func (f *Flow) attempt(t *task, g *grant, allowed *commit, a Attempt) {
	defer g.permit.End()
	env, e := f.host.env, ending{grant: g}
	var once sync.Once
	var span telemetry.Span
	end := func(e ending) {
		once.Do(func() {
			<-f.host.slots
			e.cut = e.err != nil && f.attempting.Err() != nil
			span.End(spanError(e.err))
			if !f.post(&e) {
				g.clear(false)
			}
		})
	}
	if !allowed.durable() || f.attempting.Err() != nil || !g.permit.Begin() {
		e.unmade = true
		end(e)
		return
	}
	span = env.Telemetry.StartSpan(telemetry.ReadOrigin(f.start.Trace), "attempt", trace.SpanKindInternal)
	if span.Recording() {
		span.SetAttributes(attribute.String("shardkeel.type", f.host.typ), attribute.String("shardkeel.step_name", t.Name), attribute.Int("shardkeel.attempt", a.Number))
	}
	a.Logger = func() *slog.Logger {
		return telemetry.InSpan(env.Log, span.Context()).With("workflow", f.host.Name, "id", f.id, "step", t.Name, "attempt", a.Number)
	}
	timeout := f.timeout(t)
	ctx, cancel := context.WithTimeout(span.Into(f.inRun(f.attempting, trace.SpanContext{})), timeout)
	defer cancel()
	e.began = time.Now()
	hung := ending{grant: g, began: e.began, err: fmt.Errorf("it did not return within its time-out of %v", timeout)}
	defer time.AfterFunc(timeout+leftBehindAfter, func() { end(hung) }).Stop()
	guard.Run(func() (err error) {
		e.result, err = t.Task.Run(ctx, a)
		return err
	}, func(err error) {
		if e.err = err; errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
			e.err = fmt.Errorf("after its time-out of %v: %w", timeout, err)
		}
		end(e)
	})
}

// inRun gives a context the baggage of the run's start, and a span unless that is invalid.
func (f *Flow) inRun(ctx context.Context, span trace.SpanContext) context.Context {
	if span.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, span)
	}
	return telemetry.WithBaggage(ctx, f.start.Baggage)
}

func spanError(err error) *call.Error {
	if own, is := err.(*call.Error); is || err == nil { //nolint:errorlint // one that is wrapped is about some other call
		return own
	}
	return call.Errorf(call.CodeHandlerFailed, "the attempt failed")
}

// attempted takes the end of an attempt.
func (f *Flow) attempted(e *ending) {
	t := e.task
	if e.leave != nil {
		f.cleared = append(f.cleared, e.grant)
	}
	if t.phase != running || !slices.Contains(f.tasks, t) || !e.unmade && f.crashes(t.Name, false) {
		return
	}
	t.phase, t.grant, t.suspect, f.moved = resting, nil, t.suspect && e.unmade, time.Now()
	own, _ := e.err.(*call.Error) //nolint:errorlint // one that is wrapped is about some other call
	if tooLarge := run.CheckPayload("its result", e.result); e.err == nil && tooLarge != nil {
		e.err = unfit{errors.New(tooLarge.Detail), flow.ParkTooLarge}
	}
	why, isUnfit := errors.AsType[unfit](e.err)
	switch {
	case e.unmade || e.cut:
		f.release(t, e.cut, 0)
	case e.err == nil:
		f.endTask(t, e.result, nil, "done")
	case errors.Is(e.err, ErrNotMade):
		f.release(t, false, soon)
		f.halting = true
	case isUnfit:
		f.release(t, true, 0)
		f.halting, f.park = true, &flow.Park{Code: why.code, Step: t.Name, Detail: fmt.Sprintf("the step has run, but %v; mend that, and resume the run", why)}
		f.batch.Park = f.park
	case own != nil && own.Rejected:
		f.endTask(t, nil, own.Cause(), "rejected")
	case own != nil && (own.After > 0 || own.Away):
		f.release(t, own.Acted, cmp.Or(own.After, patience(t.since(f))))
	default:
		f.failed(t, e.began, e.err, true)
	}
}

// patience is the pause of a step that has had to wait for a while already.
func patience(waited time.Duration) time.Duration { return min(max(waited/4, soon/4), 30*time.Second) }

func (t *task) since(f *Flow) time.Duration {
	if open := f.state.Find(t.Name); open != nil {
		return time.Since(open.BeganAt)
	}
	return 0
}

func (f *Flow) release(t *task, acted bool, pause time.Duration) {
	t.putOff(pause)
	f.add(run.Released{Step: t.Name, Acted: acted, Due: t.due})
}

func (t *task) putOff(pause time.Duration) {
	t.phase, t.due = resting, time.Now().Truncate(time.Millisecond).UTC()
	if pause > 0 {
		t.due = run.Instant(time.Now().Add(pause))
	}
}

func (f *Flow) failed(t *task, began time.Time, err error, pauses bool) {
	open, policy := f.state.Find(t.Name), t.Task.Retry.Or(f.host.env.Retry)
	var failingFor, excused, pause time.Duration
	if !open.Failing.IsZero() {
		excused = call.Excused(t.due, began)
		failingFor = began.Sub(open.Failing) - excused
	}
	f.Logger().Warn("an attempt at a workflow's step failed", "step", t.Name, "attempt", open.Attempts, "error", err)
	if call.IsFinal(err) || policy.Ends(open.Attempts, failingFor) {
		f.endTask(t, nil, &call.Cause{Status: http.StatusInternalServerError, Code: flow.CodeStepFailed, Detail: err.Error()}, "failed")
		return
	} else if pauses {
		pause = policy.Pause(open.Key, open.Attempts)
	}
	f.host.env.Telemetry.Attempt(f.host.typ, "retried")
	t.putOff(pause)
	f.add(run.Failed{Step: t.Name, Detail: err.Error(), Due: t.due, Excused: excused})
}

// endTask lets the function go on at once. Whatever it does next is stored behind this.
func (f *Flow) endTask(t *task, result []byte, failure *call.Cause, event string) {
	if failure != nil {
		failure.Detail = run.Clip(failure.Detail, run.MaxDetail)
	}
	f.host.env.Telemetry.Attempt(f.host.typ, event)
	f.add(run.Ended{Step: t.Name, Result: result, Error: failure})
	f.resolve(t.Future, f.journal.Ordered(&flow.Step{Name: t.Name, Kind: flow.KindRun, Result: result, Error: failure}))
}

// awaitAttempts is for a Flow that halts. A hand-off that will wait no longer takes their attempts back.
func (f *Flow) awaitAttempts() {
	select {
	case <-f.bell:
		f.absorb()
	case <-f.attempting.Done():
		f.absorb()
		for _, t := range f.tasks {
			if t.phase == running {
				f.release(t, true, 0)
			}
		}
	}
}

// clearSuspects removes the marks of attempts that have returned, once a commit has recorded that. With nil it does not wait.
func (f *Flow) clearSuspects(c *commit) {
	if cleared := f.cleared; len(cleared) > 0 {
		f.cleared = nil
		go func() {
			ran := c != nil && c.durable()
			for _, g := range cleared {
				g.clear(ran)
			}
		}()
	}
}
