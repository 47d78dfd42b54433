package httpapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/http/watch"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errDraining = call.Errorf(call.CodeUnavailable, "this gateway is draining; open the stream on another")

func streamEvents(hub *watch.Hub) handler {
	return func(x *exchange) *call.Error {
		if err := x.prepareWatch(); err != nil {
			return err
		}
		if x.opts.Serving.Err() != nil {
			return errDraining
		}
		// A server's shutdown waits for its handlers, and this one would never end.
		ctx, cancel := context.WithCancel(x.r.Context())
		defer cancel()
		defer context.AfterFunc(x.opts.Serving, cancel)()

		// The stream ends when its caller's JWT or ticket expires.
		if expires := x.caller.Expires; !expires.IsZero() {
			defer time.AfterFunc(time.Until(expires), cancel).Stop()
		}
		// It also ends when a change of the keys takes away what it was opened with.
		caller, marked, stream := x.caller, x.marked, x.eventStream()
		defer x.opts.Keyring.Follow(func(keys config.Keys) {
			if !stillOpens(keys, caller, marked, stream) {
				cancel()
			}
		})()

		viewer, err := hub.Open(ctx, x.req, stream.ShowsView(caller.Grants) || !x.opts.authenticates())
		if err != nil {
			return err
		}
		defer viewer.Close()
		viewer.Cut = x.cutAnswer

		x.writeStreamHeader()
		if x.r.Method != http.MethodHead {
			cause := x.stream(ctx, viewer)
			x.opts.Log.LogAttrs(x.span.Into(ctx), slog.LevelDebug, "event stream ended", slog.Any("cause", cause))
		}
		return nil
	}
}

// stillOpens reports whether who would get the same stream, or more, with these keys in force.
func stillOpens(keys config.Keys, who auth.Identity, marked bool, s auth.Stream) bool {
	if who.Issued {
		// Otherwise the subject would go on under the name of a new key.
		return marked || !keys.HasName(who.Bare())
	}
	if who.Name == "" {
		return true // the gateway asks for no credentials
	}
	return slices.ContainsFunc(keys, func(key config.Key) bool {
		return key.Digest == who.Credential && key.Name == who.Name &&
			s.OpensTo(key.Grants) && (s.ShowsView(key.Grants) || !s.ShowsView(who.Grants))
	})
}

func (x *exchange) prepareWatch() *call.Error {
	if err := x.prepare(call.Watch, call.EventsMethod); err != nil {
		return err
	}
	if x.req.IfMatch != nil || x.req.IfNoneMatch != nil {
		return call.Errorf(call.CodeInvalidRequest, "an event stream takes no If-Match or If-None-Match; resume one with Last-Event-ID")
	}
	values, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil || hasInput(x.r.URL.RawQuery) {
		return call.Errorf(call.CodeInvalidRequest,
			"an event stream takes no parameter but _id, _last_event_id and _ticket, percent-encoded; remove the rest of the query string")
	}
	// The header wins: a browser reconnects to the same URL with a later id there.
	x.req.Cursor = cmp.Or(x.r.Header.Get("Last-Event-Id"), values.Get("_last_event_id"))
	x.req.Deadline = time.Now().Add(x.opts.CallTimeout)
	return nil
}

// stream writes the viewer's frames, and returns why it stopped. A frame that
// it cuts short does no harm, since a reader discards one without its blank line.
func (x *exchange) stream(ctx context.Context, viewer *watch.Viewer) error {
	out := http.NewResponseController(x.w)
	// allowTime gives the reader StreamWriteTimeout to make room for the next piece, in place of the server's
	// deadline for the whole response. It could undo a cut, so the place is checked afterwards.
	allowTime := func(moved int) error {
		_ = out.SetWriteDeadline(time.Now().Add(x.opts.StreamWriteTimeout)) // the next write reports a closed connection
		return viewer.Moved(moved)
	}
	eventSource := x.fromEventSource()
	write := func(frames [][]byte) error {
		if err := allowTime(0); err != nil {
			return err
		}
		if eventSource {
			frames = watch.ForEventSource(frames)
		}
		written := 0
		for _, frame := range frames {
			for piece := range slices.Chunk(frame, pieceBytes) {
				if written+len(piece) > pieceBytes {
					if err := cmp.Or(ctx.Err(), allowTime(written)); err != nil {
						return err
					}
					written = 0
				}
				if _, err := x.w.Write(piece); err != nil {
					return err
				}
				written += len(piece)
			}
		}
		err := out.Flush()
		// In HTTP/2 a deadline ends the stream even while nothing is written.
		_ = out.SetWriteDeadline(time.Time{})
		return cmp.Or(err, viewer.Moved(written))
	}
	defer func() { _ = allowTime(0) }() // for the end of the body, which net/http writes

	// A resumed stream may have nothing to say, and its client waits for the headers.
	if err := write(nil); err != nil {
		return err
	}
	return viewer.Stream(ctx, write)
}
