package router

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func someRefs(n int) []Ref {
	refs := make([]Ref, n)
	for i := range refs {
		refs[i].Name = "work-" + strconv.Itoa(i)
		refs[i].Path = Path("u1", "node:7000", "work", refs[i].Name)
	}
	return refs
}

// The vectors come from a separate implementation. Processes of different
// versions must agree on them, so they never change.
func TestRendezvousGoldenVectors(t *testing.T) {
	refs := someRefs(8)
	for _, v := range []struct {
		key    string
		first  uint64 // the score of refs[0]
		winner int
	}{
		{"", 0x7bd9d91ceb91ae3a, 5},
		{"a", 0xa1ca54c671a0a892, 7},
		{"alice", 0x0e4483b400e67d9a, 4},
		{"order-42", 0xbbdd4bdf815156d7, 2},
		{"ключ", 0x0ef7219392ab18a0, 4},
		{"tenant/7", 0xd259919bf8a671c3, 0},
		{"user:1000000", 0x88b8cb2d1b528b74, 7},
	} {
		if got := score(keyHash(v.key), refs[0].Path); got != v.first {
			t.Errorf("%q scores %#x, want %#x", v.key, got, v.first)
		}
		if got := pick(call.Rendezvous, refs, nil, v.key); got != &refs[v.winner] {
			t.Errorf("%q goes to %s, want %s", v.key, got.Name, refs[v.winner].Name)
		}
	}
}

func TestRemovingARouteeMovesOnlyItsKeys(t *testing.T) {
	refs := someRefs(8)
	for i, gone := range refs {
		rest := slices.Delete(slices.Clone(refs), i, i+1)
		for k := range 1000 {
			key := strconv.Itoa(k)
			before, after := pick(call.Rendezvous, refs, nil, key), pick(call.Rendezvous, rest, nil, key)
			if *before != gone && *before != *after {
				t.Fatalf("without %s, key %s moved from %s to %s", gone.Name, key, before.Name, after.Name)
			}
		}
	}
}

// For random, 10% is eight standard deviations.
func TestSpreadIsEven(t *testing.T) {
	const keys, even = 100_000, 100_000 / 16
	refs := someRefs(16)
	for _, strategy := range []call.Strategy{call.Rendezvous, call.Random} {
		counts := map[string]int{}
		for k := range keys {
			counts[pick(strategy, refs, nil, "key-"+strconv.Itoa(k)).Name]++
		}
		for _, ref := range refs {
			if n := counts[ref.Name]; n < even*9/10 || n > even*11/10 {
				t.Errorf("%s gave %s %d, want %d within 10%%", strategy, ref.Name, n, even)
			}
		}
	}
}

func TestRoundRobinAcrossGoroutines(t *testing.T) {
	refs := someRefs(5)
	var turn atomic.Uint64
	counts := map[*Ref]*atomic.Int64{}
	for i := range refs {
		counts[&refs[i]] = new(atomic.Int64)
	}
	var senders sync.WaitGroup
	for range 10 {
		senders.Go(func() {
			for range 1001 {
				counts[pick(call.RoundRobin, refs, &turn, "")].Add(1)
			}
		})
	}
	senders.Wait()
	for ref, n := range counts {
		if n.Load() != 2002 {
			t.Errorf("%s got %d, want 2002", ref.Name, n.Load())
		}
	}
}

func TestSelectionAllocatesNothing(t *testing.T) {
	listings, _ := buildListings(mixedView(), "b", nil)
	var turn atomic.Uint64
	for _, strategy := range []call.Strategy{call.RoundRobin, call.Random, call.Rendezvous} {
		if n := testing.AllocsPerRun(100, func() { pick(strategy, listings["work"].candidates("gpu", true), &turn, "key") }); n != 0 {
			t.Errorf("%s allocates %v times", strategy, n)
		}
	}
}
