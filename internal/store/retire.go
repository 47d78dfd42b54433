package store

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed sweep.lua
var sweepSource string

var sweepScript = redis.NewScript(sweepSource)

const (
	// shardsAtOnce is how many shards one pipeline visits.
	shardsAtOnce = 256
	sweepTimeout = 5 * time.Second
)

// DeleteType takes a type out of the catalog, and retires its space unless
// another name shares it. It holds only if nothing has changed since v, so no
// host can have joined. A singleton's lock stays, so that its token only grows.
func (c *Change) DeleteType(v *View, t *Type) {
	c.expect(fieldHead, v.head)
	c.set(sectionType+"/"+t.Name, "")
	c.set(sectionDeleted+"/"+t.Name, encode(t.Prefix))
	c.dropUnusedAPIs(v, nil, func(name string) bool { return name == t.Name })
	for _, other := range v.Types {
		if other.Prefix == t.Prefix && other.Name != t.Name {
			return
		}
	}
	space := v.Spaces[t.Prefix]
	for shard, assigned := range space.Shards {
		if assigned != (Assignment{}) {
			c.set(sectionShard+"/"+t.Prefix+"/"+strconv.Itoa(shard), "")
		}
	}
	c.set(sectionSpace+"/"+t.Prefix, "")
	c.set(sectionRetired+"/"+t.Prefix, encode(Retired{Generation: space.Generation + 1, Unswept: len(space.Shards)}))
}

// MarkSwept records that Sweep has succeeded.
func (c *Change) MarkSwept(prefix string, r Retired) {
	c.swap(sectionRetired+"/"+prefix, r.stored, encode(Retired{Generation: r.Generation}))
}

// ReviveSpace is AddSpace for a prefix that was retired, and has been swept.
func (c *Change) ReviveSpace(prefix string, r Retired, shards, stateVersion int, shape Shape) {
	c.swap(sectionRetired+"/"+prefix, r.stored, "")
	c.swap(sectionSpace+"/"+prefix, "", encode(spaceRecord{shards, stateVersion, shape, r.Generation}))
}

// Sweep removes the data of a retired space. However late it runs, it leaves
// alone what a revived space has stored.
func (s *Store) Sweep(ctx context.Context, prefix string, r Retired) error {
	for from := 0; from < r.Unswept; from += shardsAtOnce {
		var calls []scriptCall
		for shard := from; shard < min(from+shardsAtOnce, r.Unswept); shard++ {
			key := s.ShardKey(prefix, shard)
			calls = append(calls, scriptCall{[]string{string(key), key.Schedule()}, []any{r.Generation}})
		}
		attempt, cancel := context.WithTimeout(ctx, sweepTimeout)
		cmds := runAll(attempt, via(s).data, sweepScript, calls)
		cancel()
		for i, cmd := range cmds {
			if err := cmd.Err(); err != nil {
				return fmt.Errorf("remove the data of %s: %w", calls[i].keys[0], err)
			}
		}
	}
	return nil
}
