package admin

import "encoding/json"

// Act is a turn that an operator gives an entity.
type Act struct {
	Target
	// Name is that of the command or the timer.
	Name string
	// Input is the command's, or the new state.
	Input json.RawMessage
	// StateVersion is that of the new state. Zero stands for the stored one's.
	StateVersion int
	IfMatch      []string
	// Key is an idempotency key of the operator By, or empty.
	Key, By string
}

// Erased is what an erasure by force has dropped.
type Erased struct {
	// Dropped has the first of the entity's undelivered sends to others, and Total counts them.
	Dropped []Dropped `json:"dropped"`
	Total   int       `json:"total"`
}

// Dropped is a send, without its input.
type Dropped struct {
	MessageID string  `json:"message_id"`
	To        Address `json:"to"`
	Method    string  `json:"method"`
}
