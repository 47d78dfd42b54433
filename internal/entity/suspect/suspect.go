// Package suspect sets aside a message that ends its worker's process.
//
// A message is a suspect if it may have been running when a worker ended. Its handler
// then runs under a mark in the store, which is removed as soon as it returns. So a
// mark that another process has left means that the handler never did. Others may have been
// running beside it, so such a message runs alone among the suspects from then on.
package suspect

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// Code is that of the failure with which a message is set aside.
	Code = "worker_ended"
	// maxMarks is how many processes may have ended under one message's mark.
	maxMarks = 3
	// The last of those may only be paused, or cut off from the store. So a message is set
	// aside only once that process has had some time to remove the marks.
	grace = 5 * time.Second
	// patience is how long a suspect waits for the others, before it is refused as busy.
	patience = 250 * time.Millisecond
	// everyone is the weight of a message that runs alone. Any other weighs one.
	everyone = 1 << 20
	// maxBatch is how many steps one request to the store takes.
	maxBatch = 512
	// pauseAfterFailure spaces the attempts to remove marks.
	pauseAfterFailure = 100 * time.Millisecond
)

var (
	errBusy     = call.Errorf(call.CodeBusy, "a message that may have ended a worker is running alone; try again")
	errUnmarked = call.Errorf(call.CodeUnavailable, "the message may have ended a worker, and Redis did not take its mark; try again")
	errInDoubt  = call.Errorf(call.CodeUnavailable, "the message may have ended several workers, and the last has yet to be heard from; try again")
	errEnded    = &call.Error{
		Status: http.StatusInternalServerError, Code: Code,
		Detail: "several workers in turn ended while they ran this message's handler; look in their logs for an exit, a panic in a goroutine, or a lack of memory",
	}
)

// Watch watches the suspects of one process. It marks nothing until it is run.
type Watch struct {
	store   storage.Runs
	process string
	longest time.Duration
	// Every run holds a share of running, and one with a long time of its own gives that up early. One that
	// has marks also holds a share of marked, to its end.
	running, marked *semaphore.Weighted

	mu sync.Mutex
	// steps is bounded by the messages that the outboxes and alarms have on their way.
	steps []step
	wake  chan struct{}
	// accused has when each message was first found with maxMarks. Each has cost several workers, so they are few.
	accused map[string]time.Time
	// open has a message for each mark of this process that may be in the store.
	open map[*string]bool
}

type step struct {
	storage.RunStep
	// others gets the count of other processes' marks, or -1 for no answer.
	others chan int
}

// New returns a Watch. A run that outlasts its own time-out by longest has hung, and has not ended its process.
func New(store storage.Runs, longest time.Duration) *Watch {
	return &Watch{
		store: store, process: record.NewID(), longest: longest,
		running: semaphore.NewWeighted(everyone), marked: semaphore.NewWeighted(everyone),
		wake: make(chan struct{}, 1), accused: map[string]time.Time{}, open: map[*string]bool{},
	}
}

// Enter marks a message whose handler is about to run. The caller calls leave once that has
// ended, in whatever way. If it did not run after all, the marks of other processes stay. A refusal is final for a message that is set aside.
// timeout is the handler's own, or zero.
func (w *Watch) Enter(ctx context.Context, message string, timeout time.Duration) (leave func(ran bool), refusal call.Reply) {
	longest := w.longest + timeout
	marks, leave, err := w.mark(ctx, storage.TryRun, message, share{running: 1}, longest)
	if err != nil {
		return nil, call.Reply{Err: err}
	}
	if verdict := w.judge(message, marks); verdict.Err != nil {
		return nil, verdict
	}
	if marks > 0 {
		alone := share{running: everyone, marked: 1}
		if marks == maxMarks-1 {
			alone.marked = everyone // One more mark sets it aside, so no message that has a mark itself may run beside it.
		}
		_, leave, err = w.mark(ctx, storage.BeginRun, message, alone, longest)
	}
	return leave, call.Reply{Err: err}
}

// judge returns the refusal of a message that has too many marks to run.
func (w *Watch) judge(message string, marks int) call.Reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	if marks < maxMarks {
		delete(w.accused, message)
		return call.Reply{}
	}
	w.accused[message] = cmp.Or(w.accused[message], time.Now())
	if time.Since(w.accused[message]) < grace {
		return call.Reply{Err: errInDoubt}
	}
	return call.Reply{Err: errEnded, Receipt: call.Receipt{Final: true}}
}

