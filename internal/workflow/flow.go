package workflow

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// Flow is one execution of a run's function, from its start to wherever it is put to sleep or returns.
//
// It has no goroutine but the function's. That does the Flow's work whenever it is inside one of its
// methods, and a method that cannot go on halts the Flow and ends the goroutine with runtime.Goexit.
type Flow struct {
	// host is nil in a Replay, which gets replayed when it halts. exposed tells that of a wait at which a cancel would park the run.
	host     *host
	replayed chan<- *Flow
	exposed  error
	id       string

	// These are guarded by the host's lock. mail has *news, *grant and *ending. latest is the last news.
	mail   []any
	latest *news
	gone   bool
	bell   chan struct{}

	// beat is odd while a goroutine is inside, and for good once the Flow has halted. It guards all that follows.
	beat    atomic.Uint64
	misused atomic.Bool
	// start is the state in which the Flow found the run. Any goroutine may read it.
	start    *run.State
	watchdog *time.Timer

	state   *run.State
	journal *run.Journal
	batch   run.Batch
	script
	// tasks are the steps whose function is still to be run, in the order of their issue.
	tasks []*task
	// attempting ends the attempts, and asking the waits for room to make one.
	attempting, asking  context.Context
	abandon, stopAsking context.CancelFunc

	// began is when the Flow did, and moved when the run last made progress.
	began, moved time.Time
	// probation says that the run is parked, and that this code is being tried on it.
	probation bool
	// caughtUp, if set, gives back what the replay has held.
	caughtUp func(ran bool)

	// halting says that the function must not go on, and park is why, if the Flow has found the reason.
	halting bool
	park    *flow.Park
	// hopeless says that the run cannot even be parked, so that another Flow would fare no better.
	hopeless bool
}

func newFlow(h *host, id string) *Flow {
	f := &Flow{host: h, id: id, bell: make(chan struct{}, 1), journal: run.NewJournal(), began: time.Now()}
	f.moved, f.marks, f.pending = f.began, map[string]*mark{}, map[string]*Future{}
	f.beat.Store(1)
	return f
}

// ID is the run's.
func (f *Flow) ID() string { return f.id }

// Key is what the keys of the run's steps are derived from.
func (f *Flow) Key() string { return f.start.Key }

// Starter is the caller that started the run through the REST API, if anyone is known.
func (f *Flow) Starter() string { return f.start.Starter }

// Logger returns the worker's, with what tells this run from others.
func (f *Flow) Logger() *slog.Logger {
	if f.host == nil {
		return slog.New(slog.DiscardHandler)
	}
	return telemetry.InSpan(f.host.env.Log, telemetry.ReadOrigin(f.start.Trace)).With("workflow", f.host.Name, "id", f.id)
}

// drive is the Flow's goroutine.
func (f *Flow) drive(n *news) {
	f.attempting, f.abandon = context.WithCancel(f.host.working)
	f.asking, f.stopAsking = context.WithCancel(f.host.open)
	if !f.load(n) {
		f.finish()
		return
	}
	f.watch()
	f.execute(f.host.Function)
}

func (f *Flow) execute(function Function) {
	defer func() { f.exited(recover()) }()
	f.findFrontier()
	f.conclude(f.outside(function, f.journal.Input))
}

func (f *Flow) outside(function Function, input []byte) Outcome {
	f.leave()
	out := function(f, input)
	f.enter()
	return out
}

// exited follows the end of the Flow's goroutine. Unless the Flow has halted, the function has caused that.
func (f *Flow) exited(panicked any) {
	if !f.tryEnter() {
		if panicked != nil {
			f.Logger().Error("a workflow's function panicked after it was stopped", "panic", describe(panicked))
		}
		return
	}
	detail := "the function ended its goroutine with runtime.Goexit"
	if panicked != nil {
		detail = describe(panicked)
	}
	f.park = &flow.Park{Code: flow.ParkBug, Detail: detail, ByCode: true}
	f.finish()
}

// describe is for a deferred function, whose stack is that of the panic.
func describe(panicked any) string {
	return "panic: " + guard.Describe(panicked) + "\n" + string(debug.Stack())
}

