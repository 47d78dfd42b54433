package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// exported is a cluster with two shards, of which the first is owned.
type exported struct {
	fixture
	shard record.ShardKey
	fence record.Fence
}

func newExported(f fixture) *exported {
	e := &exported{fixture: f, shard: f.ShardKey("p", 0)}
	e.addSpace("p", 2)
	e.acquire(1)
	return e
}

func (e *exported) addSpace(prefix string, shards int) {
	var c record.ViewChange
	c.AddSpace(prefix, shards, 0, record.Sharded)
	_, _, err := e.Apply(e.t.Context(), &c)
	e.ok(err)
}

func (e *exported) acquire(epoch uint64) {
	a := e.Acquire(e.t.Context(), "w", []storage.Claim{{Shard: e.shard, Epoch: epoch}})[0]
	e.ok(a.Err)
	e.fence = a.Fence
}

// try commits values by field, and removes the fields whose value is empty.
func (e *exported) try(values map[string]string) (storage.Commit, storage.Result) {
	c := storage.Commit{Shard: e.shard, Fence: e.fence}
	for field, value := range values {
		edit := Edit{Field: field}
		if value != "" {
			edit.Value = []byte(value)
		}
		c.Edits = append(c.Edits, edit)
	}
	r := e.Commit(e.t.Context(), []storage.Commit{c})[0]
	if r.Err == nil && !r.Held && !r.Fenced {
		e.fence = c.After()
	}
	return c, r
}

func (e *exported) set(values map[string]string) storage.Commit {
	e.t.Helper()
	c, r := e.try(values)
	e.equal("the commit's result", r, storage.Result{})
	return c
}

func (e *exported) swap(id, base, version string) storage.LocalResult {
	w := &record.Write{ID: id, Entity: record.Entity{Version: version, State: []byte("1")}}
	return e.Local(e.t.Context(), 0, []storage.LocalOp{{Shard: e.ShardKey("p", 1), ID: id, Base: base, Write: w}})[0]
}

// export calls between after the moment, and during after each field.
func (e *exported) export(limit int64, between func(*Moment), during func(n int)) (map[string]string, error) {
	got := map[string]string{}
	err := e.AtOneMoment(e.t.Context(), limit, func(ctx context.Context, m *Moment) error {
		between(m)
		return m.Walk(ctx, func(int, int) {}, func(_, field, value string) error {
			if _, twice := got[field]; twice {
				return fmt.Errorf("%s came twice", field)
			}
			if got[field] = value; during != nil {
				during(len(got))
			}
			return nil
		})
	})
	return got, err
}

func (e *exported) remains() (left []string) {
	for _, key := range []string{string(e.shard), string(e.ShardKey("p", 1)), e.keys.export()} {
		for _, field := range e.do("HKEYS", key).([]any) {
			if name := field.(string); name == "#export" || name == "lease" || strings.HasPrefix(name, "#old") {
				left = append(left, name)
			}
		}
	}
	return left
}

func (e *exported) wantFailure(want error, limit int64, between func(*Moment)) {
	e.t.Helper()
	if _, err := e.export(limit, between, nil); !errors.Is(err, want) {
		e.t.Fatalf("the export ended with %v, want %v", err, want)
	}
	e.equal("what remains", e.remains(), []string(nil))
}

// markFor gives the shards the marks of an export that then dies.
func (e *exported) markFor(life time.Duration, steps ...string) marker {
	m := marker{e.Store, record.NewID()}
	for _, step := range steps {
		_, err := m.each(e.t.Context(), []record.ShardKey{e.shard, e.ShardKey("p", 1)}, step, life.Milliseconds(), 1<<20)
		e.ok(err)
	}
	return m
}

// age moves the start of the first shard's mark.
func (e *exported) age(by time.Duration) {
	words := strings.Fields(e.do("HGET", string(e.shard), "#export").(string))
	words[2] = fmt.Sprint(time.Now().Add(-by).UnixMilli())
	e.do("HSET", string(e.shard), "#export", strings.Join(words, " "))
}

func numbered(from, to int, value string) map[string]string {
	values := map[string]string{}
	for i := from; i < to; i++ {
		values[fmt.Sprint("e:", i)] = value
	}
	return values
}

