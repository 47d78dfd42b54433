// Package tables tests tables and indexes through the SDK, on the test kit's clock.
package tables

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

type state struct {
	N    int      `json:"n"`
	Tags []string `json:"tags"`
}

// A lab is a type whose handlers run whatever the test gives them.
type lab struct {
	*sk.Type[string, state]
	command *sk.CommandMethod[string, state, sk.None, sk.None]
	query   *sk.QueryMethod[string, state, sk.None, sk.None]
	script  func(*sk.Turn, *state) error

	t *testing.T
	k *shardkeeltest.Kit
}

func newLab(options ...sk.TypeOption) *lab {
	l := &lab{Type: sk.Entity[string, state]("lab", append(options, sk.Deletable(), sk.Shards(4))...)}
	run := sk.Bare(func(t *sk.Turn, s *state) error { return l.script(t, s) })
	l.command, l.query = sk.DefineCommand(l.Type, "command", run), sk.DefineQuery(l.Type, "query", run)
	return l
}

// hosted returns what registers the type, and then more.
func (l *lab) hosted(more ...func(*sk.App)) func(*sk.App) {
	return func(app *sk.App) {
		app.Host(l.Type)
		for _, register := range more {
			register(app)
		}
	}
}

func (l *lab) run(t *testing.T, test func(t *testing.T, k *shardkeeltest.Kit), more ...func(*sk.App)) {
	t.Parallel()
	shardkeeltest.Run(t, l.hosted(more...), func(t *testing.T, k *shardkeeltest.Kit) {
		l.t, l.k = t, k
		test(t, k)
	})
}

// deploy replaces the worker with one that hosts next.
func (l *lab) deploy(next *lab, more ...func(*sk.App)) {
	next.t, next.k = l.t, l.k
	l.k.Deploy(next.hosted(more...))
}

func (l *lab) try(id string, script func(*sk.Turn, *state) error) error {
	l.script = script
	_, err := l.command.Call(l.t.Context(), l.k.Cluster(), id, sk.None{})
	return err
}

func (l *lab) set(id string, to state) {
	l.t.Helper()
	ok(l.t, l.try(id, func(_ *sk.Turn, s *state) error { *s = to; return nil }))
}

func (l *lab) fail(script func(*sk.Turn)) error {
	return l.try("a", func(t *sk.Turn, _ *state) error { script(t); return nil })
}

func (l *lab) write(script func(*sk.Turn)) {
	l.t.Helper()
	ok(l.t, l.fail(script))
}

func (l *lab) ask(script func(*sk.Turn)) error {
	l.script = func(t *sk.Turn, _ *state) error { script(t); return nil }
	_, err := l.query.Call(l.t.Context(), l.k.Cluster(), "a", sk.None{})
	return err
}

func (l *lab) read(script func(*sk.Turn)) {
	l.t.Helper()
	ok(l.t, l.ask(script))
}

func keysOf[K, V any](t *sk.Turn, table *sk.TableType[K, V], r sk.Range[K]) []K {
	keys := []K{}
	for k := range table.Scan(t, r) {
		keys = append(keys, k)
	}
	return keys
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// equal does not end the goroutine, so a handler may call it.
func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func refused(t *testing.T, err error, status int, says string) {
	t.Helper()
	if e, is := errors.AsType[*sk.Error](err); !is || e.Status != status || e.Outcome != sk.NotApplied || !strings.Contains(e.Detail, says) {
		t.Errorf("got %v, want status %d, not applied, saying %q", err, status, says)
	}
}
