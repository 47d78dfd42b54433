package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// A proxy commonly closes a connection that has been silent for 30 s or more.
	keepAliveInterval = 15 * time.Second
	// A viewer holds this much at a time, and one event more, however slowly it reads.
	maxBatchBytes = 512 << 10
	// It writes this much at a time, or one event, so that a slow reader cannot stretch a permit.
	maxWriteBytes = 64 << 10
)

var errCut = errors.New("the gateway needed the memory that this slow reader held")

// Viewer is one stream. It belongs to one goroutine, but any may call Become and Say.
type Viewer struct {
	// Cut may be set before Stream. It interrupts a write, from another goroutine.
	Cut func()

	topic  *topic
	place  call.Share
	hold   budget.Hold // on pending
	permit *permit
	// req is the viewer's own call. Its Cursor is the one after pending.
	req     call.Request
	pending [][]byte
	// begun is how many of the permit's calls had begun before pending came.
	begun uint64
	// exact says that the cursor is an event's id, or was the ring's head, and so is
	// safe to look up in the ring. Any other is ambiguous: an absent entity has the same
	// one before its first event and after its deletion, which the ring may not have seen.
	exact bool

	// wake tells Stream of what other goroutines have left in next and says, and of a change in its room.
	wake chan struct{}
	next atomic.Pointer[Bearer]
	attendee
}

// Bearer is who a viewer's calls are made for.
type Bearer struct {
	Caller, Claims string
	ShowsView      bool
}

// Open makes the viewer's first call, which is req: a Watch whose Cursor is the
// last id that the client saw, if any. Its Deadline bounds that call alone.
// Without showsView the stream is as that of a type that has no view.
// Unless Open fails, Close must follow.
func (h *Hub) Open(ctx context.Context, req call.Request, showsView bool) (*Viewer, *call.Error) {
	t, place, err := h.join(address{req.Type, req.ID, req.Singleton}, req.Caller)
	if err != nil {
		return nil, err
	}
	v := &Viewer{Cut: func() {}, topic: t, place: place, permit: t.permitFor(holderOf(req)), req: req, wake: make(chan struct{}, 1)}
	v.req.NoView = !showsView
	v.hold.Pool, v.hold.Caller = h.Answers, req.Caller
	opened := false
	defer func() {
		if !opened {
			v.Close()
		}
	}()
	name := call.ResetEvent
	if req.Cursor == "" {
		name = call.ViewEvent
	} else if len(req.Cursor) > call.MaxCursorBytes || !utf8.ValidString(req.Cursor) {
		v.req.Cursor = ""
	}
	ctx, cancel := context.WithDeadline(ctx, req.Deadline)
	defer cancel()
	if err := v.ask(ctx, name); err != nil {
		return nil, err
	}
	// A stream can last for days, and its trace must not grow all that time. Its later calls may serve other viewers too.
	v.req.Deadline, v.req.Trace, v.req.Baggage = time.Time{}, trace.SpanContext{}, ""
	opened = true
	return v, nil
}

// Close gives up the viewer's place. The last of an entity waits for its follower to end.
func (v *Viewer) Close() {
	v.hold.Release()
	v.depart()
	v.topic.returnPermit(holderOf(v.req))
	v.topic.hub.leave(v.topic, v.place)
}

// Become has the viewer go on, with no gap, for one whose token has been renewed. The entity judges that one anew.
func (v *Viewer) Become(b Bearer) {
	v.next.Store(&b)
	v.rouse()
}

func (v *Viewer) rouse() {
	select {
	case v.wake <- struct{}{}:
	default:
	}
}

// adopt takes on what Become has left, and reports whether the permit is now another.
func (v *Viewer) adopt() bool {
	if v.next.Load() == nil {
		return false
	}
	b, was := v.next.Swap(nil), holderOf(v.req)
	v.req.Caller, v.req.Claims, v.req.NoView = b.Caller, b.Claims, !b.ShowsView
	if holderOf(v.req) == was {
		return false
	}
	v.permit = v.topic.permitFor(holderOf(v.req))
	v.topic.returnPermit(was)
	v.begun = v.permit.begun.Load()
	return true
}

// Moved notes that the reader has taken n bytes, and fails if it has lost its place.
func (v *Viewer) Moved(n int) error {
	if !v.hold.Moved(n) {
		return errCut
	}
	return nil
}

// holdPending counts the pending frames until they are written. One frame from the ring is counted once for all viewers.
func (v *Viewer) holdPending(fromRing bool) {
	size := 0
	for _, f := range v.pending {
		size += len(f)
	}
	switch {
	case size <= budget.Free:
		v.hold.Release()
	case fromRing:
		v.hold.TransferShared(v.pending[0], v.Cut)
	default:
		v.hold.Transfer(size, v.Cut)
	}
}

