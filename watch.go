package shardkeel

import (
	"context"
	"encoding/json"
	"iter"
	"reflect"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// watchPoll is how long one call waits at the owner for an event.
	watchPoll       = 30 * time.Second
	firstWatchPause = 50 * time.Millisecond
	lastWatchPause  = 2 * time.Second
)

var (
	errWatchInHandler = call.Errorf(call.CodeInvalidRequest, "a handler cannot watch, since it would take no other message meanwhile; watch in a background function, or use a consumer")
	errWatchEnded     = call.Errorf(call.CodeUnavailable, "the watch's context has ended")
	errUnreadableFeed = call.Errorf(call.CodeHandlerFailed, "the entity's worker sent events that this program cannot read; run both at one version")
)

// An Update is a view or an event from a watch. [ViewMethod.Of] and [EventType.Of] give its typed data.
type Update struct {
	// Cursor resumes a watch after this update. It is also the id of the server-sent event.
	Cursor string
	// Name is the event's name. It is "view" for the view that a watch starts with, and
	// "reset" for one that stands for events which can no longer be given.
	Name string
	// Data is the JSON. A view has none if nothing is stored or the type has no view.
	Data json.RawMessage

	owner *typeDecl
	value any // points to Data as decoded, where the owner declares its type
}

func (u Update) isView() bool { return u.Name == call.ViewEvent || u.Name == call.ResetEvent }

func valueOf[T any](u Update, matches bool) (value T, _ bool) {
	if decoded, ok := u.value.(*T); ok && matches {
		value = *decoded
	}
	return value, matches
}

// Of returns the data of an update, and whether the update is this event.
func (e *EventType[T]) Of(u Update) (T, bool) {
	return valueOf[T](u, u.owner == e.decl.owner && u.Name == e.decl.name)
}

// Of returns the view in an update, and whether the update is a "view" or a "reset" of this type.
// The view replaces all that the watcher knew. It is zero if nothing is stored.
func (m *ViewMethod[ID, S, Out]) Of(u Update) (Out, bool) {
	return valueOf[Out](u, u.owner == m.decl.owner && u.isView())
}

// Of is [ViewMethod.Of] for a singleton.
func (m *SingletonViewMethod[S, Out]) Of(u Update) (Out, bool) {
	return valueOf[Out](u, u.owner == m.decl.owner && u.isView())
}

// StatusOf returns a run's status, and whether the update has one: it is a "view", a "reset"
// or a "status" of this workflow. The status is zero if the id has no run.
func (x *WorkflowType[In, Out]) StatusOf(u Update) (RunStatus, bool) {
	return valueOf[RunStatus](u, u.owner == x.decl.typ && (u.isView() || u.Name == flow.StatusEvent))
}

// Watch yields an entity's view and then each of its events, in order and with no gap or repeat,
// through any failover. Given the Cursor of an earlier update as after, it goes on from there.
//
// It goes on until the loop is left, or else yields an [*Error] last: when ctx ends, c closes or the
// entity refuses. It also refuses the context of a handler, which must not wait for events.
func (e *Type[ID, S]) Watch(ctx context.Context, c *Cluster, id ID, after string) iter.Seq2[Update, error] {
	return c.watch(ctx, e.decl, string(id), after)
}

// Watch is [Type.Watch] for a singleton.
func (s *SingletonType[S]) Watch(ctx context.Context, c *Cluster, after string) iter.Seq2[Update, error] {
	return c.watch(ctx, s.decl, "", after)
}

// Watch is [Type.Watch] for a run, and outlasts it. The view is the run's status, and each change of
// that is the event "status": see [WorkflowType.StatusOf].
func (x *WorkflowType[In, Out]) Watch(ctx context.Context, c *Cluster, id, after string) iter.Seq2[Update, error] {
	return c.watch(ctx, x.decl.typ, id, after)
}

func (c *Cluster) watch(ctx context.Context, of *typeDecl, id, after string) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		w := watcher{cluster: c, of: of, id: id, cursor: after, viewName: call.ResetEvent}
		if after == "" {
			w.viewName = call.ViewEvent
		} else if len(after) > call.MaxCursorBytes {
			w.cursor = ""
		}
		if err := w.run(ctx, yield); err != nil {
			yield(Update{}, err)
		}
	}
}

// A watcher is only a cursor, so any owner of the entity can continue it.
type watcher struct {
	cluster    *Cluster
	of         *typeDecl
	id, cursor string
	viewName   string // of the next view
}

