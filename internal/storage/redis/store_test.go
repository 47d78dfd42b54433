package redis

import (
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/storagetest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// fixture is a Store with a cluster name of its own, and its server.
type fixture struct {
	storagetest.Fixture
	*Store
	server *redistest.Server
}

var put = storagetest.Put

func open(t *testing.T, server *redistest.Server, url string) fixture {
	t.Helper()
	return openCluster(t, server, url, record.NewID())
}

func openCluster(t *testing.T, server *redistest.Server, url, cluster string) fixture {
	t.Helper()
	s, err := Open(url, cluster)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return fixture{storagetest.Fixture{T: t, S: s}, s, server}
}

func (f fixture) do(args ...any) any {
	f.T.Helper()
	value, err := f.server.Do(args...)
	f.OK(err)
	return value
}

// documentedUser makes the user that docs/security.md describes, and returns its URL.
func documentedUser(t *testing.T, server *redistest.Server) string {
	page, err := os.ReadFile("../../../docs/security.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range regexp.MustCompile(`# (?:every Redis server|Redis Cluster).*\n(ACL SETUSER .*)`).FindAllSubmatch(page, -1) {
		var command []any
		// Each test has another cluster name.
		for word := range strings.FieldsSeq(strings.Replace(string(rule[1]), "~shardkeel:", "~", 1)) {
			command = append(command, word)
		}
		server.MustDo(command...)
	}
	return strings.Replace(server.URL, "://", "://shardkeel:PASSWORD@", 1)
}

// TestDriver runs the suite, and the cases that only Redis has, on each kind of server. A real
// one allows only the documented commands. Some cases flush or fill the server, so they run in turn.
func TestDriver(t *testing.T) {
	t.Parallel()
	const replicated = "with a replica"
	for name, start := range map[string]func(testing.TB, ...redistest.Option) *redistest.Server{
		"real":     redistest.Real,
		"cluster":  redistest.Cluster,
		"embedded": func(t testing.TB, _ ...redistest.Option) *redistest.Server { return redistest.Embedded(t) },
		replicated: func(t testing.TB, _ ...redistest.Option) *redistest.Server { return redistest.Watch(t).Master },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			url := server.URL
			if server.IsReal() && name != replicated {
				url = documentedUser(t, server)
			}
			connect := func(t *testing.T, cluster string) fixture {
				f := openCluster(t, server, url, cluster)
				if name == replicated {
					f.RequireReplica(slog.New(slog.DiscardHandler))
				}
				return f
			}
			storagetest.Run(t, func() storagetest.Cluster {
				cluster := record.NewID()
				return storagetest.Cluster{
					Connect: func(t *testing.T) storage.Store { return connect(t, cluster).Store },
					Wipe:    func() { server.MustDo("FLUSHALL") },
				}
			})
			t.Run("like the memory driver", func(t *testing.T) {
				storagetest.Compare(t, connect(t, record.NewID()).Store, memory.New().Connect())
			})
			for name, run := range redisCases {
				t.Run(name, func(t *testing.T) { run(connect(t, record.NewID())) })
			}
		})
	}
}

var redisCases = map[string]func(fixture){
	"acquire twice and late":        testAcquireAgain,
	"a key of another type":         testShardsFailApart,
	"a damaged fence":               testDamagedFence,
	"nothing is left behind":        testNothingIsLeftBehind,
	"script flush":                  testScriptFlush,
	"a trimmed stream":              testTrimmedStream,
	"a quiet stream":                testQuietStream,
	"heartbeats across clock steps": testBeatsAcrossClockSteps,
	"reports are removed":           testReportsAreRemoved,
	"run marks lapse":               testRunMarksLapse,
	"stored values":                 testStoredValues,
	"full":                          testFull,
}