// Stream hands frames to write, which must not change them, until ctx ends,
// write fails or the entity refuses the viewer. It returns why it ended.
func (v *Viewer) Stream(ctx context.Context, write func(frames [][]byte) error) error {
	quiet := time.NewTimer(keepAliveInterval)
	defer quiet.Stop()
	v.topic.followFrom(v.req.Cursor)
	v.holdPending(false)

	backoff := newBackoff()
	for ctx.Err() == nil {
		if err := v.deliver(ctx, write, quiet); err != nil {
			return err
		}
		if err := v.attend(ctx, write, quiet); err != nil {
			return err
		}
		var retry <-chan time.Time
		frames, next, shared, changed := v.topic.after(v.req.Cursor)
		if shared && (v.exact || len(frames) == 0) {
			v.pending, v.req.Cursor, v.exact, v.begun = frames, next, true, v.permit.begun.Load()
			v.holdPending(true)
		} else {
			switch err := v.ask(ctx, call.ResetEvent); {
			case err == nil:
				v.holdPending(false)
				// If nothing came, the viewer is ahead of the ring, which is about to change.
				v.topic.followFrom(v.req.Cursor)
				backoff.Reset()
			case err.Passing() || v.adopt():
				changed, retry = nil, time.After(backoff.NextBackOff())
			default:
				return err
			}
		}
		if len(v.pending) > 0 {
			continue
		}
		if err := v.idle(ctx, write, quiet, changed, retry); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// idle returns when there may be events. Presence goes on meanwhile, and is no cause to ask the owner for any.
func (v *Viewer) idle(ctx context.Context, write func(frames [][]byte) error, quiet *time.Timer, changed <-chan struct{}, retry <-chan time.Time) error {
	for {
		select {
		case <-v.wake:
			if err := v.attend(ctx, write, quiet); err != nil {
				return err
			}
			continue
		case <-quiet.C:
			return keepOpen(write, quiet)
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
		return nil
	}
}

// awaitPermit returns once the caller has a permit for what is pending. Meanwhile it keeps the connection open.
func (v *Viewer) awaitPermit(ctx context.Context, write func(frames [][]byte) error, quiet *time.Timer) error {
	for ctx.Err() == nil {
		if !v.hold.Moved(0) {
			return errCut
		}
		v.adopt()
		r := v.permit.await(&v.req, v.begun)
		if r == nil {
			return nil
		}
		select {
		case <-r.done:
			if r.refusal != nil && !v.adopt() {
				return r.refusal
			}
		case <-quiet.C:
			if err := keepOpen(write, quiet); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// deliver writes all that is pending, each part under a permit.
func (v *Viewer) deliver(ctx context.Context, write func(frames [][]byte) error, quiet *time.Timer) error {
	for len(v.pending) > 0 {
		if err := v.awaitPermit(ctx, write, quiet); err != nil {
			return err
		}
		n := 1
		for size := len(v.pending[0]); n < len(v.pending) && size+len(v.pending[n]) <= maxWriteBytes; n++ {
			size += len(v.pending[n])
		}
		frames := v.pending[:n]
		if _, isRun := flow.Name(v.req.Type); isRun && v.req.NoView {
			frames = withoutOutcome(frames)
		}
		if err := write(frames); err != nil {
			return err
		}
		v.pending = v.pending[n:]
		quiet.Reset(keepAliveInterval)
	}
	v.pending = nil
	if !v.hold.Release() {
		return errCut
	}
	return ctx.Err()
}

func keepOpen(write func(frames [][]byte) error, quiet *time.Timer) error {
	quiet.Reset(keepAliveInterval)
	return write(keepAlive)
}

// ask fills pending from the entity's owner. A view that comes is sent under viewName.
func (v *Viewer) ask(ctx context.Context, viewName string) *call.Error {
	v.begun = v.permit.begun.Load()
	feed, err := readFeed(v.permit.watch(ctx, v.req, &v.hold))
	if err != nil {
		return err
	}
	if v.req.NoView { // whatever the owner has sent
		feed.View = nil
	}
	if feed.Fresh {
		feed.Events = []call.Event{{ID: feed.Cursor, Name: viewName, Data: feed.View}}
	}
	size := 0
	for _, e := range feed.Events {
		f := frame(e)
		v.pending, v.req.Cursor, v.exact = append(v.pending, f), e.ID, !feed.Fresh
		size += len(f)
		if size >= maxBatchBytes {
			break
		}
	}
	return nil
}
