package redis

import (
	"strconv"

	"github.com/shardkeel/shardkeel/internal/storage/record"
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
func (k keys) runs() string    { return k.cluster + ":{control}:runs" }

// holds and counters have what limits the services.
func (k keys) holds() string    { return k.cluster + ":{control}:holds" }
func (k keys) counters() string { return k.cluster + ":{control}:counters" }

// marks names a hash in which masters store whether they have had a replica.
func (k keys) marks(tag string) string { return k.cluster + ":{" + tag + "}:replicas" }

// none names a key that is never written.
func (k keys) none(tag string) string { return k.cluster + ":{" + tag + "}:none" }

// ShardKey returns the key of one shard of a storage prefix.
func (s *Store) ShardKey(prefix string, shard int) record.ShardKey {
	return record.ShardKey(s.keys.cluster + ":{" + prefix + ":" + strconv.Itoa(shard) + "}")
}

// scheduleKey names the sorted set that says when a shard's fields need attention.
func scheduleKey(shard record.ShardKey) string { return string(shard) + ":due" }

// queueKey names the sorted set that orders a shard's due sends, by their entries' text.
func queueKey(shard record.ShardKey) string { return string(shard) + ":queue" }

// orderKey names the sorted set that orders a shard's rows and index entries, by their text.
func orderKey(shard record.ShardKey) string { return string(shard) + ":order" }

// shardKeys lists all the keys of a shard.
func shardKeys(shard record.ShardKey) []string {
	return []string{string(shard), scheduleKey(shard), queueKey(shard), orderKey(shard)}
}
