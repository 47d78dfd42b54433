package redis

import (
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// What this file expects is the stored format. A change to it strands the data
// that users have, and needs a new Format.

func TestShardOf(t *testing.T) {
	// The published XXH64 vectors.
	for id, sum := range map[string]uint64{
		"":    0xef46db3751d8e999,
		"a":   0xd24ec4f1a98c6e5b,
		"abc": 0x44bc2cf5ad770999,
		"Call me Ishmael. Some years ago--never mind how long precisely-": 0x02a2e85470d6fd96,
	} {
		for _, shards := range []int{1, 7, 256, 1000} {
			if got, want := record.ShardOf(id, shards), int(sum%uint64(shards)); got != want {
				t.Errorf("ShardOf(%q, %d) = %d, want %d", id, shards, got, want)
			}
		}
	}
}

func TestKeys(t *testing.T) {
	s := &Store{keys: keys{"c"}}
	got := []string{string(s.ShardKey("cart", 17)), s.keys.view(), s.keys.log(), s.keys.beats(), s.keys.reports()}
	want := []string{"c:{cart:17}", "c:{control}:view", "c:{control}:log", "c:{control}:beats", "c:{control}:reports"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func (f fixture) hash(key any) map[any]any {
	fields := map[any]any{}
	for pair := range slices.Chunk(f.do("HGETALL", key).([]any), 2) {
		fields[pair[0]] = pair[1]
	}
	return fields
}

func testStoredValues(f fixture) {
	c := f.own(0, 3)
	f.pass(&c, record.Write{"{é} #fence", record.Entity{"t.1", 2, []byte(`{"a": 1}`)}})
	f.equal("the shard", f.hash(c.Shard), map[any]any{
		"#fence": c.Fence.Token + ":1", "#epoch": "3", "#owner": "w", "e:{é} #fence": `t.1 2 {"a": 1}`,
	})

	typ := record.Type{Name: "t", Prefix: "p", Role: "r", StateVersion: 2, Methods: []call.Method{{Name: "m", Kind: call.Query, Public: true}}, API: record.NewAPI("{}")}
	f.change(func(v *record.View, c *record.ViewChange) {
		c.AddSpace("p", 4, 2, record.Sharded)
		c.Join(v, "w", record.Profile{Name: "n", Address: "a:1", Roles: []string{"r"}, Version: "1.0.0", Types: []record.Type{typ}, Heartbeat: 1, Lease: 2, HandOff: 3})
	})
	f.change(func(v *record.View, c *record.ViewChange) {
		c.SetStanding(v.Members["w"], record.Standing{Status: record.Up, Unreachable: true, Drained: true})
		c.Assign(v.Spaces["p"], 0, record.Assignment{Epoch: 1, Owner: "w"})
		c.Assign(v.Spaces["p"], 1, record.Assignment{2, "w", true, "x"})
		c.PassLock("l", record.Lock{}, "w")
	})
	const stored = `{"name":"t","prefix":"p","role":"r","state_version":2,"methods":[{"name":"m","kind":2,"public":true}],"api":"44136fa355b3678a1146ad16f7e8649e"}`
	v := f.view()
	f.equal("the view", f.hash(f.keys.view()), map[any]any{
		"format": "2", "secret": v.Secret, "head": "2:" + v.Head[2:], "cursor": v.Cursor,
		"member/w": `{"name":"n","address":"a:1","roles":["r"],"version":"1.0.0","types":[` + stored +
			`],"heartbeat_ns":1,"lease_ns":2,"hand_off_ns":3}`,
		"status/w":  `{"status":"up","unreachable":true,"drained":true,"revision":1}`,
		"type/t":    stored,
		"space/p":   `{"shards":4,"state_version":2}`,
		"shard/p/0": "1:w",
		"shard/p/1": "2:w>x",
		"lock/l":    `{"holder":"w","token":1}`,

		"api/44136fa355b3678a1146ad16f7e8649e": "{}",
	})
}
