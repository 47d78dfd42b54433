package admin

import "time"

// Why a Message has not run.
const (
	// Queued is for one that waits for its turn, or is running.
	Queued = "queued"
	// Retrying is for one that has been tried, and will be again.
	Retrying = "retrying"
	// NoType says that no live worker hosts the receiver's type, or offers its service.
	NoType = "no_type"
	// NoMethod says that none of those that do has the method.
	NoMethod = "no_method"
)

// Reasons lists them all.
var Reasons = []string{Queued, Retrying, NoType, NoMethod}

// MessageFilter narrows a listing of messages. An empty field matches all.
type MessageFilter struct {
	// Type and ID must both match one end of a message, which may be either.
	Type, ID string
	Reason   string
	// Delayed adds the sends that are not due yet.
	Delayed bool
}

// MessageList is a page of messages, in no order.
type MessageList struct {
	Messages []Message `json:"messages"`
	// Cursor is empty on the last page.
	Cursor string `json:"cursor,omitempty"`
}

// Message is a send, an async command or a timer's tick that is due and has not run.
type Message struct {
	// ID is opaque, and safe in a URL.
	ID        string    `json:"id"`
	MessageID string    `json:"message_id"`
	From      Address   `json:"from"`
	To        Address   `json:"to"`
	Method    string    `json:"method"`
	Timer     string    `json:"timer,omitempty"`
	Reason    string    `json:"reason"`
	Since     time.Time `json:"since"`
	Failures  int       `json:"failures"`
	// Paused says that it waits for an operator to resume its sender's type or its receiver's.
	Paused bool `json:"paused,omitempty"`
}
