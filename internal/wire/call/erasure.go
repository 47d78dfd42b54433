package call

import (
	"fmt"
	"strings"
)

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

// String counts the sends, and names the first few.
func (e Erasure) String() string {
	var named []string
	for _, u := range e.Dropped[:min(len(e.Dropped), 5)] {
		named = append(named, fmt.Sprintf("%s of %s", u.Method, SenderName(u.Type, u.ID)))
	}
	if e.Total == 1 {
		return "1 undelivered send, " + strings.Join(named, "")
	}
	return fmt.Sprintf("%d undelivered sends to others, such as %s", e.Total, strings.Join(named, ", "))
}

// Undelivered is a send, without its input.
type Undelivered struct {
	MessageID string `json:"message_id"`
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	Service   bool   `json:"service,omitempty"`
	Method    string `json:"method"`
}
