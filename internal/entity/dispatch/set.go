package dispatch

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// Options size a Set. Zero fields have their defaults.
type Options struct {
	// Budget caps the sum of all concurrencies and reservations.
	Budget int
	// Waiters caps the tasks that have begun and hold no slot.
	Waiters int
	// Sizes overrides the concurrency of standard dispatchers.
	Sizes map[string]int
	Log   *slog.Logger
	// FakeClock says that time passes only while all tasks are blocked. None of them can then
	// be spinning, and the goroutines that the scheduler counts as runnable are those of other tests.
	FakeClock bool
}

// Set is the dispatchers of one worker, and their budget.
type Set struct {
	log               *slog.Logger
	began             time.Time
	runnable          func() int
	fallback, control *Dispatcher

	waiters    atomic.Int64
	maxWaiters int64

	mu     sync.Mutex
	shared map[string]*share
	pinned map[*Dispatcher]struct{}
	closed bool

	budget int
	// What is spent of it, besides one for each pinned dispatcher.
	standard, custom, reserved int
}

// share is a dispatcher that is found by its name.
type share struct {
	*Dispatcher
	owner string // the first to ask for a custom one
	users int
}

// NewSet makes the standard dispatchers. They have no goroutine until they have work.
func NewSet(o Options) (*Set, error) {
	runnable := runnableGoroutines
	if o.FakeClock {
		runnable = func() int { return 0 }
	}
	s := &Set{
		log: cmp.Or(o.Log, slog.Default()), began: time.Now(), runnable: runnable,
		budget: cmp.Or(o.Budget, 8192), maxWaiters: int64(cmp.Or(o.Waiters, 4096)),
		shared: map[string]*share{}, pinned: map[*Dispatcher]struct{}{},
	}
	for name, n := range o.Sizes {
		if !isStandard(name) || name == Control || n < 1 {
			return nil, fmt.Errorf("SHARDKEEL_DISPATCHER_SIZES has %s:%d; give a positive size to a standard dispatcher other than control", name, n)
		}
	}
	for _, spec := range standard(runtime.GOMAXPROCS(0)) {
		spec.Concurrency = cmp.Or(o.Sizes[spec.Name], spec.Concurrency)
		s.shared[spec.Name] = &share{Dispatcher: &Dispatcher{spec: spec, set: s}}
		s.standard += spec.Concurrency
	}
	if s.standard > s.budget {
		return nil, fmt.Errorf("the standard dispatchers need %d of a budget of %d; raise SHARDKEEL_DISPATCHER_BUDGET, or shrink them with SHARDKEEL_DISPATCHER_SIZES", s.standard, s.budget)
	}
	s.fallback, s.control = s.shared[Default].Dispatcher, s.shared[Control].Dispatcher
	return s, nil
}

// Acquire finds or makes the dispatcher that spec chooses. A custom one is
// charged from its first acquisition to its last release, and each pinned one is
// new. The owner appears in errors, and names a pinned one. Releasing twice is harmless.
func (s *Set) Acquire(spec Spec, owner string) (d *Dispatcher, release func(), err error) {
	if err := spec.Check(); err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch name := cmp.Or(spec.Name, Default); {
	case s.closed:
		return nil, nil, ErrClosed
	case spec.Pinned:
		return s.pin(cmp.Or(spec.Queue, standardQueue), owner)
	case isStandard(name):
		return s.shared[name].Dispatcher, func() {}, nil
	}
	return s.join(spec, owner)
}

func (s *Set) pin(queue int, owner string) (*Dispatcher, func(), error) {
	if len(s.pinned) >= maxPinned {
		return nil, nil, fmt.Errorf("%s needs a pinned dispatcher, and the worker has its limit of %d; use a shared one", owner, maxPinned)
	}
	if err := s.afford("the pinned dispatcher of "+owner, 1); err != nil {
		return nil, nil, err
	}
	d := &Dispatcher{spec: Spec{Name: owner, Concurrency: 1, Queue: queue, Pinned: true}, set: s}
	s.pinned[d] = struct{}{}
	return d, s.once(func() {
		delete(s.pinned, d)
		d.close()
	}), nil
}

