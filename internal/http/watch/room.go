package watch

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

const (
	// Changes gather for gatherTime between two calls, and for gatherEach longer for each
	// member here, since every one of them is then sent the difference.
	gatherTime = 50 * time.Millisecond
	gatherEach = 100 * time.Microsecond
	// A call that has had no answer by then leaves time for another within the lease.
	attendTimeout = presence.Renewal + 2*time.Second
	// A new owner hears from the gateways one by one. For so long, those whom it has not listed yet are kept.
	doubtTime = 2 * time.Second

	// Beyond maxListBytes for all rooms, one that grows beyond smallListBytes turns its members away.
	maxListBytes   = 256 << 20
	smallListBytes = 16 << 10
	// Viewers that keep up share one difference. So many more are kept for those that are behind.
	maxSharedFrames = 4
	// leaseBytes of base 32 are 65 random bits.
	leaseBytes = 13
)

var (
	errRoomFull  = call.Errorf(call.CodeBusy, "the entity has as many present as it can take, or as many of this caller; try again later")
	errListsFull = call.Errorf(call.CodeBusy, "this gateway has its limit of presence; use another gateway")
)

// A room is an entity at which some of this gateway's viewers are present. One goroutine
// keeps the lease on them, and a copy of the owner's list, until it has announced that the last has left.
type room struct {
	address
	hub   *Hub
	share call.Share // of hub.entities
	lease string

	mu    sync.Mutex
	seats map[string]*seat // by key
	// seated counts all that have had a seat, and ownBytes is the size of those that have one.
	seated, ownBytes int
	// unsent has the keys that have changed since the call numbered base, each with the number of the first call that carries its change.
	unsent       map[string]uint64
	number, base uint64
	interrupt    context.CancelFunc // ends a call that only stands and waits, or is nil

	list   presence.List
	cursor presence.Cursor
	// doubted are listed, but not by the present owner so far. Each goes at its time.
	doubted map[string]time.Time
	// frames has what has been laid out for the list as it is: differences by the version that they follow, and whole.
	frames map[uint64][]byte
	whole  []byte
	// The departures up to the version marked are forgotten at forgetAt.
	marked   uint64
	forgetAt time.Time
}

type seat struct {
	presence.Member
	rouse   func()
	refusal *call.Error
}

// seat makes m a member of an entity, or changes it if it has a key, and returns it with its key.
// rouse is called, and must not block, when the room may have news.
func (h *Hub) seat(a address, m presence.Member, rouse func()) (*room, presence.Member, *call.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.rooms[a]
	if r == nil {
		share, ok := h.entities.Take(1, func() call.Party { return call.Party{Caller: m.Caller} })
		if !ok {
			return nil, m, errEntities
		}
		r = &room{address: a, hub: h, share: share, lease: rand.Text()[:leaseBytes], seats: map[string]*seat{}, unsent: map[string]uint64{}}
		h.rooms[a] = r
		go r.run()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	growth := m.Size()
	if was := r.seats[m.Key]; was != nil && was.refusal != nil {
		return nil, m, was.refusal
	} else if was != nil {
		growth -= was.Size()
	} else {
		r.seated++
		m.Key = r.lease + "-" + strconv.Itoa(r.seated)
	}
	if r.ownBytes+growth > presence.MaxBytes {
		return nil, m, errRoomFull
	}
	r.ownBytes += growth
	r.seats[m.Key] = &seat{Member: m, rouse: rouse}
	r.changed(m.Key)
	return r, m, nil
}

func (r *room) unseat(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ownBytes -= r.seats[key].Size()
	delete(r.seats, key)
	r.changed(key)
}

// changed notes a key for the next call. The caller holds the lock.
func (r *room) changed(key string) {
	r.unsent[key] = r.number + 1
	if len(r.unsent) > len(r.seats)+presence.MaxBytes/presence.Overhead {
		// Members have come and gone while the owner is away. Saying who is left is shorter.
		clear(r.unsent)
		r.base, r.unsent[key] = 0, r.number+1
		r.number++ // so that the answer to a call under way does not count
	}
	if r.interrupt != nil {
		r.interrupt()
	}
}

// Vacate waits, until ctx ends, for the owners to hear that the viewers which were closed have left.
func (h *Hub) Vacate(ctx context.Context) {
	occupied := func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return len(h.rooms) > 0
	}
	for occupied() {
		if !pause.For(ctx, gatherTime) {
			return
		}
	}
}
