// Package throttle keeps a service's handlers within limits that hold across the cluster.
//
// A handler runs only under a permit, which is a hold on each of the service's counters in the store.
// Every hold lapses by itself, later than its handler can need it. So a worker that dies, or a request
// that is lost or late, can leave room unused for a while, and never lets a limit be passed.
package throttle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// MaxLimit is the highest of any limit.
	MaxLimit = 1_000_000
	// poll spaces a waiting handler's tries.
	poll = 20 * time.Millisecond
	// maxAsking is how many of a service's handlers try at a time in one process. The rest wait in line.
	maxAsking = 16
)

// Limits are a service's. Zero is no limit.
type Limits struct{ AtOnce, PerSecond, AtOnceByKey, PerSecondByKey int }

// Keyed reports whether any of them goes by key.
func (l Limits) Keyed() bool { return l.AtOnceByKey != 0 || l.PerSecondByKey != 0 }

// Applies reports whether any of them holds for a message with a key, which may be empty.
func (l Limits) Applies(key string) bool {
	return l.AtOnce != 0 || l.PerSecond != 0 || key != "" && l.Keyed()
}

// Check says what is wrong with the limits.
func (l Limits) Check() error {
	for _, n := range []int{l.AtOnce, l.PerSecond, l.AtOnceByKey, l.PerSecondByKey} {
		if n < 0 || n > MaxLimit {
			return fmt.Errorf("one of its limits is %d; make it 1 to %d, or leave it out", n, MaxLimit)
		}
	}
	return nil
}

// Request is a handler that wants to run.
type Request struct {
	Service string
	Limits  Limits
	// Key is empty for a message to which the limits by key do not apply.
	Key string
	// Time is what the handler is allowed.
	Time time.Duration
	// Yields is asked while only the key's limits hold the handler up, and ends the wait.
	Yields func() bool
	// Idle runs each wait. A permit is asked for only between those, so the handler can start as soon as it has one.
	Idle func(wait func())
}

// The reasons for which a wait ends with no permit. Any other error is the store's.
var (
	ErrFull    = errors.New("the service is at its limit")
	ErrKeyFull = errors.New("the key is at its limit")
)

// pause waits for the time between two tries, and reports whether ctx has lasted.
func (r Request) pause(ctx context.Context) bool {
	r.Idle(func() { pause.For(ctx, poll) })
	return ctx.Err() == nil
}

// join takes a place in a line, unless ctx ends first.
func (r Request) join(ctx context.Context, line chan struct{}) (joined bool) {
	select {
	case line <- struct{}{}:
		return true
	default:
	}
	r.Idle(func() {
		select {
		case line <- struct{}{}:
			joined = true
		case <-ctx.Done():
		}
	})
	return joined
}

// counter is one limit, for a whole service or for one key.
type counter struct {
	name        string
	limit       int
	rate, keyed bool
}

func (r Request) counters() []counter {
	all := []counter{{name: r.Service + " once", limit: r.Limits.AtOnce}, {name: r.Service + " rate", limit: r.Limits.PerSecond, rate: true}}
	if r.Key != "" {
		// These come first, so that a key which is at its limit is never taken for a service that is.
		key := " " + record.Digest(r.Key)
		all = append([]counter{
			{name: r.Service + " once" + key, limit: r.Limits.AtOnceByKey, keyed: true},
			{name: r.Service + " rate" + key, limit: r.Limits.PerSecondByKey, keyed: true, rate: true},
		}, all...)
	}
	return slices.DeleteFunc(all, func(c counter) bool { return c.limit == 0 })
}

// Gate gives out the permits of one process.
type Gate struct {
	steps batcher

	mu sync.Mutex
	// lines has an element for each handler that is trying, by service.
	lines map[string]chan struct{}
	// waiting counts the handlers that have found a counter full.
	waiting map[string]int
}

// New returns a Gate, which must be closed.
func New(store storage.Permits) *Gate {
	g := &Gate{lines: map[string]chan struct{}{}, waiting: map[string]int{}}
	g.steps.store = store
	g.steps.life, g.steps.end = context.WithCancel(context.Background())
	return g
}

// Flush gives the permits that have ended some time to be returned.
func (g *Gate) Flush(ctx context.Context) { g.steps.flush(ctx) }

// Close leaves any others to lapse.
func (g *Gate) Close() { g.steps.end() }

// Enter waits for a permit until ctx ends.
func (g *Gate) Enter(ctx context.Context, r Request) (*Permit, error) {
	counters := r.counters()
	line, contended := g.lineFor(r.Service, counters)
	// A sender whose next message comes just as its last has ended would otherwise keep the room to itself.
	if contended && !r.pause(ctx) {
		return nil, g.whyContended(counters)
	}
	for {
		if !r.join(ctx, line) {
			return nil, ErrFull
		}
		p, full, err := g.tryInLine(ctx, r, counters)
		<-line
		if p != nil || err != nil {
			return p, err
		}
		if r.Yields() || !g.waitFor(ctx, r, full) {
			return nil, ErrKeyFull
		}
	}
}

// tryInLine tries until it has a permit, or only a key's counter is in the way.
func (g *Gate) tryInLine(ctx context.Context, r Request, counters []counter) (_ *Permit, full counter, _ error) {
	for ctx.Err() == nil {
		p := &Permit{steps: &g.steps, id: record.NewID() + record.NewID(), counters: counters, allowed: r.Time, asked: time.Now()}
		switch at, err := p.take(); {
		case err != nil:
			return nil, full, err
		case at < 0:
			return p, full, nil
		case counters[at].keyed:
			return nil, counters[at], nil
		default:
			g.waitFor(ctx, r, counters[at])
		}
	}
	return nil, full, ErrFull
}

func (g *Gate) lineFor(service string, counters []counter) (line chan struct{}, contended bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lines[service] == nil {
		g.lines[service] = make(chan struct{}, maxAsking)
	}
	return g.lines[service], slices.ContainsFunc(counters, func(c counter) bool { return g.waiting[c.name] > 0 })
}

func (g *Gate) whyContended(counters []counter) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(counters, func(c counter) bool { return c.keyed && g.waiting[c.name] > 0 }) {
		return ErrKeyFull
	}
	return ErrFull
}

// waitFor pauses before the next try at a counter that was full, and reports whether ctx has lasted.
func (g *Gate) waitFor(ctx context.Context, r Request, c counter) bool {
	g.noteWaiting(c, 1)
	defer g.noteWaiting(c, -1)
	return r.pause(ctx)
}

func (g *Gate) noteWaiting(c counter, n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting[c.name] += n
	if g.waiting[c.name] == 0 {
		delete(g.waiting, c.name)
	}
}
