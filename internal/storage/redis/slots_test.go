package redis

import (
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestKeysFindTheirMasters(t *testing.T) {
	t.Parallel()
	// 123456789 is the CRC's check string, and has the slot 0x31C3.
	on := func(addr string, from, to int) redis.ClusterSlot {
		return redis.ClusterSlot{Start: from, End: to, Nodes: []redis.ClusterNode{{Addr: addr}}}
	}
	m := newSlotMap([]redis.ClusterSlot{on(":2", 0x31C3, 0x31C3), on("other:1", 0, 0)}, "seed:1")
	for key, want := range map[string]string{"123456789": "seed:2", "c:{123456789}:due": "seed:2", "": "other:1", "{}123456789": ""} {
		if got := m.masterOf(key); got != want {
			t.Errorf("%q is on %q, want %q", key, got, want)
		}
	}
}

// The tags are in the names of stored keys.
func TestASlotsTagIsTheLowestNumberInIt(t *testing.T) {
	t.Parallel()
	seen := map[int]bool{}
	for n := 1; len(seen) < slotCount; n++ {
		tag := strconv.Itoa(n)
		slot := slotOf(tag)
		if !seen[slot] && slotTag(slot) != tag {
			t.Fatalf("slot %d has the tag %s, want %s", slot, slotTag(slot), tag)
		}
		seen[slot] = true
	}
}
