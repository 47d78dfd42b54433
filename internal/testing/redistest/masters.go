package redistest

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	masterCount = 3
	slotCount   = 16384
)

// Nodes is a Redis Cluster of three masters.
type Nodes struct {
	URL string
	// Masters are those that it began with, and Replicas, if any, are theirs in the same order.
	Masters, Replicas []*Server

	t testing.TB
}

// Masters returns a Redis Cluster of three masters with equal shares of the slots.
func Masters(t testing.TB, opts ...Option) *Nodes {
	t.Helper()
	return startNodes(t, 0, opts)
}

// ReplicatedMasters is Masters with a replica each, which is promoted once its
// master has been silent for about two seconds.
func ReplicatedMasters(t testing.TB, opts ...Option) *Nodes {
	t.Helper()
	quick := Args("--cluster-node-timeout", "1500", "--cluster-replica-validity-factor", "0",
		"--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")
	return startNodes(t, masterCount, append([]Option{quick}, opts...))
}

func startNodes(t testing.TB, replicas int, opts []Option) *Nodes {
	t.Helper()
	var all []*Server
	for i := range masterCount + replicas {
		s := startReal(&Server{t: t, cluster: true}, "redis+cluster://", opts)
		s.MustDo("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < masterCount {
			s.MustDo("CLUSTER", "ADDSLOTSRANGE", i*slotCount/masterCount, (i+1)*slotCount/masterCount-1)
		}
		host, port, _ := net.SplitHostPort(s.Addr)
		for _, other := range all {
			other.MustDo("CLUSTER", "MEET", host, port, s.busPort)
		}
		all = append(all, s)
	}
	n := &Nodes{URL: all[0].URL + "?addr=" + all[1].Addr + "&addr=" + all[2].Addr, Masters: all[:masterCount:masterCount], Replicas: all[masterCount:], t: t}
	for i, r := range n.Replicas {
		n.await("a replica to know its master", func() bool {
			_, err := r.Do("CLUSTER", "REPLICATE", n.Masters[i].nodeID())
			return err == nil
		})
	}
	for _, r := range n.Replicas {
		n.await("a replica to be in step", func() bool { return r.says("master_link_status:up", "INFO", "replication") })
	}
	for _, s := range all {
		s.awaitSlots()
		// A master votes only for a node that it knows to be a replica.
		n.await("every node to know the replicas", func() bool {
			return strings.Count(fmt.Sprint(s.MustDo("CLUSTER", "NODES")), "slave ") == replicas
		})
	}
	return n
}

func (s *Server) nodeID() any { return s.MustDo("CLUSTER", "MYID") }

func (s *Server) says(text string, command ...any) bool {
	return strings.Contains(fmt.Sprint(s.MustDo(command...)), text)
}

func (n *Nodes) await(what string, ok func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("waited %s for %s", patience, what)
		}
	}
}

// Home returns the place in Masters of the one that began with the key's slot.
// It asks the first master, which must be running.
func (n *Nodes) Home(key string) int {
	n.t.Helper()
	slot, _ := n.Masters[0].MustDo("CLUSTER", "KEYSLOT", key).(int64)
	return int((slot+1)*masterCount-1) / slotCount
}

// CutReplication keeps a master's later writes from its replica, which can still be promoted.
func (n *Nodes) CutReplication(i int) {
	n.t.Helper()
	n.Replicas[i].MustDo("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
	n.Masters[i].MustDo("CLIENT", "KILL", "TYPE", "replica")
}

// AwaitPromotion waits until a master's replica has taken its place.
func (n *Nodes) AwaitPromotion(i int) {
	n.t.Helper()
	n.await("a promotion", func() bool { return n.Replicas[i].says("role:master", "INFO", "replication") })
}

// Migrate moves the slot of a key between masters as redis-cli does, but one key
// at a time. It calls between after each step that leaves the slot half moved.
func (n *Nodes) Migrate(key string, from, to *Server, between func()) {
	n.t.Helper()
	slot := from.MustDo("CLUSTER", "KEYSLOT", key)
	host, port, _ := net.SplitHostPort(to.Addr)
	to.MustDo("CLUSTER", "SETSLOT", slot, "IMPORTING", from.nodeID())
	from.MustDo("CLUSTER", "SETSLOT", slot, "MIGRATING", to.nodeID())
	for {
		between()
		keys, _ := from.MustDo("CLUSTER", "GETKEYSINSLOT", slot, 1).([]any)
		if len(keys) == 0 {
			break
		}
		from.MustDo("MIGRATE", host, port, "", 0, patience.Milliseconds(), "KEYS", keys[0])
	}
	for _, s := range slices.Concat([]*Server{to, from}, n.Masters) {
		s.MustDo("CLUSTER", "SETSLOT", slot, "NODE", to.nodeID())
	}
}

// Server stands for the whole cluster where a test expects one server. Its Do
// follows MOVED, and runs KEYS and FLUSHALL on every master.
func (n *Nodes) Server() *Server {
	return &Server{URL: n.URL, Addr: n.Masters[0].Addr, t: n.t, dir: n.Masters[0].dir, nodes: n}
}

func (n *Nodes) do(args []any) (value any, err error) {
	name := Command{fmt.Sprint(args[0])}
	keys := []any{}
	for _, s := range n.Masters {
		value, err = s.Do(args...)
		switch {
		case err != nil && strings.HasPrefix(err.Error(), "MOVED"), err == nil && name.Is("flushall"):
		case err == nil && name.Is("keys"):
			more, _ := value.([]any)
			keys = append(keys, more...)
			value = keys
		default:
			return value, err
		}
	}
	return value, err
}

// needsOneServer skips a test that TEST_REDIS has given a whole cluster.
func (s *Server) needsOneServer() {
	s.t.Helper()
	if s.nodes != nil {
		s.t.Skip("this test stops Redis or puts a proxy before it, so it needs a single server")
	}
}
