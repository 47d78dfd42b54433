package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxPoolSize    = 1024
	maxPrefixBytes = 128
)

// PoolSpec describes a pool.
type PoolSpec struct {
	Service *Service
	Size    int
	// Prefix is followed by "-" and the index in each routee's name.
	Prefix string
	// Single makes one routee whose name is Prefix itself. It has no router, and
	// is not counted as a pool.
	Single      bool
	Dispatch    dispatch.Spec
	MailboxSize int // zero for the worker's setting
	Route       Route
	// Factory makes a routee's state. One that is an io.Closer is closed after the routee's last message.
	Factory func(index int) (any, error)
}

// Pool is routees of one service on this worker, with a router over the cluster's.
type Pool struct {
	g           *Registry
	service     *Service
	prefix      string
	single      bool
	mailboxSize int
	dispatcher  string
	factory     func(index int) (any, error)
	routees     []*Routee
	group       *Group
	release     func()

	closing sync.Once
	closed  chan struct{}

	running, queued, started, rejected, waited atomic.Int64
}

// NewPool makes a pool's routees and registers them, all or none. The cluster
// hears of them soon after: see Await.
func (g *Registry) NewPool(spec PoolSpec) (*Pool, error) {
	p, err := g.newPool(spec)
	if errors.Is(err, dispatch.ErrClosed) {
		err = errStopped
	}
	return p, err
}

func (g *Registry) newPool(spec PoolSpec) (_ *Pool, err error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	p := &Pool{
		g: g, service: spec.Service, prefix: spec.Prefix, single: spec.Single, factory: spec.Factory,
		mailboxSize: cmp.Or(spec.MailboxSize, g.MailboxSize), closed: make(chan struct{}),
	}
	owner := "pool " + spec.Service.Name + "/" + spec.Prefix
	if p.release, err = g.Dispatchers.Reserve(owner, spec.Size); err != nil {
		return nil, err
	}
	made := false
	defer func() {
		if !made {
			p.stop(context.Background())
		}
	}()
	if !spec.Single {
		var refusal *call.Error
		if p.group, refusal = g.Receptionist.NewGroup(spec.Service.Name, spec.Route); refusal != nil {
			return nil, refusal
		}
	}
	for i := range spec.Size {
		d, release, err := g.Dispatchers.Acquire(spec.Dispatch, owner)
		if err != nil {
			return nil, err
		}
		r := newRoutee(p, spec.name(i), d, release)
		p.routees, p.dispatcher = append(p.routees, r), d.Name()
		r.index = i
		state, err := r.makeState()
		if err != nil {
			return nil, fmt.Errorf("make routee %d: %w", i, err)
		}
		r.state = state
	}
	if err := g.add(p); err != nil {
		return nil, err
	}
	made = true
	return p, nil
}

func (spec PoolSpec) check() error {
	switch {
	case spec.Size < 1 || spec.Size > maxPoolSize:
		return fmt.Errorf("the size is %d; a pool has 1 to %d routees", spec.Size, maxPoolSize)
	case len(spec.Prefix) > maxPrefixBytes:
		return fmt.Errorf("the name has %d bytes; use at most %d", len(spec.Prefix), maxPrefixBytes)
	case call.CheckID(spec.Prefix) != nil || strings.Contains(spec.Prefix, "/"):
		return fmt.Errorf("%q cannot name a routee; use UTF-8 with no slash or control character", spec.Prefix)
	case spec.MailboxSize < 0:
		return errors.New("the mailbox size is negative")
	}
	return nil
}

func (spec PoolSpec) name(index int) string {
	if spec.Single {
		return spec.Prefix
	}
	return spec.Prefix + "-" + strconv.Itoa(index)
}

// Await waits until the pool's routees are in the listing. If ctx ends first, or
// the worker stops, it rolls the pool back.
func (p *Pool) Await(ctx context.Context) error {
	g, closed := p.g, false
	listed := g.await(ctx, func(v *membership.View) bool {
		closed = g.closed
		return closed || v.Members[g.uid].Is(record.Up) && g.published(v, p.service.Name)
	})
	if listed && !closed {
		return nil
	}
	p.Close(context.WithoutCancel(ctx))
	if closed || ctx.Err() == nil {
		return errStopped
	}
	return fmt.Errorf("wait for the cluster to list the routees: %w", ctx.Err())
}

// Closed is closed once the pool is.
func (p *Pool) Closed() <-chan struct{} { return p.closed }

// Group returns the pool's router.
func (p *Pool) Group() *Group { return p.group }

// Routees returns the pool's routees that have not been stopped.
func (p *Pool) Routees() []*Routee {
	return slices.DeleteFunc(slices.Clone(p.routees), func(r *Routee) bool { return r.stopping.Load() })
}

// Close deregisters the routees, stops them and closes the router. It is
// idempotent, and every caller waits for the end or for its own ctx.
func (p *Pool) Close(ctx context.Context) {
	first := false
	p.closing.Do(func() { first = true })
	if first {
		p.g.unlist(ctx, p.service.Name, p.routees)
		p.stop(ctx)
	}
	select {
	case <-p.closed:
	case <-ctx.Done():
	}
}

func (p *Pool) stop(ctx context.Context) {
	var stopping sync.WaitGroup
	for _, r := range p.routees {
		stopping.Go(func() { r.stop(ctx) })
	}
	stopping.Wait()
	if p.group != nil {
		p.group.Close()
	}
	p.release()
	p.g.mu.Lock()
	delete(p.g.pools, p)
	p.g.mu.Unlock()
	close(p.closed)
}

func (p *Pool) stats() admin.PoolStats {
	s := admin.PoolStats{Service: p.service.Name, Name: p.prefix, Dispatcher: p.dispatcher, Pressure: admin.Pressure{
		Health: admin.Healthy, Running: p.running.Load(), Queued: p.queued.Load(), Started: p.started.Load(),
		Rejected: p.rejected.Load(), WaitSeconds: time.Duration(p.waited.Load()).Seconds(),
	}}
	if s.Queued > 0 {
		s.Health = admin.Saturated
	}
	for _, r := range p.Routees() {
		if s.Routees++; r.full() {
			s.Health = admin.Overloaded
		}
	}
	if s.Routees == 0 {
		s.Health = admin.Overloaded
	}
	return s
}

// AddStats adds the pools and routees to a process's statistics.
func (g *Registry) AddStats(s *admin.Stats) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for p := range g.pools {
		if !p.single {
			s.Pools = append(s.Pools, p.stats())
		}
	}
	slices.SortFunc(s.Pools, func(a, b admin.PoolStats) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Name, b.Name))
	})
	s.Routers.Pools, s.Routers.PoolsCreated, s.Routers.Routees = int64(len(s.Pools)), g.created, int64(g.routees)
}

// statelessPool describes routees that take messages in turn, and all run at once on a dispatcher of their own.
func statelessPool(s *Service, prefix, dispatcher string, size, mailbox int) PoolSpec {
	return PoolSpec{
		Service: s, Size: size, Prefix: prefix, MailboxSize: mailbox, Route: Route{Strategy: call.RoundRobin},
		Dispatch: dispatch.Spec{Name: dispatcher, Concurrency: size, Queue: 2 * size},
		Factory:  func(int) (any, error) { return nil, nil },
	}
}
