package router

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/keep"
	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// What one worker may register.
	maxServices = 256
	maxRoutees  = 8192

	// unlistTimeout bounds the wait for Redis when routees are deregistered.
	unlistTimeout = time.Second
)

var errNoRoutee = call.Errorf(call.CodeUnavailable, "the chosen routee has stopped; try again")

// RegistryOptions are the parts and settings that a Registry works with.
type RegistryOptions struct {
	Watcher      *membership.Watcher
	Receptionist *Receptionist
	Dispatchers  *dispatch.Set
	Telemetry    *telemetry.Telemetry
	Log          *slog.Logger
	Failures     *telemetry.Failures

	Suspects *suspect.Watch
	// Throttle may be nil where no service has limits.
	Throttle *throttle.Gate
	// Retry completes the handlers' own policies.
	Retry   call.Retrying
	Courier keep.Courier

	MailboxSize int
	// InputBytes bounds the inputs that all routees hold together. Zero is the default.
	InputBytes int64
	// CallTimeout is the least time that a handler gets before it counts as hung.
	CallTimeout time.Duration
	// StopTimeout is how long a stopping routee has to empty its mailbox.
	StopTimeout time.Duration
	// Linger is how long a routee that stops takes messages after this worker has seen
	// it unlisted, since other processes see that a little later.
	Linger time.Duration
}

// Registry holds a worker's routees. They belong to the process, and it
// registers them anew under each UID that the worker has.
type Registry struct {
	RegistryOptions
	id   string // tells this worker's routees from others of the same name
	load budget

	mu       sync.RWMutex
	offered  map[string]*offered // by service
	claims   map[string]*claims  // by a consumer's service
	routees  int
	pools    map[*Pool]struct{}
	created  int64 // pools
	closed   bool
	uid      string
	address  string
	modified chan struct{} // closed and replaced when offered or uid changes
}

type offered struct {
	service record.Service
	routees map[string]*Routee // by name
	// listed is the names to publish, in order: those of the routees that are not stopping.
	listed []string
	held   holding
}

// NewRegistry returns an empty Registry.
func NewRegistry(o RegistryOptions) *Registry {
	return &Registry{
		RegistryOptions: o, id: record.NewID(), load: budget{maxMessages: maxMessages, maxBytes: cmp.Or(o.InputBytes, defaultInputBytes)},
		offered: map[string]*offered{}, claims: map[string]*claims{}, pools: map[*Pool]struct{}{}, modified: make(chan struct{}),
	}
}

// Serve takes an ask or a tell for one of the routees, or a claim on a consumer's shards. It does not block.
func (g *Registry) Serve(env *call.Envelope, reply func(call.Reply)) {
	var r *Routee
	g.mu.RLock()
	o := g.offered[env.Prefix]
	if o != nil {
		r = o.routees[env.ID]
	}
	if r != nil && env.AnyRoutee {
		r = o.spare(r, env)
	}
	laid := g.claims[env.Prefix]
	g.mu.RUnlock()
	switch {
	case r != nil:
		r.serve(env, &o.held, reply)
	case laid != nil && env.ID == "":
		reply(laid.lay(env))
	default:
		reply(call.Reply{Err: errNoRoutee})
	}
}

// add registers all of a pool's routees, or none.
func (g *Registry) add(p *Pool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := p.service.Service
	o := g.offered[s.Name]
	switch {
	case g.closed:
		return errStopped
	case o == nil && len(g.offered) >= maxServices:
		return fmt.Errorf("this worker offers %d services, which is the limit", maxServices)
	case g.routees+len(p.routees) > maxRoutees:
		return fmt.Errorf("this worker has %d routees, and %d more would pass the limit of %d", g.routees, len(p.routees), maxRoutees)
	case o == nil:
		o = &offered{service: s, routees: map[string]*Routee{}}
	}
	for _, r := range p.routees {
		if o.routees[r.name] != nil {
			return fmt.Errorf("this worker has a routee named %q already; choose another name", r.name)
		}
	}
	listed := slices.Clone(o.listed)
	for _, r := range p.routees {
		o.routees[r.name], listed = r, append(listed, r.name)
	}
	slices.Sort(listed)
	o.listed, g.offered[s.Name], g.pools[p] = listed, o, struct{}{}
	if g.routees += len(p.routees); !p.single {
		g.created++
	}
	g.touch()
	return nil
}

func (g *Registry) touch() {
	close(g.modified)
	g.modified = make(chan struct{})
}

