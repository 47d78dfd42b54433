// Package watch turns entities' events into server-sent events for a gateway's
// viewers.
//
// A viewer is only a cursor. It takes the events after that cursor from its
// entity's ring, which one follower fills for all viewers, or, while the ring
// lacks the cursor, from the entity's owner. Both give the same events, so a
// viewer can change between them at any time without a gap or a repeat, and a
// slow one holds up no other. Whichever gave them, it writes them only while its
// caller has a permit, which is the entity's recent consent. A viewer that has joined its entity's
// room also gets who is present there, as frames with no id.
package watch

import (
	"context"
	"encoding/json"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// Each followed entity keeps one call in flight, and must leave
	// other calls room under the process's limit on calls.
	maxEntities = 20_000
	// At most this many viewers call one entity at once, so that they cannot fill its mailbox.
	maxAsking = 16

	// feedCopies is how many copies of an answer there are while it is decoded and laid out as frames.
	feedCopies = 3

	firstPause = 100 * time.Millisecond
	lastPause  = 2 * time.Second
)

var errEntities = call.Errorf(call.CodeBusy, "this gateway follows its limit of %d entities; use another gateway", maxEntities)

// Caller takes a request to its entity, and returns soon after ctx ends.
type Caller interface {
	Call(ctx context.Context, req *call.Request) call.Reply
}

// Hub holds the streams of one gateway.
type Hub struct {
	// Answers bounds what is fetched for viewers, and what they have yet to write.
	// It may be replaced before the first stream, and bounds nothing until then.
	Answers *budget.Pool

	caller     Caller
	authorizes func(typ string) bool
	// A stream counts in places, and the one that opens a topic or a room in entities too, while that lasts.
	// Both are shared among callers alone, since one entity may well have every viewer.
	places, entities call.Shares
	ringBytes        atomic.Int64 // of all rings
	listBytes        atomic.Int64 // of all rooms

	mu     sync.Mutex
	topics map[address]*topic
	rooms  map[address]*room
}

type address struct {
	typ, id   string
	singleton bool
}

// NewHub returns a hub that refuses more than maxStreams viewers at once.
// authorizes reports whether a type may refuse a caller, and must not block.
func NewHub(caller Caller, authorizes func(typ string) bool, maxStreams int) *Hub {
	return &Hub{
		Answers: budget.NewPool(math.MaxInt64 / 8), caller: caller, authorizes: authorizes, topics: map[address]*topic{}, rooms: map[address]*room{},
		places: call.Shares{Limit: int64(maxStreams)}, entities: call.Shares{Limit: maxEntities},
	}
}

func (h *Hub) join(a address, caller string) (*topic, call.Share, *call.Error) {
	party := func() call.Party { return call.Party{Caller: caller} }
	h.mu.Lock()
	defer h.mu.Unlock()
	place, ok := h.places.Take(1, party)
	if !ok {
		return nil, place, call.Errorf(call.CodeBusy,
			"this gateway has its limit of %d event streams and watches open; use another gateway, or raise SHARDKEEL_MAX_STREAMS", h.places.Limit)
	}
	t := h.topics[a]
	if t == nil {
		share, ok := h.entities.Take(1, party)
		if !ok {
			h.places.Return(place)
			return nil, share, errEntities
		}
		t = newTopic(h, a)
		t.share, h.topics[a] = share, t
	}
	t.viewers++
	return t, place, nil
}

func (h *Hub) leave(t *topic, place call.Share) {
	h.mu.Lock()
	h.places.Return(place)
	t.viewers--
	last := t.viewers == 0
	if last {
		delete(h.topics, t.address)
		h.entities.Return(t.share)
	}
	h.mu.Unlock()
	if last {
		t.close()
	}
}

// readFeed reads the reply to a Watch.
func readFeed(reply call.Reply) (call.Feed, *call.Error) {
	var feed call.Feed
	if reply.Err != nil {
		return feed, reply.Err
	}
	if err := json.Unmarshal(reply.Body, &feed); err != nil {
		return feed, call.Errorf(call.CodeHandlerFailed, "the entity's worker sent events that this gateway cannot read; run both at one version")
	}
	return feed, nil
}

// newBackoff doubles from firstPause to lastPause, less up to half at random,
// because one worker's death fails thousands of calls at the same moment.
func newBackoff() pause.Backoff {
	b := pause.Doubling(firstPause*3/4, lastPause*3/4)
	b.RandomizationFactor = 1.0 / 3
	return b
}
