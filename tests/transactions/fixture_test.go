// Package transactions tests them through the SDK, on the test kit's clock.
package transactions

import (
	"crypto/rand"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

type money struct {
	Cents int `json:"cents"`
}

type otherID string

type script struct {
	Name string `json:"name"`
}

var errFunds = sk.Reject(409, "insufficient_funds", "too little")

// A bank has wallets, whose method "run" does what the test has stored under a name.
type bank struct {
	wallet  *sk.Type[string, money]
	add     *sk.CommandMethod[string, money, money, money]
	run     *sk.CommandMethod[string, money, script, money]
	look    *sk.QueryMethod[string, money, script, money]
	view    *sk.ViewMethod[string, money, money]
	settled *sk.CommandMethod[string, money, sk.Transacted, sk.None]
	ledger  *sk.TableType[int64, money]
	added   *sk.EventType[money]

	scripts sync.Map
	mu      sync.Mutex
	replies []sk.Transacted

	t *testing.T
	k *shardkeeltest.Kit
}

func newBank(options ...sk.TypeOption) *bank { return bankOf("wallet", options...) }

func bankOf(name string, options ...sk.TypeOption) *bank {
	b := &bank{wallet: sk.Entity[string, money](name, append(options, sk.Deletable())...)}
	b.ledger, b.added = sk.Table[int64, money](b.wallet, "ledger"), sk.Event[money](b.wallet, "added")
	b.add = sk.DefineCommand(b.wallet, "add", func(t *sk.Turn, w *money, in money) (money, error) {
		if w.Cents += in.Cents; w.Cents < 0 {
			return money{}, errFunds
		}
		b.ledger.Append(t, in)
		b.added.Emit(t, in)
		return *w, nil
	}, sk.Public)
	scripted := func(t *sk.Turn, w *money, in script) (money, error) {
		do, _ := b.scripts.Load(in.Name)
		err := do.(func(*sk.Turn, *money) error)(t, w)
		return *w, err
	}
	b.run, b.look = sk.DefineCommand(b.wallet, "run", scripted, sk.Public), sk.DefineQuery(b.wallet, "look", scripted)
	b.view = sk.DefineView(b.wallet, func(_ *sk.Turn, w *money) (money, error) { return *w, nil })
	b.settled = sk.DefineCommand(b.wallet, "settled", func(_ *sk.Turn, _ *money, r sk.Transacted) (sk.None, error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.replies = append(b.replies, r)
		return sk.None{}, nil
	})
	return b
}

func (b *bank) hosted(more ...func(*sk.App)) func(*sk.App) {
	return func(app *sk.App) {
		app.Host(b.wallet)
		for _, register := range more {
			register(app)
		}
	}
}

func (b *bank) test(t *testing.T, test func(t *testing.T, k *shardkeeltest.Kit), more ...func(*sk.App)) {
	t.Parallel()
	shardkeeltest.Run(t, b.hosted(more...), func(t *testing.T, k *shardkeeltest.Kit) {
		b.t, b.k = t, k
		test(t, k)
	})
}

func (b *bank) script(do func(*sk.Turn, *money) error) script {
	name := rand.Text()
	b.scripts.Store(name, do)
	return script{name}
}

// do returns a step that runs a function, and never fails by itself.
func (b *bank) do(id string, do func(*sk.Turn)) sk.StepOf[money] {
	return b.run.Step(id, b.script(func(t *sk.Turn, _ *money) error { do(t); return nil }))
}

// alone runs a function in a plain call.
func (b *bank) alone(id string, do func(*sk.Turn)) {
	b.t.Helper()
	_, err := b.run.Call(b.t.Context(), b.k.Cluster(), id, b.script(func(t *sk.Turn, _ *money) error { do(t); return nil }))
	ok(b.t, err)
}

func (b *bank) try(steps ...sk.Step) error {
	_, err := sk.Transact(b.t.Context(), b.k.Cluster(), steps)
	return err
}

func (b *bank) must(steps ...sk.Step) *sk.Committed {
	b.t.Helper()
	done, err := sk.Transact(b.t.Context(), b.k.Cluster(), steps)
	ok(b.t, err)
	return done
}

func (b *bank) transfer(from, to string, cents int) []sk.Step {
	return []sk.Step{b.add.Step(from, money{-cents}), b.add.Step(to, money{cents})}
}

func (b *bank) fund(cents int, ids ...string) {
	b.t.Helper()
	for _, id := range ids {
		_, err := b.add.Call(b.t.Context(), b.k.Cluster(), id, money{cents})
		ok(b.t, err)
	}
}

// has compares all that is stored, and requires that nothing is held.
func (b *bank) has(want map[string]int) {
	b.t.Helper()
	got := map[string]int{}
	for id, w := range shardkeeltest.States(b.k, b.wallet) {
		got[id] = w.Cents
	}
	equal(b.t, "the wallets", got, want)
	equal(b.t, "the held entities", b.k.Held(), nil)
}

func (b *bank) lines(id string) (lines []int) {
	for _, row := range shardkeeltest.Rows(b.k, b.ledger, id) {
		lines = append(lines, row.Value.Cents)
	}
	return lines
}

func (b *bank) takeReplies() (replies []sk.Transacted) {
	b.k.Settle()
	b.mu.Lock()
	defer b.mu.Unlock()
	replies, b.replies = b.replies, nil
	return replies
}

// background makes a call while the test goes on, and settles.
func (b *bank) background(call func() error) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- call() }()
	b.k.Settle()
	return ended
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

// failedAt takes -1 for an error that names no step.
func failedAt(t *testing.T, err error, step, status int, says string) {
	t.Helper()
	e, is := errors.AsType[*sk.Error](err)
	if !is || e.Status != status || e.Outcome != sk.NotApplied || !strings.Contains(e.Error(), says) || (e.Step == nil) != (step < 0) || e.Step != nil && *e.Step != step {
		t.Errorf("got %v, want step %d, status %d, not applied, saying %q", err, step, status, says)
	}
}
