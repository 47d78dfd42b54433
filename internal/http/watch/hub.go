// Package watch turns entities' events into server-sent events for a gateway's
// viewers.
//
// A viewer is only a cursor. It takes the events after that cursor from its
// entity's ring, which one follower fills for all viewers, or, while the ring
// lacks the cursor, from the entity's owner. Both give the same events, so a
// viewer can change between them at any time without a gap or a repeat, and a
// slow one holds up no other. Whichever gave them, it writes them only while its
// caller has a permit, which is the entity's recent consent.
package watch

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// Each followed entity keeps one call in flight, and must leave
	// other calls room under the process's limit on calls.
	maxEntities = 20_000
	// At most this many viewers call one entity at once, so that they cannot fill its mailbox.
	maxAsking = 16

	firstPause = 100 * time.Millisecond
	lastPause  = 2 * time.Second
)

// Caller takes a request to its entity, and returns soon after ctx ends.
type Caller interface {
	Call(ctx context.Context, req *call.Request) call.Reply
}

// Hub holds the streams of one gateway.
type Hub struct {
	caller     Caller
	authorizes func(typ string) bool
	maxStreams int
	ringBytes  atomic.Int64 // of all rings

	mu      sync.Mutex
	streams int
	topics  map[address]*topic
}

type address struct {
	typ, id   string
	singleton bool
}

// NewHub returns a hub that refuses more than maxStreams viewers at once.
// authorizes reports whether a type may refuse a caller, and must not block.
func NewHub(caller Caller, authorizes func(typ string) bool, maxStreams int) *Hub {
	return &Hub{caller: caller, authorizes: authorizes, maxStreams: maxStreams, topics: map[address]*topic{}}
}

func (h *Hub) join(a address) (*topic, *call.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.streams >= h.maxStreams {
		return nil, call.Errorf(call.CodeBusy,
			"this gateway has its limit of %d event streams open; use another gateway, or raise SHARDKEEL_MAX_STREAMS", h.maxStreams)
	}
	t := h.topics[a]
	if t == nil {
		if len(h.topics) >= maxEntities {
			return nil, call.Errorf(call.CodeBusy, "this gateway follows its limit of %d entities; use another gateway", maxEntities)
		}
		t = newTopic(h, a)
		h.topics[a] = t
	}
	h.streams++
	t.viewers++
	return t, nil
}

func (h *Hub) leave(t *topic) {
	h.mu.Lock()
	h.streams--
	t.viewers--
	last := t.viewers == 0
	if last {
		delete(h.topics, t.address)
	}
	h.mu.Unlock()
	if last {
		t.close()
	}
}

// watch makes one call. The request is a copy, since the Caller may keep and change it.
func (h *Hub) watch(ctx context.Context, req call.Request) (call.Feed, *call.Error) {
	var feed call.Feed
	reply := h.caller.Call(ctx, &req)
	if reply.Err != nil {
		return feed, reply.Err
	}
	if err := json.Unmarshal(reply.Body, &feed); err != nil {
		return feed, call.Errorf(call.CodeHandlerFailed, "the entity's worker sent events that this gateway cannot read; run both at one version")
	}
	return feed, nil
}

// retryable reports whether asking again may succeed.
func retryable(err *call.Error) bool {
	return err.Status == http.StatusTooManyRequests || err.Status == http.StatusServiceUnavailable || err.Status == http.StatusGatewayTimeout
}

// newBackoff doubles from firstPause to lastPause, less up to half at random,
// because one worker's death fails thousands of calls at the same moment.
func newBackoff() pause.Backoff {
	b := pause.Doubling(firstPause*3/4, lastPause*3/4)
	b.RandomizationFactor = 1.0 / 3
	return b
}
