package redis

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestAWalkOverLargeStatesTakesSmallSteps(t *testing.T) {
	t.Parallel()
	const entities = 100
	server := redistest.Real(t)
	f := open(t, server, server.URL)
	shard := f.ShardKey("p", 0)
	for id := range entities {
		server.MustDo("HSET", string(shard), fmt.Sprint("e:", id), strings.Repeat("x", walkBytes/4))
	}
	seen := map[string]bool{}
	for cursor, more := "", true; more; more = cursor != "" {
		ids, next, err := f.Walk(t.Context(), shard, cursor)
		f.OK(err)
		if cursor = next; len(ids) > 20 {
			t.Errorf("one step copied %d states", len(ids))
		}
		for _, id := range ids {
			seen[id] = true
		}
	}
	f.Equal("the ids", len(seen), entities)
}
