// Command probe is a worker with the built-in types and one that puts its input
// wherever a handler can: in an event, a rejection and an error.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
)

type (
	parrotID string
	memory   struct {
		Last json.RawMessage `json:"last,omitempty"`
	}
	words struct {
		Text string `json:"text"`
	}
)

func main() {
	app := sk.NewApp()

	parrot := sk.Entity[parrotID, memory]("parrot")
	said := sk.Event[json.RawMessage](parrot, "said")
	sk.Command[json.RawMessage, json.RawMessage](parrot, "say", sk.Public).Handle(app,
		func(t *sk.Turn, m *memory, in json.RawMessage) (json.RawMessage, error) {
			m.Last = in
			said.Emit(t, in)
			return in, nil
		})
	sk.Command[words, words](parrot, "reject", sk.Public).Handle(app, func(_ *sk.Turn, _ *memory, in words) (words, error) {
		return in, sk.Reject(http.StatusConflict, in.Text, in.Text)
	})
	sk.Command[words, words](parrot, "scold", sk.Public).Handle(app, func(_ *sk.Turn, _ *memory, in words) (words, error) {
		return in, sk.Reject(http.StatusConflict, "scolded", in.Text)
	})
	sk.Command[words, words](parrot, "fail", sk.Public).Handle(app, func(_ *sk.Turn, _ *memory, in words) (words, error) {
		return in, errors.New(in.Text)
	})
	sk.Command[int, string](parrot, "ramble", sk.Public).Handle(app, func(_ *sk.Turn, m *memory, size int) (string, error) {
		m.Last = json.RawMessage(`"rambled"`)
		return strings.Repeat("x", size), nil
	})

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	builtin.Register(app)
	err := app.Run(ctx)
	stop()
	if err != nil {
		slog.Error("the probe failed", "error", err)
		os.Exit(1)
	}
}