// run returns nil if the loop was left.
func (w *watcher) run(ctx context.Context, yield func(Update, error) bool) error {
	if call.OriginOf(ctx) != nil {
		return callError(errWatchInHandler, nil)
	}
	if w.of.shape.IsLocal() {
		return callError(call.Errorf(call.CodeMethodNotAllowed, "type %q is local, and so has no events", w.of.name), nil)
	}
	if w.cluster.await(ctx, w.cluster.started) != nil {
		return watchEnded(ctx)
	}
	// The calls are cancelled and never timed out, so that the watch's end does not count as a failure.
	// They are not part of the caller's trace, which would grow for as long as the watch lasts.
	life, cancel := context.WithCancel(trace.ContextWithSpanContext(context.WithoutCancel(ctx), trace.SpanContext{}))
	defer cancel()
	stopping := w.cluster.client.Stopping()
	defer context.AfterFunc(ctx, cancel)()
	defer context.AfterFunc(stopping, cancel)()
	for {
		events, refusal := w.next(life)
		if refusal != nil {
			return callError(refusal, nil)
		}
		for _, e := range events {
			if ctx.Err() != nil || stopping.Err() != nil {
				break
			}
			update, err := w.of.update(e)
			if err != nil {
				return err
			}
			if !yield(update, nil) {
				return nil
			}
		}
		if ctx.Err() != nil || stopping.Err() != nil {
			return watchEnded(ctx)
		}
	}
}

func watchEnded(ctx context.Context) error {
	if ctx.Err() != nil {
		return callError(errWatchEnded, ctx.Err())
	}
	return callError(errEnded, nil)
}

// next asks until the owner has something after the cursor, and moves the cursor past that. It gives nothing if ctx ends.
func (w *watcher) next(ctx context.Context) ([]call.Event, *call.Error) {
	backoff := pause.Doubling(firstWatchPause, lastWatchPause)
	backoff.RandomizationFactor = 1.0 / 3 // one worker's death fails many watches at the same moment
	for asked := 0; ctx.Err() == nil; asked++ {
		began := time.Now()
		reply := w.cluster.reply(ctx, &call.Request{
			Type: w.of.name, ID: w.id, Singleton: w.of.shape == record.Singleton, Kind: call.Watch, Method: call.EventsMethod,
			Cursor: w.cursor, Wait: true, Deadline: began.Add(watchPoll),
		})
		var feed call.Feed
		switch {
		case reply.Err != nil && reply.Err.Passing() && !reply.Err.Rejected:
			pause.For(ctx, backoff.NextBackOff())
		case reply.Err != nil:
			return nil, reply.Err
		case json.Unmarshal(reply.Body, &feed) != nil:
			return nil, errUnreadableFeed
		case feed.Fresh:
			view := call.Event{ID: feed.Cursor, Name: w.viewName, Data: feed.View}
			w.cursor, w.viewName = view.ID, call.ResetEvent
			return []call.Event{view}, nil
		case len(feed.Events) > 0:
			w.cursor = feed.Events[len(feed.Events)-1].ID
			return feed.Events, nil
		case asked > 0: // An empty answer can mean a delete, so the first is followed up at once.
			backoff.Reset()
			pause.For(ctx, firstWatchPause-time.Since(began))
		}
	}
	return nil, nil
}

func (d *typeDecl) update(e call.Event) (Update, error) {
	u := Update{Cursor: e.ID, Name: e.Name, Data: e.Data, owner: d}
	if typ, c := d.dataOf(u); c != nil && len(u.Data) > 0 {
		u.value = reflect.New(typ).Interface()
		if err := c.Decode(u.Data, u.value); err != nil {
			return Update{}, invalidResult(call.Watch, err)
		}
	}
	return u, nil
}

// dataOf returns what d declares the data of an update to be, or nil.
func (d *typeDecl) dataOf(u Update) (reflect.Type, *codec.Codec) {
	if _, isRun := flow.Name(d.name); isRun && (u.isView() || u.Name == flow.StatusEvent) {
		return reflect.TypeFor[RunStatus](), codecOf[RunStatus]()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.events {
		if e.name == u.Name {
			return e.dataType, e.data
		}
	}
	for _, m := range d.methods {
		if m.kind == call.View && u.isView() {
			return m.outType, m.out
		}
	}
	return nil, nil
}
