package client

import (
	"bufio"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/client/internal/retry"
)

// maxSilence is three of a gateway's keep-alives. A connection that is silent for so long is dead.
const maxSilence = 45 * time.Second

// Watch follows an entity's events after the one whose ID is given, or from its view
// if that is empty. Once the stream has opened, it is opened again whenever it ends,
// breaks or goes silent, so that events come in order with no gap or repeat.
//
// An error is the last thing that it yields: that of the first opening, a later refusal
// that would only come again, which from a gateway is a *[Problem], or that of ctx.
func Watch(ctx context.Context, c ClientInterface, entityType, id, after string, editors ...RequestEditorFn) iter.Seq2[Event, error] {
	return watch(ctx, after, func(ctx context.Context, last *string) (*http.Response, error) {
		return c.StreamEvents(ctx, entityType, id, &StreamEventsParams{LastEventID: last}, editors...)
	})
}

// WatchSingleton is [Watch] for a singleton.
func WatchSingleton(ctx context.Context, c ClientInterface, name, after string, editors ...RequestEditorFn) iter.Seq2[Event, error] {
	return watch(ctx, after, func(ctx context.Context, last *string) (*http.Response, error) {
		return c.StreamSingletonEvents(ctx, name, &StreamSingletonEventsParams{LastEventID: last}, editors...)
	})
}

// WatchRun is [Watch] for a workflow's run.
func WatchRun(ctx context.Context, c ClientInterface, workflow, id, after string, editors ...RequestEditorFn) iter.Seq2[Event, error] {
	return watch(ctx, after, func(ctx context.Context, last *string) (*http.Response, error) {
		return c.StreamRunEvents(ctx, workflow, id, &StreamRunEventsParams{LastEventID: last}, editors...)
	})
}

type watcher struct {
	open  func(ctx context.Context, last *string) (*http.Response, error)
	yield func(Event, error) bool

	last   *string
	opened bool
	pauses int           // since a stream was last open
	least  time.Duration // of the next pause
}

func watch(ctx context.Context, after string, open func(context.Context, *string) (*http.Response, error)) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		w := watcher{open: open, yield: yield}
		if after != "" {
			w.last = &after
		}
		for ; w.follow(ctx); w.pauses++ {
			if !retry.Pause(ctx, w.pauses, w.least, time.Time{}) {
				yield(Event{}, ctx.Err())
				return
			}
		}
	}
}

// follow yields the events of one connection, and reports whether to open another.
func (w *watcher) follow(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(maxSilence, cancel)
	resp, err := w.open(ctx, w.last)
	silence.Stop()
	w.least = retry.After(resp)
	streams := err == nil && resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	if streams {
		w.opened, w.pauses = true, 0
		resp.Body = timedBody{resp.Body, silence}
	}
	for event, err := range Events(resp, err) {
		if err == nil {
			w.last = &event.ID
		} else if w.opened && !errors.Is(err, bufio.ErrTooLong) && (resp == nil || streams || passing(resp.StatusCode, err)) {
			return true
		}
		if !w.yield(event, err) || err != nil {
			return false
		}
	}
	return true
}

func passing(status int, refusal error) bool {
	if p, ok := errors.AsType[*Problem](refusal); ok {
		return retry.Passing(status, p.Code)
	}
	return retry.Passing(status, "")
}

// timedBody runs a timer during each read, so the time that the loop's body takes is no silence.
type timedBody struct {
	io.ReadCloser
	silence *time.Timer
}

func (b timedBody) Read(p []byte) (int, error) {
	b.silence.Reset(maxSilence)
	defer b.silence.Stop()
	return b.ReadCloser.Read(p)
}
