package admin

import (
	"cmp"
	"slices"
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
