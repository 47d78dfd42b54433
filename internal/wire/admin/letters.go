package admin

import "time"

// LetterFilter narrows the dead letters. An empty field matches all.
type LetterFilter struct {
	// Type and ID are the sender's, and To and ToID the receiver's.
	Type, ID, To, ToID string
	Method             string
}

// Settling asks for all the dead letters that match a filter to be retried or discarded.
type Settling struct {
	LetterFilter
	Retry bool
	// Before leaves out those that died then or later. Zero stands for now.
	Before time.Time
}

// Settled is how far a Settling has got.
type Settled struct {
	Done int `json:"done"`
	// Replied counts the requests that cannot be retried, since their senders have been told that they were given up.
	Replied int `json:"replied"`
	// More says that some may be left. A request that goes on gives Before, so that none which has died again is retried twice.
	More   bool      `json:"more"`
	Before time.Time `json:"before"`
	// Error is why some letter could not be dealt with.
	Error string `json:"error,omitempty"`
}
