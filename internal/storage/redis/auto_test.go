package redis

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// following opens a store as a worker with the default settings does.
func following(t *testing.T, server *redistest.Server) fixture {
	t.Helper()
	f := open(t, server, server.URL)
	f.keys.cluster = "shared"
	f.FollowReplicas(slog.New(slog.DiscardHandler))
	return f
}

// waits reports whether the first script to reach a shard's master waited for a replica in vain.
func (f fixture) waits(shard int) bool {
	f.T.Helper()
	var err error
	f.Eventually("a script to reach Redis", func() bool {
		err = f.Local(f.T.Context(), 0, []storage.LocalOp{{Load: true, Shard: f.ShardKey("t", shard), ID: "x"}})[0].Err
		return err == nil || errors.Is(err, storage.ErrNoReplica)
	})
	return err != nil
}

// awaitProtection waits for the mark too, as a replica that is merely listed already makes a master Replicated.
func (f fixture) awaitProtection(want Protection) {
	f.T.Helper()
	f.Eventually("every master to be protected as expected", func() bool {
		masters, err := f.Health(f.T.Context(), false)
		for _, m := range masters {
			if m.Protection != want || len(m.marks.behind) > 0 || want == Replicated && m.marks.newest.State != markReplicated {
				return false
			}
		}
		return err == nil
	})
}

func follow(f fixture, replica, master *redistest.Server) {
	host, port, _ := net.SplitHostPort(master.Addr)
	master.MustDo("CONFIG", "SET", "repl-diskless-sync", "no")
	replica.MustDo("REPLICAOF", host, port)
	f.Eventually("the replica to be in step", func() bool {
		return strings.Contains(replica.MustDo("INFO", "replication").(string), "master_link_status:up")
	})
}

func TestARestartKeepsTheMark(t *testing.T) {
	t.Parallel()
	// A restart from a snapshot shifts the replication ids as a promotion does.
	for name, kept := range map[string]redistest.Option{"append-only file": redistest.AppendOnly(), "snapshot": redistest.NoAppendOnly()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master := redistest.Real(t, kept)
			running := following(t, master)
			replica := master.AddReplica()
			running.awaitProtection(Replicated)
			replica.Kill()
			master.MustDo("SAVE")
			master.Restart()
			running.Equal("whether a running worker waits", running.waits(0), true)
			running.Equal("whether a new worker waits", following(t, master).waits(0), true)

			forgot, err := running.ForgetReplicas(t.Context())
			if name == "snapshot" {
				running.Equal("the refusal", []error{err, forgot[0].Err}, []error{nil, errWouldBeUnprotected})
				return
			}
			running.Equal("what was forgotten", forgot, []Forgetting{{Address: master.Addr, Forgotten: true}})
			running.Eventually("the worker to heed it", func() bool { return !running.waits(0) })
		})
	}
}

func TestOnlyAPromotionLiftsTheMark(t *testing.T) {
	t.Parallel()
	a := redistest.Real(t, redistest.AppendOnly())
	b := a.AddReplica()
	first := following(t, a)
	first.Equal("whether it waits in vain with a replica", first.waits(0), false)
	first.awaitProtection(Replicated)
	first.Close()

	// No worker sees the other's time as master, so the mark that comes back is a's own.
	open(t, b, b.URL).Eventually("the mark to be copied", func() bool { return b.MustDo("DBSIZE") == int64(1) })
	b.MustDo("REPLICAOF", "NO", "ONE")
	first.Equal("whether the deposed master waits", following(t, a).waits(0), true)
	follow(first, a, b)
	a.MustDo("REPLICAOF", "NO", "ONE")
	f := following(t, a)
	f.Equal("whether it waits once promoted again", f.waits(0), false)

	f.Eventually("the append-only file to be rewritten after the synchronization", func() bool {
		return strings.Contains(a.MustDo("INFO", "persistence").(string), "aof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0")
	})
	a.Restart()
	f.Equal("whether it waits after a restart", f.waits(0), false)
	follow(f, b, a)
	f.awaitProtection(Replicated)
	b.Kill()
	f.Eventually("the running worker to wait again", func() bool { return f.waits(0) })
}