func TestExport(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...redistest.Option) *redistest.Server{
		"real":     redistest.Real,
		"cluster":  redistest.Cluster,
		"embedded": func(t testing.TB, _ ...redistest.Option) *redistest.Server { return redistest.Embedded(t) },
		"no INFO": func(t testing.TB, _ ...redistest.Option) *redistest.Server {
			s := redistest.Real(t)
			s.MustDo("ACL", "SETUSER", "default", "-info")
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			for name, run := range map[string]func(*exported){
				"later changes": testLaterChanges, "hold": testHold, "faults": testExportFaults,
				"dead export": testDeadExport, "two at once": testTwoExports,
			} {
				t.Run(name, func(t *testing.T) { run(newExported(open(t, server, server.URL))) })
			}
		})
	}
}

func testLaterChanges(e *exported) {
	want := numbered(0, 1000, "old")
	e.set(want)
	e.ok(e.swap("changed", "", "a").Err)
	e.ok(e.swap("removed", "", "a").Err)
	want["e:changed"], want["e:removed"] = "a 0 1", "a 0 1"
	got, err := e.export(1<<30, func(*Moment) {
		first := e.set(map[string]string{"e:0": "new", "e:1": "", "e:born": "new", "f:q:0": "7"})
		e.equal("the resent commit", e.Commit(e.t.Context(), []storage.Commit{first}), []storage.Result{{}})
		e.acquire(2)
		e.set(map[string]string{"e:0": "newer", "e:1": "back", "e:born": "newer"})
		for _, r := range []storage.LocalResult{e.swap("changed", "a", "b"), e.swap("removed", "a", ""), e.swap("added", "", "a")} {
			e.equal("a local write", r, storage.LocalResult{})
		}
		e.addSpace("later", 1)
	}, func(n int) {
		// The hash grows and shrinks under the scan, and loses fields on both sides of its cursor.
		switch n {
		case 200:
			e.set(numbered(900, 2500, "new"))
		case 400:
			e.set(numbered(50, 2500, ""))
		}
	})
	e.ok(err)
	if !maps.Equal(got, want) {
		e.t.Errorf("the export has %d fields, want %d; e:0 is %q", len(got), len(want), got["e:0"])
	}
	e.equal("what remains", e.remains(), []string(nil))
	e.equal("the live value", e.do("HGET", string(e.shard), "e:0"), "newer")
}

func testHold(e *exported) {
	applied := e.set(map[string]string{"e:a": "1"})
	m := e.markFor(time.Minute, "hold")
	_, r := e.try(map[string]string{"e:a": "2"})
	e.equal("a write", r, storage.Result{Held: true})
	e.equal("a local write", e.swap("b", "", "a").Held, true)
	e.equal("a repeat", e.Commit(e.t.Context(), []storage.Commit{applied}), []storage.Result{{}})
	read := e.Commit(e.t.Context(), []storage.Commit{{Shard: e.shard, Fence: e.fence, Fetches: [][]string{{"e:a"}}}})[0]
	e.equal("a read", read, storage.Result{Fetched: []Fetched{{Values: [][]byte{[]byte("1")}}}})

	e.age(2 * time.Minute)
	e.set(map[string]string{"e:a": "2"})
	// Not even a clock that goes back makes the mark whole again.
	e.age(0)
	states, err := m.each(e.t.Context(), []record.ShardKey{e.shard}, "copy", 1000)
	e.ok(err)
	e.equal("the fault", states[0].fault, errLapsed)
}

func testExportFaults(e *exported) {
	big := strings.Repeat("x", 1000)
	e.set(numbered(0, 10, big))
	e.wantFailure(ErrOverflow, savedShares*2500, func(*Moment) {
		for i := range 10 {
			e.set(numbered(i, i+1, "small"))
		}
		e.equal("the values saved", len(slices.DeleteFunc(e.remains(), func(f string) bool { return !strings.HasPrefix(f, "#old") })), 2)
	})
	for _, by := range []time.Duration{time.Hour, -time.Hour} {
		e.wantFailure(errLapsed, 1<<20, func(*Moment) {
			e.set(numbered(0, 1, "saved"))
			e.age(by)
			e.set(numbered(1, 2, "not saved"))
		})
	}
	for _, followed := range []bool{false, true} {
		e.wantFailure(errPassed, 1<<20, func(*Moment) {
			e.fence.Seq++
			if e.do("HSET", string(e.shard), "#fence", e.fence.Encode(), "e:0", "unheeding"); followed {
				e.set(numbered(1, 2, "heeding"))
			}
		})
	}
	e.wantFailure(errGone, 1<<20, func(*Moment) { e.ok(e.Sweep(e.t.Context(), "p", record.Retired{Generation: 1, Unswept: 2})) })
}

