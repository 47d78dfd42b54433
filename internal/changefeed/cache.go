package changefeed

import (
	"math"
	"sync/atomic"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const everything uint64 = math.MaxUint64

// entry is an encoded change, and the point after it.
type entry struct {
	record.Point
	change []byte
}

func (e *entry) weight() int64 { return int64(len(e.change)) + 96 }

// cache has a shard's latest changes, with no gap. The caches of a worker have one limit together.
type cache struct {
	entries []entry
	total   *atomic.Int64
	limit   int64
}

// add makes room by dropping the shard's own oldest.
func (c *cache) add(e entry) {
	if n := len(c.entries); n > 0 && c.entries[n-1].N+1 != e.N {
		c.dropUpTo(everything)
	}
	c.entries = append(c.entries, e)
	c.total.Add(e.weight())
	for len(c.entries) > 0 && c.total.Load() > c.limit {
		c.dropUpTo(c.entries[0].N)
	}
}

func (c *cache) dropUpTo(n uint64) {
	dropped, bytes := 0, int64(0)
	for ; dropped < len(c.entries) && c.entries[dropped].N <= n; dropped++ {
		bytes += c.entries[dropped].weight()
	}
	if dropped > 0 {
		c.total.Add(-bytes)
		clear(c.entries[:dropped])
		c.entries = c.entries[dropped:]
	}
}

// after returns the changes that follow one, or nil if it lacks the first of them.
func (c *cache) after(n uint64) []entry {
	if len(c.entries) == 0 || n+1 < c.entries[0].N || n >= c.entries[len(c.entries)-1].N {
		return nil
	}
	return c.entries[n+1-c.entries[0].N:]
}
