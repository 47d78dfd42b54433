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
	c.AddSpace(record.Type{Prefix: prefix}, shards)
	_, _, err := e.Apply(e.T.Context(), &c)
	e.OK(err)
}

func (e *exported) acquire(epoch uint64) {
	a := e.Acquire(e.T.Context(), "w", []storage.Claim{{Shard: e.shard, Epoch: epoch}})[0]
	e.OK(a.Err)
	e.fence = a.Fence
}

// try commits values by field, and removes the fields whose value is empty.
func (e *exported) try(values map[string]string) (storage.Commit, storage.Result) {
	// A commit that sends makes the sequence leap, and an export must not take that for commits that passed its mark.
	c := storage.Commit{Shard: e.shard, Fence: e.fence, Floor: max(e.fence.Seq+7, 1_800_000_000_000_000)}
	for field, value := range values {
		op := record.Put(field, []byte(value))
		if value == "" {
			op = record.Delete(field)
		}
		c.Ops = append(c.Ops, op)
	}
	r := e.Commit(e.T.Context(), []storage.Commit{c})[0]
	if r.Err == nil && !r.Held && !r.Fenced {
		e.fence = c.After()
	}
	return c, r
}

func (e *exported) set(values map[string]string) storage.Commit {
	e.T.Helper()
	c, r := e.try(values)
	e.Equal("the commit's result", r, storage.Result{})
	return c
}

func (e *exported) swap(id, base, version string) storage.LocalResult {
	w := &record.Write{ID: id, Entity: record.Entity{Version: version, State: []byte("1")}}
	return e.Local(e.T.Context(), 0, []storage.LocalOp{{Shard: e.ShardKey("p", 1), ID: id, Base: base, Write: w}})[0]
}

