package redis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestWhatAnOperatorReadsAndRemoves(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *redistest.Server{
		"redis":    func(t *testing.T) *redistest.Server { return redistest.Real(t) },
		"cluster":  func(t *testing.T) *redistest.Server { return redistest.Cluster(t) },
		"embedded": func(t *testing.T) *redistest.Server { return redistest.Embedded(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := start(t)
			s, err := redis.Open(redis.URL, "test")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(s.Close)
			t.Run("ids", func(t *testing.T) { checkIDs(t, redis, s) })
			t.Run("dead letters", func(t *testing.T) { checkDeadLetters(t, redis, s) })
			t.Run("sweep", func(t *testing.T) { checkSweep(t, redis, s) })
		})
	}
}

func spaceOf(prefix string, shards int) *record.Space {
	return &record.Space{Prefix: prefix, Shards: make([]record.Assignment, shards)}
}

func checkIDs(t *testing.T, redis *redistest.Server, s *redis.Store) {
	all := []string{"a*b", "a[1]", `a\b`, "é/1", "e:e"}
	for i := range 600 {
		all = append(all, fmt.Sprint("id-", i))
	}
	// Shard 0 takes several steps to scan, shard 1 is empty, and shard 2 takes one.
	for shard, ids := range map[int][]string{0: all[20:], 2: all[:20]} {
		set := []any{"HSET", string(s.ShardKey("cart", shard)), "#fence", "t:1"}
		for _, id := range ids {
			set = append(set, "e:"+id, "v 1 {}", record.MetaField(id), "{}")
		}
		redis.MustDo(set...)
	}
	for prefix, limit := range map[string]int{"": 50, "id-": 1000, "id-1": 7, "a": 1, "a*": 1, "a[": 1, `a\`: 1, "é": 1, "e:": 1, "none": 1} {
		var got []string
		for at := new(storage.IDCursor); at != nil; {
			ids, next, err := s.IDs(t.Context(), spaceOf("cart", 3), prefix, *at, limit)
			if err != nil || len(ids) > limit {
				t.Fatalf("prefix %q: got %d ids, %v, with a limit of %d", prefix, len(ids), err, limit)
			}
			got, at = append(got, ids...), next
		}
		want := slices.DeleteFunc(slices.Clone(all), func(id string) bool { return !strings.HasPrefix(id, prefix) })
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("prefix %q: got %q, want %q", prefix, got, want)
		}
	}
}

func checkDeadLetters(t *testing.T, redis *redistest.Server, s *redis.Store) {
	put := func(prefix string, shard int, m record.Message) {
		key, edit := s.ShardKey(prefix, shard), m.Edit()
		redis.MustDo("HSET", string(key), edit.Field, edit.Value)
		redis.MustDo("ZADD", scheduleKey(key), edit.Score, edit.Field)
	}
	// Most die in the same millisecond as others, in their own shard and beyond it.
	var want []string
	for _, died := range []int64{1_800_000_000_002, 1_800_000_000_001} {
		for _, prefix := range []string{"a", "b"} {
			for i := range 9 {
				id := fmt.Sprint(died, prefix, i)
				put(prefix, i/3, record.Message{ID: id, From: "sender", Died: died})
				want = append(want, id)
			}
		}
	}
	put("a", 0, record.Message{ID: "pending", From: "sender"})
	for _, limit := range []int{1, 4, 36, 100} {
		var got []string
		for after := new(storage.DeadPlace); after != nil; {
			letters, next, err := s.DeadLetters(t.Context(), []*record.Space{spaceOf("b", 3), spaceOf("a", 4)}, *after, limit)
			if err != nil || len(letters) == 0 || len(letters) > limit {
				t.Fatalf("got %d letters, %v, with a limit of %d", len(letters), err, limit)
			}
			for _, l := range letters {
				got = append(got, l.Message.ID)
			}
			after = next
		}
		if !slices.Equal(got, want) {
			t.Errorf("limit %d: got %q, want %q", limit, got, want)
		}
	}

	for i := range 3 {
		put("big", 0, record.Message{ID: fmt.Sprint(i), Died: 1, Input: []byte(`"` + strings.Repeat("x", 2<<20) + `"`)})
	}
	if letters, next, err := s.DeadLetters(t.Context(), []*record.Space{spaceOf("big", 1)}, storage.DeadPlace{}, 100); len(letters) != 2 || next == nil {
		t.Errorf("a page of large letters has %d, and then %v, %v", len(letters), next, err)
	}
}

func checkSweep(t *testing.T, redis *redistest.Server, s *redis.Store) {
	key := s.ShardKey("old", 1)
	for _, kept := range []bool{false, true} { // the second sweep is late, and meets a revived space
		redis.MustDo("HSET", string(key), "#fence", "t:7", "e:a", "v 1 {}")
		redis.MustDo("ZADD", scheduleKey(key), 5, "x:a")
		if err := s.Sweep(t.Context(), "old", record.Retired{Generation: 1, Unswept: 3}); err != nil {
			t.Fatal(err)
		}
		e, _, err := s.Inspect(t.Context(), key, "a")
		if scheduled := redis.MustDo("EXISTS", scheduleKey(key)) == int64(1); err != nil || (e.Version != "") != kept || scheduled != kept {
			t.Errorf("got %+v, %v, scheduled: %t; want kept: %t", e, err, scheduled, kept)
		}
		if fence := redis.MustDo("HGET", string(key), "#fence"); !strings.HasSuffix(fmt.Sprint(fence), ":7") {
			t.Errorf("the sequence restarted: %v", fence)
		}
	}
	if redis.MustDo("EXISTS", string(s.ShardKey("old", 0))) != int64(0) {
		t.Error("the sweep made a key for a shard that had none")
	}
}
