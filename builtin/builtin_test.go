package builtin_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/redistest"
)

func start(t *testing.T, builtins ...string) *sk.Cluster {
	t.Helper()
	app := sk.NewApp(sk.Config{
		RedisURL: redistest.Start(t).URL, Shards: 4, Builtins: builtins,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	if err := builtin.Register(app); err != nil {
		t.Fatal(err)
	}
	done := make(chan error, 1)
	go func() { done <- app.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := app.WaitUp(ctx); err != nil {
		t.Fatal(err)
	}
	return app.Cluster()
}

func code(err error) string {
	if e, ok := errors.AsType[*sk.Error](err); ok {
		return e.Code
	}
	return ""
}

func TestCounter(t *testing.T) {
	ctx, c := t.Context(), start(t)
	for i, step := range []struct {
		by   *int64
		want int64
		code string
	}{
		{nil, 1, ""},
		{new(int64(0)), 1, ""},
		{new(int64(math.MaxInt64)), 0, "overflow"},
		{new(int64(math.MaxInt64 - 1)), math.MaxInt64, ""},
		{new(int64(math.MinInt64)), -1, ""},
		{new(int64(math.MinInt64)), 0, "overflow"},
	} {
		got, err := builtin.CounterAdd.Call(ctx, c, "a", builtin.AddInput{By: step.by})
		if got.Value != step.want || code(err) != step.code {
			t.Errorf("step %d: got %d, %v", i, got.Value, err)
		}
	}
	if got, err := builtin.CounterView.Get(ctx, c, "a"); err != nil || got.Value != -1 {
		t.Errorf("the view gave %d, %v", got.Value, err)
	}
	if err := builtin.Counter.Delete(ctx, c, "a"); err != nil {
		t.Fatal(err)
	}
	if _, err := builtin.CounterView.Get(ctx, c, "a"); code(err) != "not_found" {
		t.Errorf("after a delete the view gave %v", err)
	}
}

func TestDocument(t *testing.T) {
	ctx, c := t.Context(), start(t)
	put, merge, patch := builtin.DocumentPut.Call, builtin.DocumentMerge.Call, builtin.DocumentPatch.Call
	const exact = `{"z":123456789012345678901234567890,"a":[1.10,1e400,-0],"é":"<😀\u2028\u00e9\u0000>"}`
	bomb := "[" + strings.Repeat(`{"op":"copy","from":"/a","path":"/a/-"},`, 60) + `{"op":"remove","path":"/a"}]`
	for i, step := range []struct {
		call              func(context.Context, *sk.Cluster, builtin.DocumentID, json.RawMessage) (json.RawMessage, error)
		input, want, code string
	}{
		{patch, `[{"op":"add","path":"/a","value":1}]`, `{"a":1}`, ""},
		{put, `null`, `null`, ""},
		{patch, `[{"op":"add","path":"/a","value":1}]`, `null`, "patch_failed"},
		{merge, `{ "a": 1, "b": null }`, `{"a":1}`, ""},
		{put, exact, exact, ""},
		{merge, `{"gone":null}`, exact, ""},
		{patch, `[{"op":"test","path":"/a/0","value":1.1}]`, exact, ""},
		{patch, `[{"op":"remove","path":"/z"},{"op":"remove","path":"/z"}]`, exact, "patch_failed"},
		{patch, `{}`, exact, "invalid_input"},
		{patch, bomb, exact, "too_large"},
		{merge, `null`, `null`, ""},
	} {
		got, err := step.call(ctx, c, "a", json.RawMessage(step.input))
		if code(err) != step.code || (err == nil && string(got) != step.want) {
			t.Errorf("step %d: got %s, %v", i, got, err)
		}
		if got, err := builtin.DocumentView.Get(ctx, c, "a"); err != nil || string(got) != step.want {
			t.Errorf("step %d: the view gave %s, %v", i, got, err)
		}
	}
	if err := builtin.Document.Delete(ctx, c, "a"); err != nil {
		t.Error(err)
	}
}

func TestSequence(t *testing.T) {
	ctx, c := t.Context(), start(t, "sequence")
	if _, err := builtin.SequenceView.Get(ctx, c); code(err) != "not_found" {
		t.Errorf("before the first number the view gave %v", err)
	}
	for want := int64(1); want <= 3; want++ {
		if got, err := builtin.SequenceNext.Call(ctx, c, sk.None{}); err != nil || got.Value != want {
			t.Errorf("got %d, %v, want %d", got.Value, err, want)
		}
	}
	if got, err := builtin.SequenceView.Get(ctx, c); err != nil || got.Value != 3 {
		t.Errorf("the view gave %d, %v", got.Value, err)
	}
}

func TestEcho(t *testing.T) {
	t.Setenv("SHARDKEEL_NODE_NAME", "here")
	router, err := builtin.Echo.Router(t.Context(), start(t, "echo"))
	if err != nil {
		t.Fatal(err)
	}
	for _, input := range []string{`{"z":123456789012345678901234567890,"a":[1.10,"<é>"]}`, `null`, `7`} {
		got, err := builtin.EchoSay.Ask(t.Context(), router, new(json.RawMessage(input)))
		if err != nil || got.Node != "here" || string(got.Input) != input {
			t.Errorf("%s: got %s from %q, %v", input, got.Input, got.Node, err)
		}
	}
}

func TestRegisterHonoursTheSetting(t *testing.T) {
	for setting, want := range map[string][2]string{
		"echo":     {"unknown_type", "unknown_type"},
		"none":     {"unknown_type", "unknown_type"},
		"document": {"unknown_type", "not_found"},
	} {
		t.Run(setting, func(t *testing.T) {
			c := start(t, setting)
			_, counterErr := builtin.CounterView.Get(t.Context(), c, "a")
			_, documentErr := builtin.DocumentView.Get(t.Context(), c, "a")
			if [2]string{code(counterErr), code(documentErr)} != want {
				t.Errorf("got %v and %v", counterErr, documentErr)
			}
		})
	}
	t.Setenv("SHARDKEEL_BUILTINS", "countre")
	if err := builtin.Register(sk.NewApp()); err == nil || !strings.Contains(err.Error(), "counter, document, echo, sequence") {
		t.Errorf("an unknown name gave %v", err)
	}
}
