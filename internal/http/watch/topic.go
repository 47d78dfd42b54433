package watch

import (
	"context"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	pollTimeout = 30 * time.Second

	// Past any of these a ring drops its oldest events. It keeps those of the
	// latest answer, or every viewer would have to ask for them.
	maxRingEvents   = 1024
	maxRingBytes    = 1 << 20
	maxAllRingBytes = 64 << 20
	// Past this it drops those too, down to leastRingBytes. A ring that has kept them beyond
	// maxAllRingBytes gives them back after crowdedPoll of quiet, so that the room goes round.
	mostAllRingBytes = 96 << 20
	leastRingBytes   = 1 << 10
	crowdedPoll      = 2 * time.Second
)

// A topic is an entity that has viewers.
type topic struct {
	address
	hub     *Hub
	share   call.Share    // of hub.entities
	viewers int           // guarded by hub.mu
	asking  chan struct{} // has an element for each viewer's own call

	life  context.Context // ends when the last viewer leaves
	end   context.CancelFunc
	loops sync.WaitGroup // the follower, and the renewals of permits

	mu      sync.Mutex
	ring    *ring         // nil unless a follower runs
	changed chan struct{} // is closed and replaced when a follower starts, has an answer or ends
	began   time.Time     // when the latest follower made its first call
	permits map[holder]*permit
}

func newTopic(h *Hub, a address) *topic {
	t := &topic{address: a, hub: h, asking: make(chan struct{}, maxAsking), changed: make(chan struct{}), permits: map[holder]*permit{}}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

func (t *topic) close() {
	t.end()
	t.loops.Wait()
}

// after is ring.after under the lock. The channel closes when the result may have changed.
func (t *topic) after(cursor string) (frames [][]byte, next string, ok bool, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ring == nil {
		return nil, cursor, false, t.changed
	}
	frames, next, ok = t.ring.after(cursor)
	return frames, next, ok, t.changed
}

// followFrom starts a follower, unless one runs, at a cursor that the owner has just given.
func (t *topic) followFrom(cursor string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ring != nil {
		return
	}
	// Followers that end at once must not replace each other in a tight loop.
	wait := max(time.Until(t.began.Add(firstPause)), 0)
	t.ring, t.began = newRing(cursor), time.Now().Add(wait)
	t.wake() // a viewer that has just been told of nothing new may be behind this ring
	t.loops.Go(func() {
		defer t.dropRing()
		if pause.For(t.life, wait) {
			t.follow(cursor)
		}
	})
}

// follow fills the ring for as long as the history is unbroken. It calls in the
// gateway's name, so that no viewer depends on another's rights. For the same
// reason it passes on neither a view nor a refusal: it ends, and each viewer
// asks for its own.
func (t *topic) follow(cursor string) {
	backoff := newBackoff()
	// All the viewers depend on the follower, so it does not wait behind some of them.
	hold := budget.Hold{Pool: t.hub.Answers, Urgent: true}
	defer hold.Release()
	for timeout := pollTimeout; t.life.Err() == nil; {
		began := time.Now()
		req := t.poll(cursor, began.Add(timeout))
		feed, err := readFeed(hold.Fetch(t.life, req, feedCopies, func() call.Reply { return t.hub.caller.Call(t.life, req) }))
		switch {
		case err != nil && err.Passing():
			pause.For(t.life, backoff.NextBackOff())
		case err != nil || feed.Fresh:
			return
		default:
			cursor = t.publish(feed.Events)
			hold.Release()
			backoff.Reset()
			timeout = pollTimeout
			if len(feed.Events) > 0 && t.hub.ringBytes.Load() > maxAllRingBytes {
				timeout = crowdedPoll
			}
			if len(feed.Events) == 0 {
				pause.For(t.life, firstPause-time.Since(began))
			}
		}
	}
}

// poll returns the follower's next request. A follower waits at the bottom of the call's stack, which stays
// within 8 KiB only if the request is built in a frame of its own. Otherwise each followed entity takes twice that.
//
//go:noinline
func (t *topic) poll(cursor string, deadline time.Time) *call.Request {
	return &call.Request{Type: t.typ, ID: t.id, Singleton: t.singleton, Kind: call.Watch, Method: call.EventsMethod, Cursor: cursor, Wait: true, Deadline: deadline}
}

// publish adds events to the ring and returns the cursor after them. With none
// the entity is quiet, and the ring gives its memory back.
func (t *topic) publish(events []call.Event) string {
	frames := make([][]byte, len(events))
	for i, e := range events {
		frames[i] = frame(e)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake() // with no events too: a deletion may concern only the viewers outside the ring
	r, before := t.ring, t.ring.bytes
	if len(events) == 0 {
		t.ring = newRing(r.head())
		t.hub.ringBytes.Add(-int64(before))
		return r.head()
	}
	for i, e := range events {
		r.push(e.ID, frames[i])
	}
	others := int(t.hub.ringBytes.Load()) - before
	room := min(maxRingBytes, maxAllRingBytes-others)
	for len(r.frames) > len(events) && (len(r.frames) > maxRingEvents || r.bytes > room) {
		r.dropOldest()
	}
	for r.bytes > max(mostAllRingBytes-others, leastRingBytes) {
		r.dropOldest()
	}
	t.hub.ringBytes.Add(int64(r.bytes - before))
	return r.head()
}

func (t *topic) dropRing() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hub.ringBytes.Add(-int64(t.ring.bytes))
	t.ring = nil
	t.wake()
}

func (t *topic) wake() {
	close(t.changed)
	t.changed = make(chan struct{})
}
