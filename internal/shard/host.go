package shard

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A worker holds at most maxHeld calls for shards that it is about to
	// serve, each for at most maxHold. It refuses the rest, and their callers
	// hold them.
	maxHeld = 1 << 14
	maxHold = time.Second
)

var (
	errNotOwner  = call.Resendf("the entity's shard is changing owner; try again")
	errNoReplica = call.Resendf(`no Redis replica confirms writes; try again when one is in step. "shardkeel doctor" says why one is needed, and "shardkeel forget-replicas" is for those that are gone for good`)
)

// Store is what a Host needs of the storage.
type Store interface {
	storage.Shards
	storage.Locks
}

// HostOptions are the parts that a Host works with.
type HostOptions struct {
	Store     Store
	Watcher   *membership.Watcher
	Committer *commit.Committer
	Runtime   *entity.Runtime
	Log       *slog.Logger
}

// Host serves the shards that are assigned to one member.
type Host struct {
	HostOptions
	uid     string
	regions map[string]*region // by prefix

	// Run's goroutine owns the slots. Others send it work, or just wake it.
	events chan func()
	wake   chan struct{}
	tasks  sync.WaitGroup
	ownership

	mu      sync.Mutex
	held    []heldCall
	stopped bool
	holding chan struct{} // signalled when a call is held
}

// region is one type's shards on this member.
type region struct {
	typ        *entity.Type
	slots      []slot
	generation uint64
	// yields says that this member should hand its singleton over.
	yields bool
	// opened is signalled by each acquisition.
	opened chan struct{}
}

type heldCall struct {
	region *region
	shard  int
	env    *call.Envelope
	reply  func(call.Reply)
	until  time.Time
}

// NewHost returns the Host of a member's sharded types and singletons.
func NewHost(uid string, types []*entity.Type, terms membership.Terms, o HostOptions) *Host {
	h := &Host{
		HostOptions: o, uid: uid, regions: map[string]*region{}, ownership: ownership{acquiring: map[string]bool{}},
		events: make(chan func()), wake: make(chan struct{}, 1), holding: make(chan struct{}, 1),
	}
	for _, t := range types {
		if !t.Shape.IsLocal() {
			h.regions[t.Prefix] = &region{typ: t, slots: make([]slot, terms.Shards[t.Prefix]), generation: terms.Generations[t.Prefix], opened: make(chan struct{}, 1)}
		}
	}
	return h
}

// Serve takes a call for one of the member's entities. It does not block.
func (h *Host) Serve(env *call.Envelope, reply func(call.Reply)) {
	r := h.regions[env.Prefix]
	if r == nil {
		reply(call.Reply{Err: errNotOwner})
		return
	}
	// The shard is worked out here, so that no caller can give an id two homes.
	shard := record.ShardOf(env.ID, len(r.slots))
	if t := r.slots[shard].open.Load(); t != nil && env.Epoch <= t.epoch {
		t.entities.Serve(env, reply)
		return
	}

	h.mu.Lock()
	holds := !h.stopped && len(h.held) < maxHeld
	if holds {
		h.held = append(h.held, heldCall{r, shard, env, reply, time.Now().Add(min(maxHold, time.Until(env.Deadline)))})
	}
	h.mu.Unlock()
	if holds {
		signal(h.holding)
	} else {
		reply(call.Reply{Err: errNotOwner})
	}
}

// Run follows the assignments until ctx ends, and then drops every shard.
func (h *Host) Run(ctx context.Context) {
	defer h.stop()
	// The timer is the backstop for pauses that end and for held calls that expire.
	const backstop = 20 * time.Millisecond
	var again <-chan time.Time
	v, rerouted := h.Watcher.View(), h.Store.Rerouted()
	for reconcile := true; ; {
		if reconcile {
			v = h.Watcher.View()
			h.reconcile(ctx, v)
		}
		if holding := h.sortHeld(v); again == nil && (holding || h.paused) {
			again = time.After(backstop)
		}
		reconcile = true
		select {
		case <-ctx.Done():
			return
		case <-v.Outdated:
		case <-h.wake:
		case <-rerouted:
			rerouted = h.Store.Rerouted()
			h.followMasters()
		case <-again:
			again = nil
		case event := <-h.events:
			event()
		case <-h.holding:
			reconcile = false
		}
	}
}

// spawn runs work that may block, and then what it returns on Run's goroutine.
func (h *Host) spawn(ctx context.Context, work func() (then func())) {
	h.tasks.Go(func() {
		select {
		case h.events <- work():
		case <-ctx.Done():
		}
	})
}

// sortHeld passes on or refuses the held calls that need wait no longer, and
// reports whether any are left.
func (h *Host) sortHeld(v *membership.View) bool {
	h.mu.Lock()
	held := h.held
	h.held = nil
	h.mu.Unlock()

	var kept []heldCall
	now := time.Now()
	for _, c := range held {
		s, assigned := &c.region.slots[c.shard], c.region.assignment(v, c.shard)
		behind := assigned.Epoch < c.env.Epoch
		coming := assigned.Owner == h.uid && !assigned.Moving && !h.leaving
		// A shard that is draining decides for itself on a call that a handler waits for.
		if t := s.tenure; t != nil && c.env.Epoch <= t.epoch && (s.open.Load() != nil || len(c.env.Chain) > 0) {
			t.entities.Serve(c.env, c.reply)
		} else if (behind || coming) && now.Before(c.until) {
			kept = append(kept, c)
		} else if coming && s.unconfirmed {
			c.reply(call.Reply{Err: errNoReplica})
		} else {
			c.reply(call.Reply{Err: errNotOwner})
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = append(kept, h.held...)
	return len(h.held) > 0
}

// assignment is the zero one where the view lacks the region's space, as it
// does after Redis has lost its data.
func (r *region) assignment(v *membership.View, shard int) record.Assignment {
	if space := v.Spaces[r.typ.Prefix]; space != nil && len(space.Shards) == len(r.slots) && space.Shape == r.typ.Shape {
		a := v.Assignment(space, shard)
		a.Moving = a.Moving || r.yields
		return a
	}
	return record.Assignment{}
}

func (h *Host) stop() {
	for _, r := range h.regions {
		for i := range r.slots {
			r.slots[i].close()
		}
	}
	h.mu.Lock()
	held := h.held
	h.held, h.stopped = nil, true
	h.mu.Unlock()
	for _, c := range held {
		c.reply(call.Reply{Err: errNotOwner})
	}
	h.tasks.Wait()
}

// slot is one shard's place in a region.
type slot struct {
	// open is the tenure while it takes calls. Only this is read outside Run.
	open atomic.Pointer[tenure]

	tenure    *tenure // open, or being handed off
	acquiring bool
	// unconfirmed says that the last acquisition failed for want of a Redis replica.
	unconfirmed bool
	// notBefore spaces acquisitions that fail, or that are lost again at once.
	notBefore time.Time
	// outranked is the record's epoch, where that refused the assignment's.
	outranked uint64
}

// tenure is one acquisition of a shard.
type tenure struct {
	epoch    uint64
	lane     string // where its fence was last checked
	journal  *commit.Journal
	entities *entity.Shard
	lost     atomic.Bool // the fence has refused it
}

func (s *slot) close() {
	s.open.Store(nil)
	if s.tenure != nil {
		s.tenure.entities.Close()
		s.tenure = nil
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
