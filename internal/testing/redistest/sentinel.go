package redistest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Watched is a master and its replica under three Sentinels. They fail over
// only in AwaitPromotion, so a busy machine cannot set off a failover by itself.
type Watched struct {
	// Master is the first master. Its URL names the Sentinels.
	Master    *Server
	Replica   *Server
	Sentinels []*Server
	// Replication carries the replica's link. BlackHole cuts it, and neither end notices.
	Replication *Proxy

	t testing.TB
}

// Watch starts a Watched, and waits until the replica confirms writes. The
// options are the master's. See Require for what happens without redis-server.
func Watch(t testing.TB, opts ...Option) *Watched {
	t.Helper()
	w := &Watched{t: t, Master: Real(t, opts...)}
	w.Replication = NewTCPProxy(t, w.Master.Addr)
	w.Replica = w.Master.replicaVia(w.Replication.Addr)

	// Told of the replica and of those before them, the Sentinels need not wait to find out.
	spaced := func(s *Server) string { return strings.Replace(s.Addr, ":", " ", 1) }
	config := fmt.Sprintf("sentinel monitor main %s 2\nsentinel known-replica main %s\n", spaced(w.Master), spaced(w.Replica))
	var addrs []string
	for i := range 3 {
		id, file := fmt.Sprintf("%040d", i+1), filepath.Join(t.TempDir(), "sentinel.conf")
		if err := os.WriteFile(file, []byte(config+"sentinel myid "+id+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		s := startReal(&Server{t: t, sentinel: file}, "redis://", nil)
		config += fmt.Sprintf("sentinel known-sentinel main %s %s\n", spaced(s), id)
		w.Sentinels, addrs = append(w.Sentinels, s), append(addrs, s.Addr)
	}
	w.Master.URL = "redis+sentinel://" + addrs[0] + "?master_name=main&addr=" + strings.Join(addrs[1:], "&addr=")
	return w
}

// AddReplica starts a replica of a real server, and waits until it confirms writes.
func (s *Server) AddReplica() *Server {
	s.t.Helper()
	return s.replicaVia(s.Addr)
}

func (s *Server) replicaVia(addr string) *Server {
	s.t.Helper()
	// A sync through a file starts at once, and needs no acknowledgement to end.
	s.MustDo("CONFIG", "SET", "repl-diskless-sync", "no")
	host, port, _ := net.SplitHostPort(addr)
	replica := Real(s.t, Args("--replicaof", host, port))
	waitUntil(s.t, "the replica to be in step", func() bool { return replica.replication("master_link_status") == "up" })
	return replica
}

// replication returns one field of INFO replication.
func (s *Server) replication(field string) string {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.MustDo("INFO", "replication").(string), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// CutReplication waits until the replica has all that was written so far, and
// lets nothing later reach it.
func (w *Watched) CutReplication() {
	w.t.Helper()
	offset := func(s *Server) (n int64) {
		_, _ = fmt.Sscan(s.replication("master_repl_offset"), &n)
		return n
	}
	written := offset(w.Master)
	waitUntil(w.t, "the replica to catch up", func() bool { return offset(w.Replica) >= written })
	w.Replication.BlackHole()
}

// AwaitAcquaintance waits until the Sentinels know each other, which takes
// about two seconds from their start. Call it before the master fails.
func (w *Watched) AwaitAcquaintance() {
	w.t.Helper()
	waitUntil(w.t, "the Sentinels to meet", func() bool {
		return !slices.ContainsFunc(w.Sentinels, func(s *Server) bool {
			return len(s.MustDo("SENTINEL", "SENTINELS", "main").([]any)) < len(w.Sentinels)-1
		})
	})
}

// AwaitPromotion makes the Sentinels quick to give up on a master that has been
// killed or frozen, and returns when the replica has become one. It leaves out
// the Sentinels that have failed too.
func (w *Watched) AwaitPromotion(failed ...*Server) {
	w.t.Helper()
	for _, s := range w.Sentinels {
		if !slices.Contains(failed, s) {
			s.MustDo("SENTINEL", "SET", "main", "down-after-milliseconds", 1000, "failover-timeout", 2000)
		}
	}
	waitUntil(w.t, "the replica's promotion", func() bool {
		// A promotion closes the server's connections, so an error means nothing.
		info, _ := w.Replica.Do("INFO", "replication")
		return strings.Contains(fmt.Sprint(info), "role:master")
	})
}

func waitUntil(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}
