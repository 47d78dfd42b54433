package admin

import "time"

// HeldList has the entities that transactions have held longest, in that order.
type HeldList struct {
	Held []Held `json:"held"`
	// Total includes those beyond the listing's limit.
	Total int `json:"total"`
}

// Held is an entity that waits to learn how its transaction has ended. A singleton has no ID.
type Held struct {
	Type      string    `json:"type"`
	ID        string    `json:"id"`
	Since     time.Time `json:"since"`
	AgeMillis int64     `json:"age_ms"`
	// WaitsFor is the entity whose commit decides.
	WaitsFor Address `json:"waits_for"`
}
