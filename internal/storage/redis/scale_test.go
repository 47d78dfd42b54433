package redis

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// crowd is 64 shards of 1,000 small states, which is five times what its census may read.
type crowd struct {
	fixture
	server *redistest.Server
	census storage.Census
	bytes  int64
}

const crowdShards, crowdBudget = 64, 12_800

func newCrowd(t *testing.T, rules ...string) *crowd {
	t.Parallel()
	server := redistest.Real(t, redistest.Args(append([]string{"--user", "counter", "on", ">p", "~*"}, rules...)...))
	c := &crowd{fixture: open(t, server, "redis://counter:p@"+server.Addr), server: server}
	c.census = storage.Census{Store: c.Store, Budget: crowdBudget}
	for shard := range crowdShards {
		c.store(shard, fmt.Sprint("e:", shard, "-"), 1000, 100)
	}
	return c
}

// store adds fields whose names end in a count.
func (c *crowd) store(shard int, prefix string, count, size int) {
	args := []any{"HSET", string(c.ShardKey("p", shard))}
	for n := range count {
		name := fmt.Sprint(prefix, n)
		args, c.bytes = append(args, name, strings.Repeat("x", size)), c.bytes+int64(len(name)+size)
		if len(args) > 2000 || n == count-1 {
			c.server.MustDo(args...)
			args = args[:2]
		}
	}
}

// largest takes a census, which must be sampled, near the truth and within its budget.
func (c *crowd) largest() storage.EntitySize {
	c.T.Helper()
	space := &storage.SpaceSize{Prefix: "p", Shards: crowdShards}
	sizes, err := c.census.Take(c.T.Context(), []*storage.SpaceSize{space})
	c.OK(err)
	if bytes := space.Kinds["states"] + space.Kinds["rows"]; !near(bytes, c.bytes) || sizes.Whole == sizes.Shards || sizes.Work > 2*crowdBudget {
		c.T.Fatalf("%d bytes for %d, from %d whole shards and %d work", bytes, c.bytes, sizes.Whole, sizes.Work)
	}
	return sizes.Largest[0]
}

func near(got, want int64) bool { return math.Abs(float64(got)/float64(want)-1) < 0.25 }

// leastRules are those of docs/security.md that a census uses.
var leastRules = []string{"+eval", "+evalsha", "+hscan", "+zrangebylex", "+zlexcount"}

func TestASampleFindsAnEntityOfManyRows(t *testing.T) {
	c := newCrowd(t, leastRules...)
	before := c.bytes
	c.store(41, "w:long\tt\tlife\t", 30_000, 20)
	if got := c.largest(); got.ID != "long" || !near(got.Bytes, c.bytes-before) {
		t.Errorf("got %+v, want %d bytes", got, c.bytes-before)
	}
	c.Equal("what Redis has denied", c.server.MustDo("ACL", "LOG"), []any{})
	used, limit := c.Usage(t.Context())
	c.Equal("the usage without INFO", [2]int64{used, limit}, [2]int64{})
}

func TestFootprintsFindOneLargeStateInAFullRedis(t *testing.T) {
	c := newCrowd(t, "+@all")
	c.store(41, "e:wide", 1, 200_000)
	c.server.MustDo("CONFIG", "SET", "maxmemory", 1<<20)
	got := c.largest()
	c.Equal("the largest", []any{got.ID, got.Bytes}, []any{"wide0", int64(200_007)})
	if used, limit := c.Usage(t.Context()); used < c.bytes || limit != 1<<20 {
		t.Errorf("Redis uses %d of %d", used, limit)
	}
}

func TestWithoutFootprintsLaterCensusesFindALargeStateAndKeepIt(t *testing.T) {
	c := newCrowd(t, leastRules...)
	c.store(41, "e:wide", 1, 200_000)
	for taken := 1; c.largest().ID != "wide0"; taken++ {
		if taken == crowdShards {
			t.Fatal("it was never found")
		}
	}
	for range 3 {
		c.Equal("the largest", c.largest().ID, "wide0")
	}
	c.server.MustDo("HDEL", string(c.ShardKey("p", 41)), "e:wide0")
	c.bytes -= 200_007
	if got := c.largest(); got.ID == "wide0" {
		t.Errorf("%+v is gone", got)
	}
}

func TestWeighingLargeStatesTakesSmallSteps(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	c := &crowd{fixture: open(t, server, server.URL), server: server}
	c.store(0, "e:", 100, 256<<10)
	weighed, err := c.Weigh(t.Context(), []storage.Weighing{{Shard: c.ShardKey("p", 0), Work: 512}})
	c.OK(err)
	if n := len(weighed[0].Fields); n == 0 || n > 20 {
		t.Errorf("one step took %d", n)
	}
	c.store(0, "w:", storage.MaxFootprintFields, 1)
	footprints, err := c.Footprints(t.Context(), []record.ShardKey{c.ShardKey("p", 0), c.ShardKey("p", 1)})
	c.OK(err)
	c.Equal("the footprints of too many fields, and of none", footprints, []int64{0, 0})
}

func TestACensusOfVeryManyShardsKeepsItsBudget(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	c := &crowd{fixture: open(t, server, server.URL), server: server}
	const shards = 16_384
	server.MustDo("EVAL", `for n = 0, 16383 do redis.call('HSET', (string.gsub(ARGV[1], ':0}', ':' .. n .. '}')), 'e:a', '1234567') end`, 0, string(c.ShardKey("p", 0)))
	for budget, exact := range map[int]bool{1000: false, 250_000: true} {
		space := &storage.SpaceSize{Prefix: "p", Shards: shards}
		sizes, err := (&storage.Census{Store: c.Store, Budget: budget}).Take(t.Context(), []*storage.SpaceSize{space})
		c.OK(err)
		if got := space.Kinds["states"]; got < 10*shards-1 || got > 10*shards || (sizes.Whole == shards) != exact || sizes.Work > 6*budget {
			t.Errorf("a budget of %d gives %d bytes, from %d whole shards and %d work", budget, got, sizes.Whole, sizes.Work)
		}
	}
}
