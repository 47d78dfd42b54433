package admin

import (
	"cmp"
	"slices"
	"time"
)

// MaxTop is the most entities that a list of the hottest or the largest has.
const MaxTop = 100

// HotMethod is the method of a request for statistics that asks a worker for its HotList instead.
const HotMethod = "hot"

// HotList has the entities that were called most in the last few seconds, busiest first.
type HotList struct {
	Entities []HotEntity `json:"entities"`
	// Unanswered has the UIDs of the live workers whose entities are missing.
	Unanswered []string `json:"unanswered"`
}

// HotEntity is one of a HotList. A singleton has no ID.
type HotEntity struct {
	// Type is a storage prefix in a worker's own list, since workers may know one type by two names.
	Type           string  `json:"type"`
	ID             string  `json:"id"`
	CallsPerSecond float64 `json:"calls_per_second"`
}

// Hottest sorts entities, busiest first, and returns up to limit of them.
func Hottest(entities []HotEntity, limit int) []HotEntity {
	slices.SortFunc(entities, func(a, b HotEntity) int {
		return cmp.Or(cmp.Compare(b.CallsPerSecond, a.CallsPerSecond), cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID))
	})
	return entities[:min(len(entities), limit)]
}

// Memory is what the cluster stores, in bytes of names and values. Both lists have the largest first.
type Memory struct {
	Types   []TypeMemory   `json:"types"`
	Largest []EntityMemory `json:"largest"`
	// Sampled says that the figures are estimates, since only WholeShards of the Shards were read to their end.
	Sampled     bool      `json:"sampled"`
	Shards      int       `json:"shards"`
	WholeShards int       `json:"whole_shards"`
	MeasuredAt  time.Time `json:"measured_at"`
	// These are Redis's own, and zero where it does not tell or has no limit.
	RedisUsedBytes int64 `json:"redis_used_bytes,omitempty"`
	RedisMaxBytes  int64 `json:"redis_max_bytes,omitempty"`
}

// TypeMemory is what one type or singleton stores. Its Kinds add up to its Bytes.
type TypeMemory struct {
	Type  string           `json:"type"`
	Bytes int64            `json:"bytes"`
	Kinds map[string]int64 `json:"kinds"`
}

// EntityMemory is all that is stored under one id. A singleton has no ID.
type EntityMemory struct {
	Type  string `json:"type"`
	ID    string `json:"id"`
	Bytes int64  `json:"bytes"`
}
