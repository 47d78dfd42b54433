package admin

import (
	"encoding/json"
	"time"
)

// Page asks for one part of a listing.
type Page struct {
	// Cursor is the one that the previous part gave, or empty for the first.
	Cursor string
	Limit  int
}

// EntityList is a page of stored ids.
type EntityList struct {
	IDs []string `json:"ids"`
	// Cursor is empty on the last page.
	Cursor string `json:"cursor,omitempty"`
}

// Target names an entity, or a singleton, which has no id.
type Target struct {
	Type, ID  string
	Singleton bool
}

// Entity is an entity or a singleton as Redis holds it.
type Entity struct {
	Type         string          `json:"type"`
	ID           string          `json:"id"`
	State        json.RawMessage `json:"state"`
	StateVersion int             `json:"state_version"`
	Version      string          `json:"version"`
	ExpiresAt    time.Time       `json:"expires_at,omitzero"`
	Timers       []Timer         `json:"timers"`
	Tables       []Table         `json:"tables"`
	IndexEntries []IndexEntry    `json:"index_entries"`
	Shard        int             `json:"shard"`
	// Owner is a live member's UID, or empty.
	Owner string `json:"owner"`
}

// Timer is one timer of an Entity.
type Timer struct {
	Name        string          `json:"name"`
	Method      string          `json:"method"`
	Input       json.RawMessage `json:"input"`
	DueAt       time.Time       `json:"due_at"`
	EveryMillis int64           `json:"every_ms,omitempty"`
	Cron        string          `json:"cron,omitempty"`
	Failures    int             `json:"failures"`
}

// DeadLetterList is a page of dead letters, newest first.
type DeadLetterList struct {
	DeadLetters []DeadLetter `json:"dead_letters"`
	// Cursor is empty on the last page.
	Cursor string `json:"cursor,omitempty"`
}

// DeadLetter is a timer or a send that was given up.
type DeadLetter struct {
	// ID is opaque, and safe in a URL.
	ID        string          `json:"id"`
	MessageID string          `json:"message_id"`
	From      Address         `json:"from"`
	To        Address         `json:"to"`
	Method    string          `json:"method"`
	Input     json.RawMessage `json:"input"`
	Timer     string          `json:"timer,omitempty"`
	Replied   bool            `json:"replied,omitempty"`
	Failures  int             `json:"failures"`
	// Attempts counts the runs of its handler: the failures, and one that has rejected it.
	Attempts int   `json:"attempts"`
	Cause    Cause `json:"cause"`
	// Worker and TraceID are those of the last run.
	Worker  string    `json:"worker,omitempty"`
	TraceID string    `json:"trace_id,omitempty"`
	DiedAt  time.Time `json:"died_at"`
}

// Address is one end of a DeadLetter.
type Address struct {
	// Kind is "entity", "singleton" or "service".
	Kind string `json:"kind"`
	Type string `json:"type"`
	ID   string `json:"id"`
}

// Cause is the last answer that a DeadLetter got, with the handler's own error as its Detail.
type Cause struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	Step   *int   `json:"step,omitempty"`
}
