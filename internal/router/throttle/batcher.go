package throttle

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
)

const (
	pauseAfterFailure = 250 * time.Millisecond
	// flushTimeout bounds the wait for Redis when a worker stops.
	flushTimeout = time.Second
)

// batcher sends the steps that have gathered while the last ones were on their way. It has a
// goroutine while it has work. That is bounded by the process's routees, which make all steps.
type batcher struct {
	store storage.Permits
	life  context.Context
	end   context.CancelFunc
	// insisting counts the steps that are to be sent until the store has taken them.
	insisting atomic.Int64

	mu      sync.Mutex
	steps   []storage.PermitStep
	results []chan result
	sending bool
}

type result struct {
	full int
	err  error
}

func (b *batcher) add(step storage.PermitStep) <-chan result {
	done := make(chan result, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.steps, b.results = append(b.steps, step), append(b.results, done)
	if !b.sending {
		b.sending = true
		go b.send()
	}
	return done
}

func (b *batcher) send() {
	for {
		b.mu.Lock()
		n := min(len(b.steps), storage.MaxPermitSteps)
		steps, results := b.steps[:n:n], b.results[:n]
		b.steps, b.results, b.sending = b.steps[n:], b.results[n:], n > 0
		b.mu.Unlock()
		if n == 0 {
			return
		}
		full, err := b.store.StepPermits(b.life, steps)
		for i, done := range results {
			if err != nil {
				done <- result{err: err}
			} else {
				done <- result{full: full[i]}
			}
		}
	}
}

// insist sends a step, and again after a failure for as long as that is worth it.
func (b *batcher) insist(step storage.PermitStep, worth time.Duration) {
	if len(step.Holds) == 0 {
		return
	}
	until, done := time.Now().Add(worth), b.add(step)
	b.insisting.Add(1)
	go func() {
		defer b.insisting.Add(-1)
		for (<-done).err != nil && time.Now().Before(until) && pause.For(b.life, pauseAfterFailure) {
			done = b.add(step)
		}
	}()
}

func (b *batcher) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	for b.insisting.Load() > 0 {
		if !pause.For(ctx, time.Millisecond) {
			return
		}
	}
}
