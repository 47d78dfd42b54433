package router

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// pick selects one of refs, which is not empty, and allocates nothing.
func pick(strategy call.Strategy, refs []Ref, turn *atomic.Uint64, key string) *Ref {
	switch strategy {
	case call.Random:
		return &refs[rand.IntN(len(refs))]
	case call.Rendezvous:
		return &refs[Highest(key, len(refs), func(i int) string { return refs[i].Path })]
	case call.RoundRobin, call.Broadcast:
	}
	return &refs[(turn.Add(1)-1)%uint64(len(refs))]
}

// startAnywhere gives a round robin its first turn. If all began at zero, routers that live for
// a few messages, and listings that change often, would favour the first routees.
func startAnywhere(turn *atomic.Uint64) { turn.Store(uint64(rand.Uint32())) }

// Highest returns which of n paths has the highest rendezvous score for a key;
// of equals, the first. Every process of a cluster must agree on it, whatever
// its version, so the score never changes.
func Highest(key string, n int, path func(i int) string) int {
	best, highest := 0, uint64(0)
	keyed := keyHash(key)
	for i := range n {
		if s := score(keyed, path(i)); s > highest {
			best, highest = i, s
		}
	}
	return best
}

const (
	fnvOffset = 14695981039346656037
	fnvPrime  = 1099511628211
)

// fnv continues an FNV-1a hash. hash/fnv cannot resume from a prefix without allocating.
func fnv(h uint64, s string) uint64 {
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * fnvPrime
	}
	return h
}

func keyHash(key string) uint64 { return fnv(fnv(fnvOffset, key), "\x00") }

// score ends with splitmix64's finalizer: paths differ only in their last
// bytes, which bare FNV spreads so badly that one routee gets twice its share.
func score(keyed uint64, path string) uint64 {
	h := fnv(keyed, path)
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}