// export calls between after the moment, and during after each field.
func (e *exported) export(limit int64, between func(*Moment), during func(n int)) (map[string]string, error) {
	got := map[string]string{}
	err := e.AtOneMoment(e.T.Context(), limit, func(ctx context.Context, m *Moment) error {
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
	e.T.Helper()
	if _, err := e.export(limit, between, nil); !errors.Is(err, want) {
		e.T.Fatalf("the export ended with %v, want %v", err, want)
	}
	e.Equal("what remains", e.remains(), []string(nil))
}

// markFor gives the shards the marks of an export that then dies.
func (e *exported) markFor(life time.Duration, steps ...string) marker {
	m := marker{e.Store, record.NewID()}
	for _, step := range steps {
		_, err := m.each(e.T.Context(), []record.ShardKey{e.shard, e.ShardKey("p", 1)}, step, life.Milliseconds(), 1<<20)
		e.OK(err)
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
	e.OK(e.swap("changed", "", "a").Err)
	e.OK(e.swap("removed", "", "a").Err)
	want["e:changed"], want["e:removed"] = "a 0 1", "a 0 1"
	got, err := e.export(1<<30, func(*Moment) {
		first := e.set(map[string]string{"e:0": "new", "e:1": "", "e:born": "new", "f:q:0": "7"})
		e.Equal("the resent commit", e.Commit(e.T.Context(), []storage.Commit{first}), []storage.Result{{}})
		e.acquire(2)
		e.set(map[string]string{"e:0": "newer", "e:1": "back", "e:born": "newer"})
		for _, r := range []storage.LocalResult{e.swap("changed", "a", "b"), e.swap("removed", "a", ""), e.swap("added", "", "a")} {
			e.Equal("a local write", r, storage.LocalResult{})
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
	e.OK(err)
	if !maps.Equal(got, want) {
		e.T.Errorf("the export has %d fields, want %d; e:0 is %q", len(got), len(want), got["e:0"])
	}
	e.Equal("what remains", e.remains(), []string(nil))
	e.Equal("the live value", e.do("HGET", string(e.shard), "e:0"), "newer")
}

func testHold(e *exported) {
	applied := e.set(map[string]string{"e:a": "1"})
	m := e.markFor(time.Minute, "hold")
	_, r := e.try(map[string]string{"e:a": "2"})
	e.Equal("a write", r, storage.Result{Held: true})
	e.Equal("a local write", e.swap("b", "", "a").Held, true)
	e.Equal("a repeat", e.Commit(e.T.Context(), []storage.Commit{applied}), []storage.Result{{}})
	read := e.Commit(e.T.Context(), []storage.Commit{{Shard: e.shard, Fence: e.fence, Gets: [][]string{{"e:a"}}}})[0]
	e.Equal("a read", read, storage.Result{Reads: storage.Reads{Got: []storage.Got{{Values: [][]byte{[]byte("1")}}}}})

	e.age(2 * time.Minute)
	e.set(map[string]string{"e:a": "2"})
	// Not even a clock that goes back makes the mark whole again.
	e.age(0)
	states, err := m.each(e.T.Context(), []record.ShardKey{e.shard}, "copy", 1000)
	e.OK(err)
	e.Equal("the fault", states[0].fault, errLapsed)
}

func testExportFaults(e *exported) {
	big := strings.Repeat("x", 1000)
	e.set(numbered(0, 10, big))
	e.wantFailure(ErrOverflow, savedShares*2500, func(*Moment) {
		for i := range 10 {
			e.set(numbered(i, i+1, "small"))
		}
		e.Equal("the values saved", len(slices.DeleteFunc(e.remains(), func(f string) bool { return !strings.HasPrefix(f, "#old") })), 2)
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
	e.wantFailure(errGone, 1<<20, func(*Moment) { e.OK(e.Sweep(e.T.Context(), "p", record.Retired{Generation: 1, Unswept: 2})) })
}

func testDeadExport(e *exported) {
	for _, tidy := range []func(){
		func() { e.OK(e.tidyExport(e.T.Context())) },
		func() {
			got, err := e.export(1<<20, func(*Moment) {}, nil)
			e.OK(err)
			e.Equal("the next export", got, numbered(0, 700, "new"))
		},
	} {
		e.set(numbered(0, 700, "old"))
		_, err := e.markFor(time.Minute, "hold", "copy").lease(e.T.Context(), "take")
		e.OK(err)
		e.set(numbered(0, 700, "new"))
		e.OK(e.tidyExport(e.T.Context()))
		e.Equal("the remains of an export that may be alive", len(e.remains()), 703)
		e.do("HSET", e.keys.export(), "lease", "1 dead")
		tidy()
		e.Equal("what remains", e.remains(), []string(nil))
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
			e.T.Fatalf("the second export did not wait: %v", err)
		case <-time.After(2 * turnPoll):
		}
	}, nil)
	e.OK(errors.Join(err, <-second))
	e.Equal("the first export", got, numbered(0, 1, "old"))
}

func TestExportHoldsATypeThatAppearsAsItBegins(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	e, proxy := newExported(open(t, server, server.URL)), server.Proxy()
	s, err := Open(proxy.URL, e.keys.cluster)
	e.OK(err)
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
	e.OK(<-done)
}

func TestExportHasTheRowsOfItsMomentDespiteASweep(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	e := newExported(open(t, server, server.URL))
	commit := func(sweep int, ops ...record.Op) int {
		c := storage.Commit{Shard: e.shard, Fence: e.fence, Ops: ops, Sweep: sweep}
		result := e.Send(c)
		e.OK(result.Err)
		e.fence = c.After()
		return result.Swept
	}
	dead, live := (&record.Table{Name: "t", Life: "1"}).Of("a"), (&record.Table{Name: "t", Life: "2"}).Of("a")
	for _, rows := range []record.Rows{dead, live} {
		commit(0, record.Put(rows.Field("k"), []byte("1")), record.List(rows.Field("k")))
	}
	commit(0, dead.Discard()...)
	got, err := e.export(1<<20, func(*Moment) {
		commit(0, live.Discard()...)
		e.Equal("the rows swept", commit(1<<20), 2)
	}, nil)
	e.OK(err)
	e.Equal("the export", got, map[string]string{live.Field("k"): "1"})
}

func TestExportOfAFullRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	e := newExported(open(t, server, server.URL))
	e.set(numbered(0, 1, "old"))
	e.OK(e.swap("a", "", "a").Err)
	e.do("CONFIG", "SET", "maxmemory", "1")
	got, err := e.export(1<<20, func(*Moment) {
		if _, r := e.try(numbered(0, 1, "new")); r.Err == nil || !strings.Contains(r.Err.Error(), "OOM") {
			t.Errorf("a commit got %+v", r)
		}
		e.Equal("a local removal", e.swap("a", "a", ""), storage.LocalResult{})
	}, nil)
	e.OK(err)
	e.Equal("the export", got, map[string]string{"e:0": "old", "e:a": "a 0 1"})
	e.Equal("what remains", e.remains(), []string(nil))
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
