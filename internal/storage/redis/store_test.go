package redis

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// fixture is a Store with a cluster name of its own, and its server.
type fixture struct {
	*Store
	t      *testing.T
	server *redistest.Server
}

// TestScripts runs every case on each kind of server. The cases share the
// server, and some flush or fill it, so they run in turn.
func TestScripts(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name string
		run  func(fixture)
	}{
		{"acquire", testAcquire},
		{"acquire twice and late", testAcquireAgain},
		{"commit twice and late", testCommitAgain},
		{"shards fail apart", testShardsFailApart},
		{"big batch", testBigBatch},
		{"load budget", testLoadBudget},
		{"damaged records", testDamage},
		{"script flush", testScriptFlush},
		{"changes twice and late", testChanges},
		{"change without edits", testChangeWithoutEdits},
		{"broken stream", testBrokenStream},
		{"newer format", testNewerFormat},
		{"heartbeats", testBeats},
		{"reports", testReports},
		{"stored values", testStoredValues},
		{"local entities", testLocal},
		{"generations", testGenerations},
		{"timed lock", testTimed},
		{"full", testFull},
	}
	for name, start := range map[string]func(testing.TB, ...redistest.Option) *redistest.Server{
		"real":     redistest.Real,
		"cluster":  redistest.Cluster,
		"embedded": func(t testing.TB, _ ...redistest.Option) *redistest.Server { return redistest.Embedded(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) { c.run(open(t, server, server.URL)) })
			}
		})
	}
}

func open(t *testing.T, server *redistest.Server, url string) fixture {
	t.Helper()
	s, err := Open(url, record.NewID())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return fixture{s, t, server}
}

func (f fixture) do(args ...any) any {
	f.t.Helper()
	value, err := f.server.Do(args...)
	f.ok(err)
	return value
}

func (f fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) equal(what string, got, want any) {
	f.t.Helper()
	if !reflect.DeepEqual(got, want) {
		f.t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (f fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func testFull(f fixture) {
	if !f.server.IsReal() {
		return // the embedded store has no limit
	}
	a, b := f.own(0, 1), f.own(1, 1)
	f.pass(&a, put("x", "1"), put("y", "1"))
	f.join("w1")
	f.do("CONFIG", "SET", "maxmemory", 1)
	defer f.do("CONFIG", "SET", "maxmemory", 0)

	write, other := a, b
	write.Writes, other.Writes = []record.Write{put("x", "2"), {ID: "y"}}, []record.Write{put("x", "2")}
	results := f.Commit(f.t.Context(), []storage.Commit{f.own(2, 1), write, other})
	f.equal("a check beside refused writes", results[0], storage.Result{})
	for _, r := range results[1:] {
		if r.Err == nil || !strings.Contains(r.Err.Error(), "OOM") {
			f.t.Fatalf("a write gave %+v, want OOM", r)
		}
	}
	f.equal("states", f.states(a, "x", "y"), []string{"1", "1"})
	f.equal("states under a new owner", f.states(f.own(0, 2), "x", "y"), []string{"1", "1"})

	_, err := f.Beat(f.t.Context(), "w1", time.Hour)
	f.ok(err)
	f.ok(f.Report(f.t.Context(), storage.Report{Observer: "w1"}, time.Hour))
	f.join("w2")

	f.do("CONFIG", "SET", "maxmemory", 0)
	f.equal("the resend", f.commit(other), storage.Result{})
}

func TestRecoversAtOnceAfterARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, redistest.AppendOnly())
	f := open(t, server, server.URL)
	c := f.own(0, 1)
	f.pass(&c, put("x", "1"))
	server.Kill()
	// Enough failed dials for a pool to stop dialling.
	for range 4 * poolSize {
		if f.commit(c).Err == nil {
			t.Fatal("a dead server answered")
		}
	}
	server.Restart()
	f.equal("the first read", f.states(c, "x"), []string{"1"})
}

func TestLostReplyIsAppliedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := server.Proxy()
	f := open(t, server, proxy.URL)
	c := f.own(0, 1)
	c.Writes = []record.Write{put("x", "1")}
	proxy.Inject(redistest.Rule{Match: redistest.Command.IsScript, Action: redistest.DropReply, Times: 1})
	if f.commit(c).Err == nil {
		t.Fatal("the client resent by itself")
	}
	f.equal("the resend", f.commit(c), storage.Result{})
	f.equal("the sequence", f.own(0, 2).Fence.Seq, uint64(1))
}

// The proxy stands for a name that moves to the new master in a failover.
func TestLeavesAMasterThatBecameAReplica(t *testing.T) {
	t.Parallel()
	for name, writes := range map[string][]record.Write{"read": nil, "write": {put("x", "1")}} {
		t.Run(name, func(t *testing.T) {
			old, promoted := redistest.Real(t), redistest.Real(t)
			proxy := old.Proxy()
			f := open(t, old, proxy.URL)
			c := f.own(0, 1)
			c.Writes = writes
			promoted.MustDo("HSET", c.Shard, "#fence", c.Fence.Encode())
			// Its master is out of reach, so the replica keeps its stale data.
			away := promoted.Proxy()
			away.Refuse()
			host, port, _ := strings.Cut(away.Addr, ":")
			f.do("REPLICAOF", host, port)
			proxy.Retarget(promoted.Addr)
			if r := f.commit(c); r.Err == nil {
				t.Fatalf("a replica answered: %+v", r)
			}
			f.equal("the resend", f.commit(c), storage.Result{})
		})
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	t.Parallel()
	for _, url := range []string{
		"redis://:hunter2@127.0.0.1:port",
		"redis://:hunter2%zz@127.0.0.1",
		"redis://:12/hunter2@127.0.0.1",
		"redis://:12?hunter2@127.0.0.1",
		"redis://:12#hunter2@127.0.0.1",
		"redis+cluster://:12?hunter2@127.0.0.1",
		"redis+sentinel://127.0.0.1?master_name=m&password=a&hunter2",
		"redis+sentinel://:hunter2@127.0.0.1",
		"redis+other://:hunter2@127.0.0.1",
		"user:a+hunter2@127.0.0.1",
		"hunter2:a@127.0.0.1",
	} {
		if _, err := Open(url, "c"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
	server := redistest.Start(t)
	proxy := server.Proxy()
	proxy.Refuse()
	for _, addr := range []string{server.Addr, proxy.Addr} {
		_, err := open(t, server, "redis://nobody:hunter2@"+addr).Snapshot(t.Context())
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
}