func (s *Set) join(spec Spec, owner string) (*Dispatcher, func(), error) {
	sh := s.shared[spec.Name]
	if sh == nil {
		if err := s.afford(fmt.Sprintf("the dispatcher %q of %s", spec.Name, owner), spec.Concurrency); err != nil {
			return nil, nil, err
		}
		sh = &share{Dispatcher: &Dispatcher{spec: spec, set: s}, owner: owner}
		s.shared[spec.Name] = sh
		s.custom += spec.Concurrency
	} else if sh.spec != spec {
		return nil, nil, fmt.Errorf("the dispatcher %q has concurrency %d and queue %d for %s, but %d and %d for %s; declare it once",
			spec.Name, sh.spec.Concurrency, sh.spec.Queue, sh.owner, spec.Concurrency, spec.Queue, owner)
	}
	sh.users++
	return sh.Dispatcher, s.once(func() {
		if sh.users--; sh.users == 0 {
			delete(s.shared, spec.Name)
			s.custom -= spec.Concurrency
			sh.close()
		}
	}), nil
}

// Reserve charges the budget for a pool's n routees.
func (s *Set) Reserve(owner string, n int) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	if err := s.afford(owner, n); err != nil {
		return nil, err
	}
	s.reserved += n
	return s.once(func() { s.reserved -= n }), nil
}

func (s *Set) afford(who string, n int) error {
	left := s.budget - s.standard - s.custom - len(s.pinned) - s.reserved
	if n <= left {
		return nil
	}
	return fmt.Errorf("%s needs %d of the dispatcher budget, and %d is left: %d - %d standard - %d custom - %d pinned - %d routees; ask for less, or raise SHARDKEEL_DISPATCHER_BUDGET",
		who, n, left, s.budget, s.standard, s.custom, len(s.pinned), s.reserved)
}

func (s *Set) once(release func()) func() {
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		release()
	})
}

// Control runs one of the runtime's own loops. It starts at once, whatever is
// running: there are few of them, and a lease cannot wait in a queue.
func (s *Set) Control(wg *sync.WaitGroup, loop func()) {
	d := s.control
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running++
	d.started++
	wg.Go(func() {
		defer func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.running--
		}()
		loop()
	})
}

// Stats describes the shared dispatchers by name, and then the pinned ones,
// summed by owner and with the health of the worst.
func (s *Set) Stats() []admin.DispatcherStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []admin.DispatcherStats
	for _, name := range slices.Sorted(maps.Keys(s.shared)) {
		stats := s.shared[name].stats()
		if name == Control {
			stats.Health = admin.Healthy // it has no queue to be full
		}
		all = append(all, stats)
	}
	owners := map[string]admin.DispatcherStats{}
	for d := range s.pinned {
		owners[d.Name()] = sum(d.stats(), owners[d.Name()])
	}
	for _, owner := range slices.Sorted(maps.Keys(owners)) {
		all = append(all, owners[owner])
	}
	return all
}

func sum(a, b admin.DispatcherStats) admin.DispatcherStats {
	if b.Health == admin.Overloaded || b.Health == admin.Saturated && a.Health == admin.Healthy {
		a.Health = b.Health
	}
	a.Concurrency += b.Concurrency
	a.QueueLimit += b.QueueLimit
	a.Waiting += b.Waiting
	a.Running += b.Running
	a.Queued += b.Queued
	a.Started += b.Started
	a.Rejected += b.Rejected
	a.WaitSeconds += b.WaitSeconds
	return a
}

// Close refuses new tasks and ends the idle goroutines. Tasks that were admitted
// still run, and it does not wait for them, since a handler may never return.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, sh := range s.shared {
		sh.close()
	}
	for d := range s.pinned {
		d.close()
	}
}
