package builtin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func start(t *testing.T, builtins ...string) *sk.Cluster {
	t.Helper()
	return startOn(t, redistest.Start(t), builtins...)
}

func startOn(t *testing.T, redis *redistest.Server, builtins ...string) *sk.Cluster {
	t.Helper()
	app := sk.NewApp(sk.Config{
		RedisURL: redis.URL, Shards: 4, Builtins: builtins,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	builtin.Register(app)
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
		call              func(context.Context, *sk.Cluster, builtin.DocumentID, json.RawMessage, ...sk.CallOption) (json.RawMessage, error)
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

func TestLock(t *testing.T) {
	ctx, c := t.Context(), start(t, "lock")
	lease, err := builtin.LockAcquire.Call(ctx, c, "a", builtin.AcquireInput{Owner: "one", TTLMillis: 3_600_000})
	if err != nil || lease.Token != 1 || time.Until(lease.ExpiresAt).Round(time.Hour) != time.Hour {
		t.Fatalf("got %+v, %v", lease, err)
	}
	other := builtin.AcquireInput{Owner: "two", TTLMillis: 3_600_000}
	if _, err := builtin.LockAcquire.Call(ctx, c, "a", other); code(err) != "lock_held" {
		t.Errorf("a second acquire gave %v", err)
	}
	if err := builtin.Lock.Delete(ctx, c, "a"); code(err) != "method_not_allowed" {
		t.Errorf("a delete gave %v", err)
	}
	if _, err := builtin.LockRenew.Call(ctx, c, "a", builtin.RenewInput{Owner: "one", Token: 1, TTLMillis: 1}); err != nil {
		t.Fatal(err)
	}
	await(t, "the shortened lease to end", func() bool {
		lease, err = builtin.LockAcquire.Call(ctx, c, "a", other)
		return err == nil
	})
	if _, err := builtin.LockRelease.Call(ctx, c, "a", builtin.ReleaseInput{Owner: "two", Token: 2}); err != nil || lease.Token != 2 {
		t.Errorf("the release of %+v gave %v", lease, err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func TestOnlyAFullBucketIsRemoved(t *testing.T) {
	redis := redistest.Start(t)
	ctx, c := t.Context(), startOn(t, redis, "ratelimit")
	take := func(id builtin.RateLimitID, refill float64) bool {
		got, err := builtin.RateLimitTake.Call(ctx, c, id, builtin.TakeInput{Capacity: 1, RefillPerSecond: refill})
		if err != nil {
			t.Fatal(err)
		}
		return got.Allowed
	}
	stored := func() bool {
		return redis.MustDo("HEXISTS", fmt.Sprintf("shardkeel:{ratelimit:%d}", record.ShardOf("fast", 4)), "e:fast") == int64(1)
	}
	if !take("slow", 0.001) || !take("fast", 2) || !stored() {
		t.Fatal("a new bucket refused, or was not stored")
	}
	await(t, "the full bucket to go", func() bool { return !stored() })
	if take("slow", 0.001) || !take("fast", 2) {
		t.Error("the slow bucket should still be empty, and the removed one full")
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
	app := sk.NewApp()
	builtin.Register(app)
	if err := app.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "counter, document, echo, lock, ratelimit, sequence") {
		t.Errorf("an unknown name gave %v", err)
	}
}
