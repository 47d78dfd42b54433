package redis

import (
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// What this file expects is the stored format. A change to it strands the data
// that users have, and needs a new Format.

func TestKeys(t *testing.T) {
	s := &Store{keys: keys{"c"}}
	got := append(shardKeys(s.ShardKey("cart", 17)), s.keys.view(), s.keys.log(), s.keys.beats(), s.keys.reports(), s.keys.timed(), s.keys.runs())
	want := []string{
		"c:{cart:17}", "c:{cart:17}:due", "c:{cart:17}:queue", "c:{cart:17}:order",
		"c:{control}:view", "c:{control}:log", "c:{control}:beats", "c:{control}:reports", "c:{control}:timed", "c:{control}:runs",
	}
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
	c := f.Own(0, 3)
	f.Pass(&c, record.Write{ID: "{é} #fence", Entity: record.Entity{Version: "t.1", StateVersion: 2, State: []byte(`{"a": 1}`)}})
	f.Equal("the shard", f.hash(c.Shard), map[any]any{
		"#fence": c.Fence.Token + ":1", "#epoch": "3", "#owner": "w", "e:{é} #fence": `t.1 2 {"a": 1}`,
	})

	typ := record.Type{Name: "t", Prefix: "p", Role: "r", StateVersion: 2, Methods: []call.Method{{Name: "m", Kind: call.Query, Public: true}}, API: record.NewAPI("{}")}
	f.Change(func(v *record.View, c *record.ViewChange) {
		c.AddSpace(record.Type{Name: "t", Prefix: "p", StateVersion: 2}, 4)
		c.Join(v, "w", record.Profile{Name: "n", Address: "a:1", Roles: []string{"r"}, Version: "1.0.0", Types: []record.Type{typ}, Heartbeat: 1, Lease: 2, HandOff: 3})
	})
	f.Change(func(v *record.View, c *record.ViewChange) {
		c.SetStanding(v.Members["w"], record.Standing{Status: record.Up, Unreachable: true, Drained: true})
		c.Assign(v.Spaces["p"], 0, record.Assignment{Epoch: 1, Owner: "w"})
		c.Assign(v.Spaces["p"], 1, record.Assignment{Epoch: 2, Owner: "w", Moving: true, Next: "x"})
		c.PassLock("l", record.Lock{}, "w")
	})
	const stored = `{"name":"t","prefix":"p","role":"r","state_version":2,"methods":[{"name":"m","kind":2,"public":true}],"api":"44136fa355b3678a1146ad16f7e8649e"}`
	v := f.View()
	f.Equal("the view", f.hash(f.keys.view()), map[any]any{
		"format": "2", "secret": v.Secret, "edition": v.Edition, "head": "2:" + v.Head[2:], "cursor": v.Cursor,
		"member/w": `{"name":"n","address":"a:1","roles":["r"],"version":"1.0.0","types":[` + stored +
			`],"heartbeat_ns":1,"lease_ns":2,"hand_off_ns":3}`,
		"status/w":  `{"status":"up","unreachable":true,"drained":true,"revision":1}`,
		"type/t":    stored,
		"space/p":   `{"shards":4,"state_version":2,"first_name":"t"}`,
		"shard/p/0": "1:w",
		"shard/p/1": "2:w>x",
		"lock/l":    `{"holder":"w","token":1}`,

		"api/44136fa355b3678a1146ad16f7e8649e": "{}",
	})
}