// share is the weights that a run holds.
type share struct{ running, marked int64 }

// mark takes one step with a weight held. leave is nil unless the handler may run.
func (w *Watch) mark(ctx context.Context, verb storage.RunVerb, message string, held share, longest time.Duration) (others int, leave func(ran bool), _ *call.Error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Even a weight of zero would wait its turn behind others.
	if held.marked > 0 && w.marked.Acquire(waiting, held.marked) != nil {
		return 0, nil, errBusy
	} else if w.running.Acquire(waiting, held.running) != nil {
		w.marked.Release(held.marked)
		return 0, nil, errBusy
	}
	w.mu.Lock()
	w.open[&message] = true
	w.mu.Unlock()
	makeWay := sync.OnceFunc(func() { w.running.Release(held.running) })
	release := func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.open, &message)
		makeWay()
		w.marked.Release(held.marked)
	}
	// No other suspect runs alone, or after this one has, before the mark is gone.
	remove := func(verb storage.RunVerb) {
		removed := w.take(verb, message)
		go func() {
			<-removed
			release()
		}()
	}
	select {
	case others = <-w.take(verb, message):
	case <-ctx.Done():
		others = -1
	}
	switch {
	case others < 0:
		remove(storage.UndoRun) // the mark may have been made all the same
		return 0, nil, errUnmarked
	case others > 0 && verb == storage.TryRun:
		release()
		return others, nil, nil
	}
	var once sync.Once
	end := func(verb storage.RunVerb) { once.Do(func() { remove(verb) }) }
	hung := time.AfterFunc(longest, func() { end(storage.EndRun) })
	// A handler with a long time of its own keeps its mark, but keeps the others waiting no longer than any does.
	long := time.AfterFunc(w.longest, func() {
		if longest > w.longest {
			makeWay()
		}
	})
	return others, func(ran bool) {
		hung.Stop()
		long.Stop()
		if ran {
			end(storage.EndRun)
		} else {
			end(storage.UndoRun)
		}
	}, nil
}

// Retire removes this process's marks, as it stops in good order. A handler that
// is still running then has not ended it.
func (w *Watch) Retire(ctx context.Context) {
	w.mu.Lock()
	open := slices.Collect(maps.Keys(w.open))
	w.mu.Unlock()
	var removals []<-chan int
	for _, message := range open {
		removals = append(removals, w.take(storage.UndoRun, *message))
	}
	for _, removed := range removals {
		select {
		case <-removed:
		case <-ctx.Done():
		}
	}
}

// Acquit removes a message's marks.
func (w *Watch) Acquit(message string) { w.take(storage.EndRun, message) }

func (w *Watch) take(verb storage.RunVerb, message string) <-chan int {
	s := step{storage.RunStep{Verb: verb, Message: message}, make(chan int, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wake == nil { // stopped
		s.others <- -1
		return s.others
	}
	w.steps = append(w.steps, s)
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return s.others
}

// Run sends the steps that have gathered, until ctx ends.
func (w *Watch) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if !w.send(ctx) {
			select {
			case <-w.wake:
			case <-ctx.Done():
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.steps {
		s.others <- -1
	}
	w.steps, w.wake = nil, nil
}

// send reports whether there was anything to send. A removal is sent again until the store has taken it.
func (w *Watch) send(ctx context.Context) bool {
	w.mu.Lock()
	n := min(len(w.steps), maxBatch)
	batch := w.steps[:n:n]
	w.steps = w.steps[n:]
	w.mu.Unlock()
	if n == 0 {
		return false
	}
	steps := make([]storage.RunStep, n)
	for i, s := range batch {
		steps[i] = s.RunStep
	}
	counts, err := w.store.MarkRuns(ctx, w.process, steps)
	if err == nil {
		for i, s := range batch {
			s.others <- counts[i]
		}
		return true
	}
	w.mu.Lock()
	seen := map[storage.RunStep]bool{}
	w.steps = slices.DeleteFunc(append(batch, w.steps...), func(s step) bool {
		dropped := s.Verb == storage.TryRun || s.Verb == storage.BeginRun || seen[s.RunStep]
		seen[s.RunStep] = true
		if dropped {
			s.others <- -1
		}
		return dropped
	})
	w.mu.Unlock()
	pause.For(ctx, pauseAfterFailure)
	return true
}