// unlist takes routees of one service out of its listing, and waits until the
// cluster has heard.
func (g *Registry) unlist(ctx context.Context, service string, routees []*Routee) {
	g.mu.Lock()
	if o := g.offered[service]; o != nil {
		going := map[string]bool{}
		for _, r := range routees {
			going[r.name], r.unlisted = o.routees[r.name] == r, true
		}
		o.listed = slices.DeleteFunc(slices.Clone(o.listed), func(name string) bool { return going[name] })
		g.touch()
	}
	uid := g.uid
	g.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, unlistTimeout)
	defer cancel()
	if uid != "" && g.await(ctx, func(v *membership.View) bool { return !v.Members[uid].Is(record.Up) || g.published(v, service) }) {
		pause.For(ctx, g.Linger)
	}
}

// forget frees a stopped routee's name.
func (g *Registry) forget(r *Routee) {
	g.mu.Lock()
	defer g.mu.Unlock()
	service := r.pool.service.Name
	if o := g.offered[service]; o != nil && o.routees[r.name] == r {
		delete(o.routees, r.name)
		if g.routees--; len(o.routees) == 0 {
			delete(g.offered, service)
		}
	}
}

// await waits for a condition on the view and the registry, which it reads under
// the lock. It gives up if the registry closes before there is any view.
func (g *Registry) await(ctx context.Context, ok func(*membership.View) bool) bool {
	for {
		outdated, v := g.Watcher.Ready(), g.Watcher.View()
		g.mu.RLock()
		modified, closed, holds := g.modified, g.closed, v != nil && ok(v)
		g.mu.RUnlock()
		if holds || v == nil && closed {
			return holds
		}
		if v != nil {
			outdated = v.Outdated
		}
		select {
		case <-outdated:
		case <-modified:
		case <-ctx.Done():
			return false
		}
	}
}

// published reports whether v has exactly the listed routees of a service. The caller holds the lock.
func (g *Registry) published(v *membership.View, service string) bool {
	o, have := g.offered[service], v.Offers[record.OfferKey(g.uid, service)]
	if o == nil || len(o.listed) == 0 || have == nil {
		return have == nil && (o == nil || len(o.listed) == 0)
	}
	return slices.Equal(o.listed, have.Routees) && sameService(o.service, have.Service)
}

// unpublished lists the services in which v differs. The caller holds the lock.
func (g *Registry) unpublished(v *membership.View) []string {
	services := slices.Collect(maps.Keys(g.offered))
	for _, o := range v.Offers {
		if o.Member == g.uid && g.offered[o.Service.Name] == nil {
			services = append(services, o.Service.Name)
		}
	}
	return slices.DeleteFunc(services, func(service string) bool { return g.published(v, service) })
}

// AwaitPublished waits until the view has every routee under uid, or ctx ends.
func (g *Registry) AwaitPublished(ctx context.Context, uid string) {
	g.await(ctx, func(v *membership.View) bool { return g.uid == uid && len(g.unpublished(v)) == 0 })
}

// Publish keeps a member's offers in the view equal to the registry, until ctx
// ends. It goes by levels, so it also repairs what Redis loses.
func (g *Registry) Publish(ctx context.Context, uid, address string) {
	g.mu.Lock()
	g.uid, g.address = uid, address
	g.touch()
	g.mu.Unlock()
	for g.await(ctx, func(v *membership.View) bool { return v.Members[uid].Live() && len(g.unpublished(v)) > 0 }) {
		err := g.Watcher.Update(ctx, func(v *membership.View, c *record.ViewChange) error {
			g.mu.RLock()
			defer g.mu.RUnlock()
			if !v.Members[uid].Live() {
				return nil
			}
			for _, service := range g.unpublished(v) {
				if o := g.offered[service]; o != nil && len(o.listed) > 0 {
					c.Offer(v.View, v.Members[uid], o.service, o.listed)
				} else {
					c.Withdraw(v.Offers[record.OfferKey(uid, service)])
				}
			}
			return nil
		})
		if err != nil { // ctx has ended
			return
		}
	}
}

// Close refuses new pools and closes those that there are.
func (g *Registry) Close(ctx context.Context) {
	g.mu.Lock()
	g.closed = true
	g.touch()
	pools := slices.Collect(maps.Keys(g.pools))
	g.mu.Unlock()
	var closing sync.WaitGroup
	for _, p := range pools {
		closing.Go(func() { p.Close(ctx) })
	}
	closing.Wait()
	if g.Throttle != nil {
		g.Throttle.Flush(ctx)
	}
}
