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
	failure atomic.Pointer[failure]

	// Run's goroutine owns the slots. Others send it work, or leave it in the inbox.
	events chan func()
	tasks  sync.WaitGroup
	inbox
	ownership
}

// inbox is what Run has yet to hear from those who must not block.
type inbox struct {
	wake chan struct{}

	mu      sync.Mutex
	arrived []heldCall
	lost    []*slot
	// held counts the calls that have arrived and have not been passed on or refused.
	held    burden
	stopped bool
}

// region is one type's shards on this member.
type region struct {
	typ        *entity.Type
	slots      []slot
	generation uint64
	upkeep     record.Upkeep
	// opened is signalled by each acquisition.
	opened chan struct{}
	held   burden // guarded by the inbox's lock

	// space is what the slots' assignments were taken from, or nil where the view
	// lacks it, as it does after Redis has lost its data.
	space *record.Space
	// lock is a singleton's, as it was then.
	lock record.Lock
}

// NewHost returns the Host of a member's sharded types and singletons.
func NewHost(uid string, types []*entity.Type, terms membership.Terms, o HostOptions) *Host {
	h := &Host{
		HostOptions: o, uid: uid, regions: map[string]*region{}, events: make(chan func()),
		inbox:     inbox{wake: make(chan struct{}, 1)},
		ownership: ownership{lanes: map[string]*claims{}, holding: map[*slot]struct{}{}},
	}
	for _, t := range types {
		if t.Shape.IsLocal() {
			continue
		}
		r := &region{typ: t, slots: make([]slot, terms.Shards[t.Prefix]), generation: terms.Generations[t.Prefix], upkeep: t.Upkeep(), opened: make(chan struct{}, 1)}
		for i := range r.slots {
			r.slots[i].region, r.slots[i].shard = r, i
		}
		h.regions[t.Prefix] = r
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
	s := &r.slots[record.ShardOf(env.ID, len(r.slots))]
	if t := s.open.Load(); t != nil && env.Epoch <= t.epoch {
		s.served.Add(1)
		t.entities.Serve(env, reply)
	} else if !h.hold(s, env, reply) {
		reply(call.Reply{Err: errNotOwner})
	}
}

// Run follows the assignments until ctx ends, and then drops every shard. Each round
// looks only at the slots that something has happened to.
func (h *Host) Run(ctx context.Context) {
	defer h.stop()
	// The timer is the backstop for pauses that end and for held calls that expire.
	const backstop = 20 * time.Millisecond
	var again <-chan time.Time
	for rerouted := h.Store.Rerouted(); ; {
		h.follow(h.Watcher.View())
		h.readInbox()
		h.act(ctx)
		if again == nil && len(h.holding)+len(h.paused.slots) > 0 {
			again = time.After(backstop)
		}
		select {
		case <-ctx.Done():
			return
		case <-h.view.Outdated:
		case <-h.wake:
		case <-rerouted:
			rerouted = h.Store.Rerouted()
			h.followMasters()
		case <-again:
			again = nil
			h.endPauses()
			h.expireHeld()
		case event := <-h.events:
			// A slot must not be opened, or a call refused, by a view that is known to be old.
			h.follow(h.Watcher.View())
			event()
		}
	}
}

func (h *Host) readInbox() {
	h.mu.Lock()
	arrived, lost := h.arrived, h.lost
	h.arrived, h.lost = nil, nil
	h.mu.Unlock()
	for _, s := range lost {
		h.review(s)
	}
	h.sortCalls(arrived)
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

// eachSlot is for what concerns every shard, which a change of assignments does not.
func (h *Host) eachSlot(do func(*slot)) {
	for _, r := range h.regions {
		for i := range r.slots {
			do(&r.slots[i])
		}
	}
}

func (h *Host) stop() {
	h.eachSlot(h.close)
	h.mu.Lock()
	held := h.arrived
	h.arrived, h.stopped = nil, true
	h.mu.Unlock()
	for s := range h.holding {
		held = append(held, s.calls...)
	}
	for _, c := range held {
		c.reply(call.Reply{Err: errNotOwner})
	}
	h.tasks.Wait()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