func TestAPromotedMasterKeepsItsOwnMark(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t).AddReplica()
	master.MustDo("REPLICAOF", "NO", "ONE")
	f := following(t, master)
	f.awaitProtection(Promoted)
	replica := master.AddReplica()
	f.awaitProtection(Replicated)
	replica.Kill()
	f.Equal("whether it waits", following(t, master).waits(0), true)

	// Dropping the backlog gives the master a new replication id.
	master.MustDo("CONFIG", "SET", "repl-backlog-ttl", 1)
	f.Eventually("the backlog to be dropped", func() bool {
		return strings.Contains(master.MustDo("INFO", "replication").(string), "repl_backlog_active:0")
	})
	f.Equal("whether it still waits", following(t, master).waits(0), true)
}

func TestACopierIsNoReplica(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t, redistest.Args("--repl-diskless-sync", "no"))
	// This is what redis-cli --rdb sends, from one that is slow to hang up.
	copier, err := net.Dial("tcp", master.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = copier.Close() }()
	if _, err := copier.Write([]byte("SYNC\r\n")); err != nil {
		t.Fatal(err)
	}
	open(t, master, master.URL).Eventually("the copier to look like a replica", func() bool {
		return strings.Contains(master.MustDo("INFO", "replication").(string), "state=online")
	})
	f := following(t, master)
	f.Equal("whether it waits", f.waits(0), false)
	f.Equal("the marks", f.do("EXISTS", f.keys.marks("master")), int64(0))
}

func TestALoneRedisPaysNothing(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t)
	proxy := master.Proxy()
	extra := proxy.Inject(redistest.Rule{Match: func(c redistest.Command) bool {
		return c.Is("wait") || c.Is("evalsha") && c[1] == confirmable[commitScript].Hash()
	}})
	f := open(t, master, proxy.URL)
	f.FollowReplicas(slog.New(slog.DiscardHandler))
	c := f.Own(0, 1)
	f.Equal("a repeat and a read", f.States(f.Pass(&c, put("x", "1")), "x"), []string{"1"})
	f.Own(0, 2)
	f.Equal("a late commit is fenced", f.Send(c).Fenced, true)
	f.Equal("the WAITs and dummy writes", extra.Hits(), 0)

	master.MustDo("CONFIG", "SET", "appendonly", "no")
	f.Eventually("nothing to be acknowledged without the file", func() bool { return f.waits(0) })
}

func TestWithoutINFOTheSentinelsProveAPromotion(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	w := redistest.Watch(t)
	for _, s := range []*redistest.Server{w.Master, w.Replica} {
		s.MustDo("ACL", "SETUSER", "blind", "on", ">secret", "~*", "+@all", "-info", "-config")
	}
	w.Master.URL += "&username=blind&password=secret"
	f := following(t, w.Master)
	f.awaitProtection(Replicated)
	w.AwaitAcquaintance()
	w.CutReplication()
	f.Equal("whether a new worker waits", following(t, w.Master).waits(0), true)
	w.Master.Kill()
	w.AwaitPromotion()
	f.Eventually("the promoted master to go on alone", func() bool { return !f.waits(0) })
}

func TestAMarkStaysWithItsMasterWhenSlotsMove(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	nodes := redistest.ReplicatedMasters(t, redistest.Args("--cluster-node-timeout", "60000"))
	f := following(t, nodes.Server())
	f.awaitProtection(Replicated)
	cut, lone := nodes.Masters[0], nodes.Masters[1]
	nodes.CutReplication(1)
	forgot, _ := f.ForgetReplicas(t.Context())
	for _, r := range forgot {
		f.Equal("whether "+r.Address+" forgot", r.Forgotten, r.Address == lone.Addr)
	}
	shard := 0
	for nodes.Home(string(f.ShardKey("t", shard))) != 1 {
		shard++
	}
	_, keys := f.markPlaces(cut.Addr)
	f.Close()

	nodes.CutReplication(0)
	nodes.Migrate(keys[0], cut, lone, func() {})
	f = following(t, nodes.Server())
	f.Equal("whether the master that got a copy waits", f.waits(shard), false)
	nodes.Migrate(string(f.ShardKey("t", shard)), lone, cut, func() {})
	f.Equal("whether a shard waits on the master that lost one", f.waits(shard), true)
}
