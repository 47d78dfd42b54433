package sdk

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	attempts = 3
	soon     = 20 * time.Millisecond
)

type (
	script      = func(*sk.Turn) error
	diaryResult = sk.Reply[string, int]
)

// A diary is a type whose state is the lines that have been written to it.
type diary struct {
	*sk.Type[string, []string]
	// write runs the script of its line, if there is one, and returns the number of lines.
	write *sk.CommandMethod[string, []string, string, int]
	// act and peek run a script, and write nothing.
	act   *sk.CommandMethod[string, []string, string, sk.None]
	peek  *sk.QueryMethod[string, []string, string, sk.None]
	heard *sk.CommandMethod[string, []string, diaryResult, sk.None]
	view  *sk.ViewMethod[string, []string, []string]

	scripts sync.Map
	acts    atomic.Int64
	c       *sk.Cluster
}

func newDiary(name string, options ...sk.TypeOption) *diary {
	e := sk.Entity[string, []string](name, append(options, sk.Deletable(), sk.Domain("diaries"))...)
	return &diary{
		Type: e, write: sk.Command[string, int](e, "write", sk.Public), act: sk.Command[string, sk.None](e, "act"),
		peek: sk.Query[string, sk.None](e, "peek"), heard: sk.Command[diaryResult, sk.None](e, "heard"), view: sk.View[[]string](e),
	}
}

func (d *diary) host(app *sk.App) {
	play := func(t *sk.Turn, _ *[]string, line string) (sk.None, error) {
		if s, ok := d.scripts.Load(line); ok {
			return sk.None{}, s.(script)(t)
		}
		return sk.None{}, nil
	}
	d.act.Handle(app, play)
	d.peek.Handle(app, play)
	d.write.Handle(app, func(t *sk.Turn, lines *[]string, line string) (int, error) {
		*lines = append(*lines, line)
		_, err := play(t, lines, line)
		return len(*lines), err
	})
	d.heard.Handle(app, func(_ *sk.Turn, lines *[]string, r diaryResult) (sk.None, error) {
		*lines = append(*lines, describeReply(r))
		return sk.None{}, nil
	})
	d.view.Handle(app, func(_ *sk.Turn, lines *[]string) ([]string, error) { return *lines, nil })
	d.c = app.Cluster()
}

func describeReply(r diaryResult) string {
	if r.Rejection != nil {
		return fmt.Sprintf("%s to %s: %d %s", r.Request, r.From, r.Rejection.Status, r.Rejection.Code)
	}
	return fmt.Sprintf("%s to %s: %d", r.Request, r.From, r.Result)
}

// on gives a line a script, and returns the count of its runs.
func (d *diary) on(line string, s script) *atomic.Int64 {
	runs := new(atomic.Int64)
	d.scripts.Store(line, func(t *sk.Turn) error {
		runs.Add(1)
		return s(t)
	})
	return runs
}

func refuse(*sk.Turn) error  { return sk.Reject(409, "refused", "not today") }
func crash(*sk.Turn) error   { return errors.New("out of order") }
func succeed(*sk.Turn) error { return nil }

// try runs f as a command of an entity.
func (d *diary) try(t *testing.T, id string, f func(*sk.Turn)) error {
	name := "act " + strconv.FormatInt(d.acts.Add(1), 10)
	d.on(name, func(turn *sk.Turn) error { f(turn); return nil })
	_, err := d.act.Call(within(t, patience), d.c, id, name)
	return err
}

func (d *diary) do(t *testing.T, id string, f func(*sk.Turn)) {
	t.Helper()
	mustSucceed(t, d.try(t, id, f))
}

func (d *diary) lines(t *testing.T, id string) []string {
	t.Helper()
	lines, err := d.view.Get(within(t, patience), d.c, id)
	if err != nil {
		wantError(t, err, 404, "not_found")
	}
	return lines
}

