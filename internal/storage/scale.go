package storage

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Scale tells how much is stored, and returns no value. It writes nothing, so it works on a store that is full.
type Scale interface {
	// Weigh takes one step over the fields of each of some shards.
	Weigh(ctx context.Context, steps []Weighing) ([]Weighed, error)
	// Footprints returns the memory that each shard's fields take, which costs far less than to weigh them.
	// It gives zero for a shard with more than MaxFootprintFields, and where the store does not tell.
	Footprints(ctx context.Context, shards []record.ShardKey) ([]int64, error)
	// Usage returns the memory that the whole store uses, and its limit. Either is zero if it does not tell, or has none.
	Usage(ctx context.Context) (used, limit int64)
}

// MaxFootprintFields bounds the work of one footprint.
const MaxFootprintFields = 16_384

// WorkBytes is how many bytes of names and values are as much work as one more field.
const WorkBytes = 1024

// Weighing is one step over a shard's fields.
type Weighing struct {
	Shard record.ShardKey
	// Cursor is zero at the start.
	Cursor uint64
	// Work is about how many fields to look at. A shard that the store keeps in one piece comes whole.
	Work int
}

// Weighed is what a Weighing found. Which fields come first has nothing to do with their names or sizes.
type Weighed struct {
	Fields []FieldSize
	// Next is zero at the end.
	Next uint64
	// Passed is about what share of the shard's fields the steps have covered so far. It is above zero.
	Passed float64
}

// FieldSize is the length of one field's value.
type FieldSize struct {
	Name  string
	Bytes int
	// Timers is how many of those are the timers in an entity's Meta, which follow its first line.
	Timers int
}
