// Command probe is a worker whose entities tell what has happened to them, and
// misbehave on request. These variables make it stand for another release:
//
//	PROBE_RESET=1   it has the method "reset"
//	PROBE_NOTES=1   its state is at version 2, which adds a note
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type state struct {
	Value       int    `json:"value"`
	Starts      int    `json:"starts"`
	Stops       int    `json:"stops"`
	StartedBy   string `json:"started_by"`
	StoppedBy   string `json:"stopped_by"`
	ValueAtStop int    `json:"value_at_stop"`
	// StopMillis is how long the next stop hook takes.
	StopMillis int    `json:"stop_millis"`
	Padding    string `json:"padding"`
}

func (s *state) base() *state { return s }

type notedState struct {
	Base state  `json:"base"`
	Note string `json:"note"`
}

func (s *notedState) base() *state { return &s.Base }

func addNote(_ int, stored []byte) (notedState, error) {
	s := notedState{Note: "migrated"}
	err := json.Unmarshal(stored, &s.Base)
	return s, err
}

type addInput struct {
	// Millis is how long the handler takes, whatever its deadline.
	Millis     int `json:"millis,omitempty"`
	StopMillis int `json:"stop_millis,omitempty"`
	Padding    int `json:"padding,omitempty"`
}

type relayInput struct {
	To  string   `json:"to"`
	Add addInput `json:"add"`
}

var (
	name = os.Getenv("SHARDKEEL_NODE_NAME")
	log  = slog.New(slog.NewJSONHandler(os.Stderr, nil))
)

func main() {
	app := sk.NewApp()
	if os.Getenv("PROBE_NOTES") != "" {
		host(app, sk.Entity[string, notedState]("probe", sk.Domain("probes"), sk.Deletable(), sk.StateVersion(2, addNote)))
	} else {
		host(app, sk.Entity[string, state]("probe", sk.Domain("probes"), sk.Deletable()))
	}
	host(app, sk.Entity[string, state]("vault", sk.Domain("probes"), sk.Role("secure")))

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := app.Run(ctx)
	stop()
	if err != nil {
		log.Error("the probe failed", "error", err)
		os.Exit(1)
	}
}

func host[S any, P interface {
	*S
	base() *state
}](app *sk.App, typ *sk.Type[string, S]) {
	typ.OnStart(app, func(_ *sk.Turn, stored *S) error {
		s := P(stored).base()
		s.Starts, s.StartedBy, s.StopMillis = s.Starts+1, name, 0
		return nil
	})
	typ.OnStop(app, func(_ *sk.Turn, stored *S) error {
		s := P(stored).base()
		s.Stops, s.StoppedBy, s.ValueAtStop = s.Stops+1, name, s.Value
		stall("stop hook", s.StopMillis)
		return nil
	})
	sk.View[S](typ).Handle(app, func(_ *sk.Turn, s *S) (S, error) { return *s, nil })

	add := sk.Command[addInput, state](typ, "add", sk.Public)
	add.Handle(app, func(_ *sk.Turn, stored *S, in addInput) (state, error) {
		s := P(stored).base()
		s.Value, s.StopMillis, s.Padding = s.Value+1, in.StopMillis, strings.Repeat("x", in.Padding)
		stall("handler", in.Millis)
		return *s, nil
	})
	// The worker makes this call with no deadline of its own, and gives its code.
	sk.Command[relayInput, string](typ, "relay", sk.Public).Handle(app, func(_ *sk.Turn, _ *S, in relayInput) (string, error) {
		_, err := add.Call(context.Background(), app.Cluster(), in.To, in.Add)
		if failure, ok := errors.AsType[*sk.Error](err); ok {
			return failure.Code, nil
		}
		return "ok", err
	})
	if os.Getenv("PROBE_RESET") != "" {
		sk.Command[sk.None, sk.None](typ, "reset", sk.Public).Handle(app, func(_ *sk.Turn, stored *S, _ sk.None) (sk.None, error) {
			P(stored).base().Value = 0
			return sk.None{}, nil
		})
	}
}

func stall(what string, millis int) {
	if millis > 0 {
		log.Info("stalling", "in", what)
		time.Sleep(time.Duration(millis) * time.Millisecond)
		log.Info("stalled", "in", what)
	}
}