func testFull(f fixture) {
	if !f.server.IsReal() {
		return // the embedded store has no limit
	}
	a, b := f.Own(0, 1), f.Own(1, 1)
	f.Pass(&a, put("x", "1"), put("y", "1"))
	f.Join("w1")
	f.do("CONFIG", "SET", "maxmemory", 1)
	defer f.do("CONFIG", "SET", "maxmemory", 0)

	write, other := a, b
	write.Writes, other.Writes = []record.Write{put("x", "2"), {ID: "y"}}, []record.Write{put("x", "2")}
	other.Ops = []record.Op{record.Schedule("x:x", 5), record.Append("entry"), record.List("row")}
	check, forced := f.Own(2, 1), f.Own(3, 1)
	forced.Forced, forced.Writes, forced.Ops = true, []record.Write{put("x", "3")}, other.Ops
	before, err := f.Refusals(f.T.Context(), a.Shard)
	f.OK(err)
	// Redis itself would let everything through that follows the forced commit.
	results := f.Commit(f.T.Context(), []storage.Commit{check, forced, write, other})
	after, err := f.Refusals(f.T.Context(), a.Shard)
	f.OK(err)
	f.Equal("the refusals have grown", after > before, true)
	f.Equal("a check and a forced commit beside refused writes", results[:2], []storage.Result{{}, {}})
	for _, err := range []error{results[2].Err, results[3].Err, f.TryWrite(f.T.Context(), a.Shard)} {
		if !errors.Is(err, storage.ErrNoMemory) {
			f.T.Fatalf("a write gave %v, want a refusal for memory", err)
		}
	}
	f.Equal("states", f.States(a, "x", "y"), []string{"1", "1"})
	f.Equal("states under a new owner", f.States(f.Own(0, 2), "x", "y"), []string{"1", "1"})

	_, err = f.Beat(f.T.Context(), "w1", time.Hour)
	f.OK(err)
	f.OK(f.Report(f.T.Context(), storage.Report{Observer: "w1"}, time.Hour))
	f.Join("w2")
	_, err = f.MarkRuns(f.T.Context(), "w1", []storage.RunStep{{Verb: storage.BeginRun, Message: "m"}})
	f.OK(err)
	f.Equal("the refused commit's sorted sets", f.do("EXISTS", scheduleKey(b.Shard), queueKey(b.Shard), orderKey(b.Shard)), int64(0))

	f.do("CONFIG", "SET", "maxmemory", 0)
	f.Equal("the resend", f.Send(other), storage.Result{})
}

func TestRecoversAtOnceAfterARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, redistest.AppendOnly())
	f := open(t, server, server.URL)
	c := f.Own(0, 1)
	f.Pass(&c, put("x", "1"))
	server.Kill()
	// Enough failed dials for a pool to stop dialling.
	for range 4 * poolSize {
		if f.Send(c).Err == nil {
			t.Fatal("a dead server answered")
		}
	}
	server.Restart()
	f.Equal("the first read", f.States(c, "x"), []string{"1"})
}

func TestLostReplyIsAppliedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := server.Proxy()
	f := open(t, server, proxy.URL)
	c := f.Own(0, 1)
	c.Writes = []record.Write{put("x", "1")}
	proxy.Inject(redistest.Rule{Match: redistest.Command.IsScript, Action: redistest.DropReply, Times: 1})
	if f.Send(c).Err == nil {
		t.Fatal("the client resent by itself")
	}
	f.Equal("the resend", f.Send(c), storage.Result{})
	f.Equal("the sequence", f.Own(0, 2).Fence.Seq, uint64(1))
}

// The proxy stands for a name that moves to the new master in a failover.
func TestLeavesAMasterThatBecameAReplica(t *testing.T) {
	t.Parallel()
	for name, writes := range map[string][]record.Write{"read": nil, "write": {put("x", "1")}} {
		t.Run(name, func(t *testing.T) {
			old, promoted := redistest.Real(t), redistest.Real(t)
			proxy := old.Proxy()
			f := open(t, old, proxy.URL)
			c := f.Own(0, 1)
			c.Writes = writes
			promoted.MustDo("HSET", c.Shard, "#fence", c.Fence.Encode())
			// Its master is out of reach, so the replica keeps its stale data.
			away := promoted.Proxy()
			away.Refuse()
			host, port, _ := strings.Cut(away.Addr, ":")
			f.do("REPLICAOF", host, port)
			proxy.Retarget(promoted.Addr)
			if r := f.Send(c); r.Err == nil {
				t.Fatalf("a replica answered: %+v", r)
			}
			f.Equal("the resend", f.Send(c), storage.Result{})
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

func TestEveryMasterMustAllowTheCommands(t *testing.T) {
	t.Parallel()
	nodes := redistest.Masters(t)
	f := open(t, nodes.Server(), nodes.Server().URL)
	f.OK(f.tryCommands(t.Context()))
	for _, master := range nodes.Masters {
		master.MustDo("ACL", "SETUSER", "default", "-zrangebylex")
		f.Equal("denied", errors.Is(f.CheckCommands(t.Context()), ErrDenied), true)
		master.MustDo("ACL", "SETUSER", "default", "+zrangebylex")
	}
}

func TestOtherRefusalsAreNotBlamedOnACommand(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	server.MustDo("ACL", "SETUSER", "stranger", "on", ">p", "~other:*", "+@all")
	for _, url := range []string{server.URL + "/99", "redis://stranger:p@" + server.Addr} {
		f := open(t, server, url)
		f.Equal("refused", f.tryCommands(t.Context()) != nil, true)
		f.OK(f.CheckCommands(t.Context()))
	}
}
