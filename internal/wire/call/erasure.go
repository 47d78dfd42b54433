package call

// CodeErased answers a repeat of a call, and a message that was waiting, once their entity has been erased.
const CodeErased = "erased"

// Forced is the Target of an Erase that drops the entity's undelivered sends.
const Forced = "force"

// Erasure is the body of the reply to an Erase.
type Erasure struct {
	// Dropped has the first of the entity's undelivered sends to others, and Total counts them.
	Dropped []Undelivered `json:"dropped,omitempty"`
	Total   int           `json:"total,omitempty"`
}

// Undelivered is a send, without its input.
type Undelivered struct {
	MessageID string `json:"message_id"`
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	Service   bool   `json:"service,omitempty"`
	Method    string `json:"method"`
}