// want waits until an entity has as many lines as these, and compares them.
func (d *diary) want(t *testing.T, id string, want ...string) {
	t.Helper()
	var got []string
	pollUntil(t, fmt.Sprintf("%s has %.200q", id, want), func() bool {
		got = d.lines(t, id)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("%s has %q, want %q", id, got, want)
	}
}

func (d *diary) awaitGone(t *testing.T, id string) {
	t.Helper()
	pollUntil(t, id+" is gone", func() bool {
		_, err := d.view.Get(t.Context(), d.c, id)
		e, failed := errors.AsType[*sk.Error](err)
		return failed && e.Code == "not_found"
	})
}

// settle retries or discards a dead letter.
func (d *diary) settle(t *testing.T, kind call.Kind, letter *record.Message) *call.Error {
	method := map[call.Kind]string{call.Retry: call.Retry.Method(), call.Discard: call.Discard.Method()}[kind]
	return raw(t, d.c, call.Request{Type: d.Name(), ID: letter.From, Kind: kind, Method: method, Target: letter.ID}).Err
}

func (d *diary) mustSettle(t *testing.T, kind call.Kind, letter *record.Message) {
	t.Helper()
	if err := d.settle(t, kind, letter); err != nil {
		t.Fatal(err)
	}
}

// A shelf is a cluster of diaries, on a Redis that the test can look into.
type shelf struct {
	redis *redistest.Server
	cfg   sk.Config
}

func newShelf(t *testing.T) *shelf {
	t.Helper()
	redis, cfg := newRedis(t)
	cfg.Shards, cfg.DeliveryAttempts, cfg.DeliveryRetryInterval = 2, attempts, soon
	return &shelf{redis, cfg}
}

func (s *shelf) run(t *testing.T, diaries ...*diary) (stop func()) {
	t.Helper()
	app := sk.NewApp(s.cfg)
	for _, d := range diaries {
		d.host(app)
	}
	return start(t, app)
}

// runDiary starts a cluster with one type.
func runDiary(t *testing.T, options ...sk.TypeOption) (*shelf, *diary) {
	t.Helper()
	s, d := newShelf(t), newDiary("diary", options...)
	s.run(t, d)
	return s, d
}

// stored returns the values of an id's fields of some kinds, in any type. The id "*" is every one.
func (s *shelf) stored(kinds, id string) (values []string) {
	for _, key := range s.redis.MustDo("KEYS", "*:[0-9]}").([]any) {
		fields := s.redis.MustDo("HGETALL", key).([]any)
		for pair := range slices.Chunk(fields, 2) {
			if kind, owner, _ := record.SplitField(pair[0].(string)); strings.IndexByte(kinds, kind) >= 0 && (id == "*" || id == owner) {
				values = append(values, pair[1].(string))
			}
		}
	}
	return values
}

func (s *shelf) awaitNone(t *testing.T, kinds, id string) {
	t.Helper()
	pollUntil(t, "no field of the kinds "+kinds+" is left for "+id, func() bool { return len(s.stored(kinds, id)) == 0 })
}

// deadLetter waits for an entity's one dead letter.
func (s *shelf) deadLetter(t *testing.T, id string) *record.Message {
	t.Helper()
	var letters []string
	pollUntil(t, id+" has a dead letter", func() bool {
		letters = s.stored("d", id)
		return len(letters) > 0
	})
	letter, err := record.DecodeMessage([]byte(letters[0]))
	if err != nil || len(letters) != 1 {
		t.Fatalf("the dead letters are %q: %v", letters, err)
	}
	return letter
}

// together runs subtests in parallel.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func wantCount(t *testing.T, runs *atomic.Int64, want int64) {
	t.Helper()
	if got := runs.Load(); got != want {
		t.Fatalf("the handler ran %d times, want %d", got, want)
	}
}

func numbered(prefix string, n int) (lines []string) {
	for i := range n {
		lines = append(lines, prefix+strconv.Itoa(i))
	}
	return lines
}

// extra returns an entity's timers, expiry and log.
func (s *shelf) extra(t *testing.T, id string) record.Meta {
	t.Helper()
	x, err := record.DecodeMeta([]byte(strings.Join(s.stored("x", id), "")))
	mustSucceed(t, err)
	return x
}

// keyLife returns how much longer the one key of an entity holds.
func (s *shelf) keyLife(t *testing.T, id string) time.Duration {
	t.Helper()
	record, err := record.DecodeAnswer([]byte(s.stored("k", id)[0]))
	mustSucceed(t, err)
	return time.Until(time.UnixMilli(record.Expires))
}
