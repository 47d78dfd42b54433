// Package feeds tests consumers through the SDK and the test kit.
package feeds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

type (
	account struct {
		Cents int    `json:"cents"`
		Note  string `json:"note,omitempty"`
	}
	line  struct{ Cents int }
	batch = sk.Batch[string, account]
	kit   = shardkeeltest.Kit
)

var (
	errPoor = sk.Reject(409, "poor", "not that much")
	errAway = errors.New("the search engine is away")

	accounts = sk.Entity[string, account]("account", sk.Deletable(), sk.EventHistory(2))
	ledger   = sk.Table[int64, line](accounts, "ledger")
	codes    = sk.Table[string, string](accounts, "codes", sk.RowTTL(time.Minute))
	moved    = sk.Event[int](accounts, "moved")

	move = sk.DefineCommand(accounts, "move", func(t *sk.Turn, a *account, cents int) (int, error) {
		if a.Cents += cents; a.Cents < 0 {
			return 0, errPoor
		}
		ledger.Append(t, line{cents})
		moved.Emit(t, cents)
		return a.Cents, nil
	}, sk.Public)
	// do runs the function that a test has set.
	do = sk.Command[sk.None, sk.None](accounts, "do")
)

// sink is a consumer's database. It stores its positions, and describes each change that it takes.
type sink struct {
	mu        sync.Mutex
	positions map[int]string
	cents     map[string]int
	marks     map[string]string
	seen      []string
	snapshots int
	// fail, if set, may fail a batch before it is taken, and unheard fails each afterwards.
	fail    func(*batch) error
	unheard bool
	next    func(*sk.Turn, *account)
}

func newSink() *sink {
	return &sink{positions: map[int]string{}, cents: map[string]int{}, marks: map[string]string{}}
}

func (s *sink) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *sink) hostAccounts(app *sk.App) {
	app.Host(accounts)
	do.Handle(app, func(t *sk.Turn, a *account, _ sk.None) (sk.None, error) {
		s.next(t, a)
		return sk.None{}, nil
	})
}

func (s *sink) host(options ...sk.ConsumerOption) func(*sk.App) {
	return func(app *sk.App) {
		s.hostAccounts(app)
		sk.Consumer(app, "search", append(options, accounts.OnChanges(s.take))...)
	}
}

func (s *sink) take(b *batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fail != nil {
		if err := s.fail(b); err != nil {
			return err
		}
	}
	for _, p := range b.Parts {
		if !p.Continues(s.positions[p.Shard]) {
			continue
		}
		s.positions[p.Shard] = p.Position
		for i := range p.Changes {
			if err := s.apply(p.Snapshot, &p.Changes[i]); err != nil {
				return err
			}
		}
		if p.EndsSnapshot {
			s.snapshots++
			maps.DeleteFunc(s.cents, func(id string, _ int) bool { return p.Has(id) && s.marks[id] != p.Snapshot })
		}
	}
	if s.unheard {
		return errAway
	}
	return nil
}

func (s *sink) apply(snapshot string, c *sk.Change[string, account]) error {
	words := []string{c.ID}
	say := func(holds bool, args ...any) {
		if holds {
			words = append(words, fmt.Sprint(args...))
		}
	}
	say(c.Snapshot, "snapshot")
	say(c.Transaction != "", "transaction")
	if say(c.Removed, "removed"); c.Removed {
		delete(s.cents, c.ID)
	} else if c.State != nil {
		s.cents[c.ID], s.marks[c.ID] = c.State.Cents, snapshot
		say(true, "=", c.State.Cents)
	}
	lines, linesErr := ledger.In(c.Rows)
	for _, r := range lines {
		if say(r.Cleared, "cleared"); r.Value != nil {
			say(true, "line ", r.Key, ":", r.Value.Cents)
		}
	}
	rows, rowsErr := codes.In(c.Rows)
	for _, r := range rows {
		say(r.Value != nil, "+", r.Key)
		say(r.Value == nil, "-", r.Key)
	}
	events, eventsErr := moved.In(c.Events)
	for _, e := range events {
		say(true, "event ", e.Number, ":", e.Data)
	}
	say(c.EventsTrimmed > 0, "trimmed ", c.EventsTrimmed)
	s.seen = append(s.seen, strings.Join(words, " "))
	return errors.Join(linesErr, rowsErr, eventsErr)
}

// saw checks the changes since it was last called. Those of one id are in order.
func (s *sink) saw(t *testing.T, k *kit, want ...string) {
	t.Helper()
	k.Settle()
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortStableFunc(s.seen, func(a, b string) int { return strings.Compare(strings.Fields(a)[0], strings.Fields(b)[0]) })
	if !slices.Equal(s.seen, want) {
		t.Fatalf("the consumer has had\n%q, want\n%q", s.seen, want)
	}
	s.seen = nil
}

// equals checks that the sink has what the cluster has.
func (s *sink) equals(t *testing.T, k *kit) {
	t.Helper()
	want := map[string]int{}
	for id, a := range shardkeeltest.States(k, accounts) {
		want[id] = a.Cents
	}
	is(t, k.Consumer("search"), shardkeeltest.Consumer{Status: "live"})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen = nil; !maps.Equal(s.cents, want) {
		t.Fatalf("the consumer has %v, and the cluster %v", s.cents, want)
	}
}

func (s *sink) do(t *testing.T, k *kit, id string, turn func(*sk.Turn, *account)) {
	t.Helper()
	s.next = turn
	if _, err := do.Call(t.Context(), k.Cluster(), id, sk.None{}); err != nil {
		t.Fatal(err)
	}
}

func pay(t *testing.T, k *kit, id string, cents int) {
	t.Helper()
	if _, err := move.Call(t.Context(), k.Cluster(), id, cents); err != nil {
		t.Fatal(err)
	}
}

func is[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func transact(t *testing.T, k *kit, steps ...sk.Step) error {
	_, err := sk.Transact(t.Context(), k.Cluster(), steps)
	return err
}
