package watch

import (
	"context"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A proxy commonly closes a connection that has been silent for 30 s or more.
	keepAliveInterval = 15 * time.Second
	// A viewer holds this much at a time, and one event more, however slowly it reads.
	maxBatchBytes = 512 << 10
	// It writes this much at a time, or one event, so that a slow reader cannot stretch a permit.
	maxWriteBytes = 64 << 10
	// No cursor comes near this length, so a longer one is not sent to the worker.
	maxCursorBytes = 256
)

// Viewer is one stream. It belongs to one goroutine.
type Viewer struct {
	topic  *topic
	permit *permit
	// req is the viewer's own call. Its Cursor is the one after pending.
	req     call.Request
	pending [][]byte
	// exact says that the cursor is an event's id, or was the ring's head, and so is
	// safe to look up in the ring. Any other is ambiguous: an absent entity has the same
	// one before its first event and after its deletion, which the ring may not have seen.
	exact bool
}

// Open makes the viewer's first call, which is req: a Watch whose Cursor is the
// last id that the client saw, if any. Its Deadline bounds that call alone.
// Unless Open fails, Close must follow.
func (h *Hub) Open(ctx context.Context, req call.Request) (*Viewer, *call.Error) {
	t, err := h.join(address{req.Type, req.ID, req.Singleton})
	if err != nil {
		return nil, err
	}
	v := &Viewer{topic: t, permit: t.permitFor(req.Caller), req: req}
	opened := false
	defer func() {
		if !opened {
			v.Close()
		}
	}()
	name := resetEvent
	if req.Cursor == "" {
		name = viewEvent
	} else if len(req.Cursor) > maxCursorBytes || !utf8.ValidString(req.Cursor) {
		v.req.Cursor = ""
	}
	ctx, cancel := context.WithDeadline(ctx, req.Deadline)
	defer cancel()
	if err := v.ask(ctx, name); err != nil {
		return nil, err
	}
	// A stream can last for days, and its trace must not grow all that time.
	v.req.Deadline, v.req.Trace = time.Time{}, trace.SpanContext{}
	opened = true
	return v, nil
}

// Close gives up the viewer's place. The last of an entity waits for its follower to end.
func (v *Viewer) Close() {
	v.topic.returnPermit(v.req.Caller)
	v.topic.hub.leave(v.topic)
}

// Stream hands frames to write, which must not change them, until ctx ends,
// write fails or the entity refuses the viewer. It returns why it ended.
func (v *Viewer) Stream(ctx context.Context, write func(frames [][]byte) error) error {
	quiet := time.NewTimer(keepAliveInterval)
	defer quiet.Stop()
	v.topic.followFrom(v.req.Cursor)

	backoff := newBackoff()
	for ctx.Err() == nil {
		if err := v.deliver(ctx, write, quiet); err != nil {
			return err
		}
		var retry <-chan time.Time
		frames, next, shared, changed := v.topic.after(v.req.Cursor)
		if shared && (v.exact || len(frames) == 0) {
			v.pending, v.req.Cursor, v.exact = frames, next, true
		} else {
			switch err := v.ask(ctx, resetEvent); {
			case err == nil:
				// If nothing came, the viewer is ahead of the ring, which is about to change.
				v.topic.followFrom(v.req.Cursor)
				backoff.Reset()
			case retryable(err):
				changed, retry = nil, time.After(backoff.NextBackOff())
			default:
				return err
			}
		}
		if len(v.pending) > 0 {
			continue
		}
		select {
		case <-changed:
		case <-retry:
		case <-quiet.C:
			if err := keepOpen(write, quiet); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// deliver writes all that is pending. While the caller has no permit it holds
// the frames back, and keeps the connection open.
func (v *Viewer) deliver(ctx context.Context, write func(frames [][]byte) error, quiet *time.Timer) error {
	for len(v.pending) > 0 && ctx.Err() == nil {
		if r := v.permit.await(v.req); r != nil {
			select {
			case <-r.done:
				if r.refusal != nil {
					return r.refusal
				}
			case <-quiet.C:
				if err := keepOpen(write, quiet); err != nil {
					return err
				}
			case <-ctx.Done():
			}
			continue
		}
		n := 1
		for size := len(v.pending[0]); n < len(v.pending) && size+len(v.pending[n]) <= maxWriteBytes; n++ {
			size += len(v.pending[n])
		}
		if err := write(v.pending[:n]); err != nil {
			return err
		}
		v.pending = v.pending[n:]
		quiet.Reset(keepAliveInterval)
	}
	v.pending = nil
	return ctx.Err()
}

func keepOpen(write func(frames [][]byte) error, quiet *time.Timer) error {
	quiet.Reset(keepAliveInterval)
	return write(keepAlive)
}

// ask fills pending from the entity's owner. A view that comes is sent under viewName.
func (v *Viewer) ask(ctx context.Context, viewName string) *call.Error {
	feed, err := v.permit.watch(ctx, v.req)
	if err != nil {
		return err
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
