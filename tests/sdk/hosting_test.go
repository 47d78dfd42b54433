package sdk

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func host[S any](app *sk.App, name string, options ...sk.TypeOption) *sk.Type[string, S] {
	e := sk.Entity[string, S](name, options...)
	e.OnStart(app, func(*sk.Turn, *S) error { return nil })
	return e
}

func TestStartUpNamesEveryFault(t *testing.T) {
	type lossy struct{ Inner []struct{ _, cache int } }
	app := sk.NewApp(sk.Config{RedisURL: redistest.Embedded(t).URL, LeaseTTL: -time.Second})
	host[int](app, "Bad Name", sk.Role("GPU"), sk.Shards(0))
	host[builtin.Count](app, "counter")
	host[int](app, "sneaky", sk.Prefix("document"))
	host[int](app, "twin")
	host[int](app, "twin")
	host[int](app, "renamed", sk.Prefix("twin"))
	host[lossy](app, "lossy")
	host[int](app, "unmigrated", sk.StateVersion[int](2, nil))
	host[int](app, "mismatched", sk.StateVersion(2, func(int, []byte) (string, error) { return "", nil }))

	e := host[int](app, "methods")
	e.OnStart(app, func(*sk.Turn, *int) error { return nil })
	for _, name := range []string{"delete", "events", "_x", "again", "again"} {
		sk.Command[sk.None, sk.None](e, name)
	}
	sk.View[int](e).Handle(app, nil)
	sk.Command[chan int, func()](e, "odd")
	sk.Query[int, int](e, "bare", sk.Public)

	err := app.Run(t.Context())
	if err == nil {
		t.Fatal("the app started")
	}
	for _, want := range []string{
		`SHARDKEEL_LEASE_TTL="-1s"`,
		`type "Bad Name": the name must match`,
		`the role "GPU" must match`,
		`Shards is 0`,
		`type "counter": the name is reserved`,
		`type "sneaky": the prefix "document" is reserved`,
		`type "twin": two types have this name`,
		`type "renamed": type "twin" has the prefix "twin" too`,
		`lossy.Inner[].cache is unexported`,
		`type "unmigrated": state version 2 has no migration`,
		`type "mismatched": the migration returns string`,
		`the start hook has two handlers`,
		`the name of method "delete" is reserved`,
		`the name of method "events" is reserved`,
		`the name of method "_x" must match`,
		`method "again" is declared twice`,
		`method "again" has no handler`,
		`the view has no handler`,
		`the input of method "odd" cannot be decoded`,
		`the result of method "odd" cannot be encoded`,
		`the input of method "bare" cannot come from a query string`,
	} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in:\n%v", want, err)
		}
	}

	if got := app.WaitUp(t.Context()); !errors.Is(got, err) {
		t.Errorf("WaitUp gave %v", got)
	}
	wantError(t, e.Delete(t.Context(), app.Cluster(), "a"), 503, "unavailable")
	if err := app.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "only once") {
		t.Errorf("a second Run gave %v", err)
	}
	defer func() {
		if recover() == nil {
			t.Error("a handler was accepted after Run")
		}
	}()
	host[int](app, "late")
}

func TestCallsOnAnAppThatNeverRunsEnd(t *testing.T) {
	app := sk.NewApp(sk.Config{CallTimeout: time.Millisecond})
	e := host[int](app, "idle")
	wantError(t, e.Delete(t.Context(), app.Cluster(), "a"), 503, "unavailable")
	if err := e.Delete(within(t, 0), app.Cluster(), "a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v does not wrap the context's error", err)
	}
}
