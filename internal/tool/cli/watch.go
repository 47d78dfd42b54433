package cli

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	reopenWait = 500 * time.Millisecond
	// maxSilence is three of a gateway's keep-alives.
	maxSilence = 45 * time.Second
)

type watcher struct {
	last        string
	count, seen uint
	opened      bool
}

func watchCommand() *cobra.Command {
	var w watcher
	cmd := command("watch {TYPE ID | SINGLETON | workflow.NAME ID}", "Follow events, until Ctrl-C", entityOrSingleton, w.run)
	cmd.Flags().StringVar(&w.last, "after", "", "go on after the event with this id")
	cmd.Flags().UintVar(&w.count, "count", 0, "stop after this many events")
	cmd.ValidArgsFunction = complete(typeNames)
	return cmd
}

func (w *watcher) run(ctx context.Context, c *conn, args []string) error {
	for {
		done, err := w.follow(ctx, c, args)
		if done || ctx.Err() != nil {
			return nil
		}
		// A wrong address shows at once; a gateway that was there may come back.
		if err != nil && (!w.opened || ExitCode(err) == exitRefused) {
			return err
		}
		if !pause.For(ctx, reopenWait+rand.N(reopenWait)) {
			return nil
		}
	}
}

// follow prints the events of one connection.
func (w *watcher) follow(ctx context.Context, c *conn, args []string) (done bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var resp *http.Response
	params := client.StreamEventsParams{LastEventID: optional(w.last)}
	if len(args) == 1 {
		resp, err = c.stream.StreamSingletonEvents(ctx, args[0], (*client.StreamSingletonEventsParams)(&params))
	} else if workflow, is := flow.Name(args[0]); is {
		resp, err = c.stream.StreamRunEvents(ctx, workflow, args[1], (*client.StreamRunEventsParams)(&params))
	} else {
		resp, err = c.stream.StreamEvents(ctx, args[0], args[1], &params)
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = resp.Body.Close() }()
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		return false, lost(errors.New("the answer is not an event stream"), false, "Check SHARDKEEL_URL.")
	}
	w.opened = true
	resp.Body = idleTimeoutBody{resp.Body, cancel}
	for e, err := range client.Events(resp, nil) {
		if err != nil {
			break
		}
		c.show(map[string]any{"id": e.ID, "event": e.Name, "data": e.Data}, []any{e.ID, e.Name, string(e.Data)})
		w.last = e.ID
		w.seen++
		if w.seen == w.count || c.writeErr != nil {
			return true, nil
		}
	}
	if errors.Is(context.Cause(ctx), errSilent) || ctx.Err() == nil {
		c.note("The stream ended; resuming after " + w.last + " when the gateway answers.")
	}
	return false, nil
}

var errSilent = errors.New("the gateway went silent")

// idleTimeoutBody ends a stream whose connection died without closing.
type idleTimeoutBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (g idleTimeoutBody) Read(p []byte) (int, error) {
	defer time.AfterFunc(maxSilence, func() { g.cancel(errSilent) }).Stop()
	return g.ReadCloser.Read(p)
}
