// Package presence has what a gateway and an entity's owner tell each other of
// who is there, and the list that both keep.
//
// A gateway holds a lease on its own members of an entity. One standing call renews
// that, carries its changes, and is answered with everybody's. Nothing is stored: a
// new owner knows no lease, says so, and gets each gateway's members again.
package presence

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// Event is the name under which watchers get the list and its differences.
	Event = "_presence"

	// MaxData is the most that one member says of itself.
	MaxData = 1 << 10
	// MaxBytes is the most that an entity's members add up to, by their Size.
	MaxBytes = 4 << 20
	// Overhead is what a member or a lease counts for beside its text.
	Overhead = 256

	// Renewal is the longest that an owner lets a call stand.
	Renewal = 3 * time.Second
	// Lease is how long it keeps a gateway's members after a call.
	Lease = 3 * Renewal
)

// Member is one watch that has joined an entity.
type Member struct {
	Key    string         `json:"key"`
	Caller string         `json:"caller"`
	Data   jsontext.Value `json:"data"`
}

// Size is what the member counts for against the limits.
func (m Member) Size() int { return Overhead + len(m.Caller) + len(m.Data) }

// Diff is how a list has changed. No key is in both parts.
type Diff struct {
	Set  []Member `json:"set"`
	Gone []string `json:"gone"`
}

// Empty reports whether nothing has changed.
func (d Diff) Empty() bool { return len(d.Set)+len(d.Gone) == 0 }

// Whole is a list as callers get it.
type Whole struct {
	Present []Member `json:"present"`
}

// Cursor is how much of an owner's list a gateway has. Life names that list among all that the entity has had.
type Cursor struct {
	Life    string `json:"life"`
	Version uint64 `json:"version"`
}

// Announcement is the input of a call.Attend. A call with no input only reads, and is answered with a Whole.
type Announcement struct {
	Lease string `json:"lease"`
	// Number rises with each call under the lease, so that one which was overtaken changes nothing.
	Number uint64 `json:"number"`
	// Changes has all that has changed since the call numbered Base, which was answered.
	// With a Base of zero it has all the lease's members.
	Base    uint64 `json:"base"`
	Changes Diff   `json:"changes"`
	Cursor  Cursor `json:"cursor"`
	// Wait is how many milliseconds the call may stand until there is news.
	Wait int64 `json:"wait,omitzero"`
}

// Answer is the reply to an Announcement.
type Answer struct {
	// Unknown says that the owner lacks the lease as of its Base. Nothing else is then set.
	Unknown bool `json:"unknown,omitzero"`
	// Refused has the keys for which there was no room. They are no members now.
	Refused []string `json:"refused,omitempty"`
	// Changes follows the announcement's cursor, unless Whole says that it has all the members.
	Changes Diff   `json:"changes"`
	Whole   bool   `json:"whole,omitzero"`
	Cursor  Cursor `json:"cursor"`
}

// Encode returns the JSON of one of this package's values, whose members' data is valid.
func Encode(v any) []byte {
	text, _ := json.Marshal(v, jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true)) // nothing else could fail
	return text
}

// Decode undoes Encode.
func Decode(text []byte, v any) error { return json.Unmarshal(text, v) }