func testDeadExport(e *exported) {
	for _, tidy := range []func(){
		func() { e.ok(e.tidyExport(e.t.Context())) },
		func() {
			got, err := e.export(1<<20, func(*Moment) {}, nil)
			e.ok(err)
			e.equal("the next export", got, numbered(0, 700, "new"))
		},
	} {
		e.set(numbered(0, 700, "old"))
		_, err := e.markFor(time.Minute, "hold", "copy").lease(e.t.Context(), "take")
		e.ok(err)
		e.set(numbered(0, 700, "new"))
		e.ok(e.tidyExport(e.t.Context()))
		e.equal("the remains of an export that may be alive", len(e.remains()), 703)
		e.do("HSET", e.keys.export(), "lease", "1 dead")
		tidy()
		e.equal("what remains", e.remains(), []string(nil))
	}
}

func testTwoExports(e *exported) {
	e.set(numbered(0, 1, "old"))
	second := make(chan error, 1)
	got, err := e.export(1<<20, func(*Moment) {
		go func() {
			_, err := e.export(1<<20, func(*Moment) {}, nil)
			second <- err
		}()
		e.set(numbered(0, 1, "new"))
		select {
		case err := <-second:
			e.t.Fatalf("the second export did not wait: %v", err)
		case <-time.After(2 * turnPoll):
		}
	}, nil)
	e.ok(errors.Join(err, <-second))
	e.equal("the first export", got, numbered(0, 1, "old"))
}

func TestExportHoldsATypeThatAppearsAsItBegins(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	e, proxy := newExported(open(t, server, server.URL)), server.Proxy()
	s, err := Open(proxy.URL, e.keys.cluster)
	e.ok(err)
	defer s.Close()
	hold := proxy.Inject(redistest.Rule{Action: redistest.HoldRequest, Match: func(c redistest.Command) bool { return c.Has("hold") }})
	done := make(chan error, 1)
	go func() {
		done <- s.AtOneMoment(t.Context(), 1<<20, func(_ context.Context, m *Moment) error {
			if len(m.View.Spaces) != 2 || len(m.shards) != 5 {
				return fmt.Errorf("the export has the shards %v", m.shards)
			}
			return nil
		})
	}()
	hold.Wait()
	e.addSpace("q", 3)
	hold.Release()
	e.ok(<-done)
}

func TestExportOfAFullRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	e := newExported(open(t, server, server.URL))
	e.set(numbered(0, 1, "old"))
	e.ok(e.swap("a", "", "a").Err)
	e.do("CONFIG", "SET", "maxmemory", "1")
	got, err := e.export(1<<20, func(*Moment) {
		if _, r := e.try(numbered(0, 1, "new")); r.Err == nil || !strings.Contains(r.Err.Error(), "OOM") {
			t.Errorf("a commit got %+v", r)
		}
		e.equal("a local removal", e.swap("a", "a", ""), storage.LocalResult{})
	}, nil)
	e.ok(err)
	e.equal("the export", got, map[string]string{"e:0": "old", "e:a": "a 0 1"})
	e.equal("what remains", e.remains(), []string(nil))
}

// The marks survive this restart, but the scan's cursor does not.
func TestExportFailsAfterARestartOfRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, redistest.AppendOnly())
	e := newExported(open(t, server, server.URL))
	e.set(numbered(0, 1000, "old"))
	_, err := e.export(1<<20, func(*Moment) {}, func(n int) {
		if n == 300 {
			server.Kill()
			server.Restart()
		}
	})
	if !errors.Is(err, errServer) {
		t.Errorf("the export ended with %v", err)
	}
}
