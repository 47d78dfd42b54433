package redis

import (
	"maps"
	"net"
	"slices"
	"sort"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// slotMap is what one node of a Redis Cluster said of the slots. It is never changed.
type slotMap struct {
	ranges   []redis.ClusterSlot // in order, each with its master first
	masters  map[string]bool
	outdated chan struct{}
}

// newSlotMap reads the answer of the node at origin.
func newSlotMap(ranges []redis.ClusterSlot, origin string) *slotMap {
	m := &slotMap{masters: map[string]bool{}, outdated: make(chan struct{})}
	m.ranges = slices.DeleteFunc(ranges, func(r redis.ClusterSlot) bool { return len(r.Nodes) == 0 })
	slices.SortFunc(m.ranges, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
	originHost, _, _ := net.SplitHostPort(origin)
	for _, r := range m.ranges {
		for i, node := range r.Nodes {
			// A node that does not know its own address means the one that was dialled.
			host, port, _ := net.SplitHostPort(node.Addr)
			if host == "" || isLoopback(host) && !isLoopback(originHost) {
				r.Nodes[i].Addr = net.JoinHostPort(originHost, port)
			}
		}
		m.masters[r.Nodes[0].Addr] = true
	}
	return m
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// routesAs reports whether every slot has the same master in both.
func (m *slotMap) routesAs(other *slotMap) bool {
	return slices.EqualFunc(m.ranges, other.ranges, func(a, b redis.ClusterSlot) bool {
		return a.Start == b.Start && a.End == b.End && a.Nodes[0].Addr == b.Nodes[0].Addr
	})
}

// nodes lists the masters, their replicas and some more addresses, in order.
func (m *slotMap) nodes(more []string) []string {
	all := map[string]bool{}
	for _, r := range m.ranges {
		for _, node := range r.Nodes {
			all[node.Addr] = true
		}
	}
	for _, addr := range more {
		all[addr] = true
	}
	return slices.Sorted(maps.Keys(all))
}

// withHost restores a loopback host, which go-redis strips from slots that it is given.
func (m *slotMap) withHost(addr string) string {
	if port, stripped := strings.CutPrefix(addr, ":"); stripped {
		for _, node := range m.nodes(nil) {
			if host, nodePort, _ := net.SplitHostPort(node); nodePort == port && isLoopback(host) {
				return node
			}
		}
	}
	return addr
}

// masterOf is empty for a key whose slot has no master.
func (m *slotMap) masterOf(key string) string {
	slot := slotOf(key)
	i := sort.Search(len(m.ranges), func(i int) bool { return m.ranges[i].End >= slot })
	if i == len(m.ranges) || m.ranges[i].Start > slot {
		return ""
	}
	return m.ranges[i].Nodes[0].Addr
}

// slotOf is the CRC-16/XMODEM of a key's hash tag, which go-redis does not export.
func slotOf(key string) int {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		crc = addToCRC(crc, key[i])
	}
	return int(crc % slotCount)
}

func addToCRC(crc uint16, b byte) uint16 {
	crc ^= uint16(b) << 8
	for range 8 {
		crc = crc<<1 ^ (crc>>15)*0x1021
	}
	return crc
}

// Lane names the master that has a shard, as far as is known. It is empty
// except on a Redis Cluster, and does not block.
func (s *Store) Lane(shard record.ShardKey) string {
	if via(s).masters == nil {
		return ""
	}
	return via(s).masters.slots.Load().masterOf(string(shard))
}

// Rerouted is closed when some shard may have another Lane.
//
//go:noinline
func (s *Store) Rerouted() <-chan struct{} {
	if via(s).masters == nil {
		return nil
	}
	return via(s).masters.slots.Load().outdated
}
