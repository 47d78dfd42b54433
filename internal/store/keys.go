package store

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// keys names the Redis keys of one cluster. The control keys share one hash
// tag, so that a script can change them together.
type keys struct{ cluster string }

func (k keys) view() string    { return k.cluster + ":{control}:view" }
func (k keys) log() string     { return k.cluster + ":{control}:log" }
func (k keys) beats() string   { return k.cluster + ":{control}:beats" }
func (k keys) timed() string   { return k.cluster + ":{control}:timed" }
func (k keys) reports() string { return k.cluster + ":{control}:reports" }
func (k keys) callers() string { return k.cluster + ":{control}:callers" }

// marks names a hash in which masters store whether they have had a replica.
func (k keys) marks(tag string) string { return k.cluster + ":{" + tag + "}:replicas" }

// ShardKey names the hash that holds a shard's record and its entities.
type ShardKey string

// ShardKey returns the key of one shard of a storage prefix.
func (s *Store) ShardKey(prefix string, shard int) ShardKey {
	return ShardKey(s.keys.cluster + ":{" + prefix + ":" + strconv.Itoa(shard) + "}")
}

// ShardOf returns the shard of an id. It is part of the stored format.
func ShardOf(id string, shards int) int {
	return int(xxhash.Sum64String(id) % uint64(shards))
}

// entityField is the field of a shard's hash that holds an entity.
func entityField(id string) string { return "e:" + id }