func (f *Flow) tryEnter() bool {
	beat := f.beat.Load()
	if beat%2 == 0 && f.beat.CompareAndSwap(beat, beat+1) {
		return true
	}
	f.misused.Store(true) // which nobody reads if the Flow has halted
	f.ring()
	return false
}

// enter begins a method. It ends a goroutine that comes second, or after the Flow has halted, as a deferred call does.
func (f *Flow) enter() {
	if !f.tryEnter() {
		runtime.Goexit()
	}
	f.check()
}

func (f *Flow) leave() {
	f.check()
	f.beat.Add(1)
}

// check halts the Flow if it must not go on.
func (f *Flow) check() {
	if f.misused.Load() {
		f.bug("", "the Flow was used by two goroutines at once, or inside a step; only the workflow's own function may use it")
	} else if f.halting {
		f.halt()
	}
}

func (f *Flow) halt() {
	f.finish()
	runtime.Goexit()
}

// fault parks the run, and does not return.
func (f *Flow) fault(p flow.Park) {
	f.park = &p
	f.halt()
}

func (f *Flow) bug(step, format string, args ...any) {
	f.fault(flow.Park{Code: flow.ParkBug, Step: step, Detail: fmt.Sprintf(format, args...), ByCode: true})
}

// Fault parks the run until other code mends it, and does not return. The code is one of flow's reasons.
func (f *Flow) Fault(code, step, format string, args ...any) {
	f.enter()
	f.fault(flow.Park{Code: code, Step: step, Detail: fmt.Sprintf(format, args...), ByCode: true})
}

// Restart drops the Flow, so that another replays the run. It does not return.
func (f *Flow) Restart() {
	f.enter()
	f.halt()
}

// Block runs something for the function that may take long. Its context ends if the shard is leaving, and Block then does not return.
func (f *Flow) Block(do func(ctx context.Context)) {
	f.enter()
	f.elsewhere = true
	f.endReplay(true)
	do(f.inRun(f.asking, telemetry.ReadOrigin(f.start.Trace)))
	f.absorb()
	f.halting = f.halting || f.asking.Err() != nil
	f.leave()
}

// watch parks a run whose function stays away, since that could neither be cancelled nor give up its place.
func (f *Flow) watch() {
	limit := f.host.env.Timeout
	var seen atomic.Uint64
	seen.Store(1)
	f.watchdog = time.AfterFunc(limit, func() {
		beat := f.beat.Load()
		if seen.Swap(beat) == beat && beat%2 == 0 && f.beat.CompareAndSwap(beat, beat+1) {
			f.park = &flow.Park{Code: flow.ParkBug, ByCode: true, Detail: fmt.Sprintf(
				"the function went on for more than %v without a step; do what sleeps, waits or takes long in a step", limit)}
			f.finish()
			return
		}
		f.host.mu.Lock()
		defer f.host.mu.Unlock()
		if !f.gone {
			f.watchdog.Reset(limit)
		}
	})
}

// finish ends the Flow. It records how the attempts under way end, and nothing else that the function has asked for.
func (f *Flow) finish() {
	f.halting = true
	if f.host == nil {
		f.replayed <- f
		return
	}
	f.stopAsking()
	f.endReplay(f.host.open.Err() == nil)
	f.batch = run.Batch{Ops: run.Outcomes(f.batch.Ops), Park: f.park}
	f.startAttempts(nil)
	for {
		if len(f.batch.Ops) > 0 || f.batch.Park != nil {
			f.flush()
		} else if f.busy() {
			f.awaitAttempts()
		} else {
			break
		}
	}
	f.abandon()
	f.clearSuspects(nil)
	f.host.release(f)
	if f.watchdog != nil {
		f.watchdog.Stop()
	}
}

// post gives the Flow some mail from another goroutine, unless it has gone.
func (f *Flow) post(m any) bool {
	f.host.mu.Lock()
	defer f.host.mu.Unlock()
	if !f.gone {
		f.deliver(m)
	}
	return !f.gone
}

// deliver is called under the host's lock. The mail is bounded by what the run's own turns allow.
func (f *Flow) deliver(m any) {
	f.mail = append(f.mail, m)
	f.ring()
}

func (f *Flow) ring() {
	select {
	case f.bell <- struct{}{}:
	default:
	}
}
