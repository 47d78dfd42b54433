package record

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Entry stands for a message in its shard's queue:
//
//	DESTINATION ⇥ RECEIVER ⇥ SENDER ⇥ PLACE ⇥ ID ⇥ BYTES
//
// So the messages for one type, for one receiver, and from one sender to that receiver
// each form a range, and the last are in order. An entry tells all that is needed to
// count a message and to give it its turn, so a message that waits is never read.
type Entry string

// The first letters of a destination, which the type's name follows.
const (
	toEntity  = "e"
	toService = "s"
	// toForget is for messages that are done, and wait only to have their receipts dropped.
	toForget = "f"
)

// transacts is one more part, after the ID, in the entry of a message that starts a transaction.
const transacts = "t"

// A routing key is the one part that can hold a tab.
var (
	escapeKey   = strings.NewReplacer("%", "%25", "\t", "%09")
	unescapeKey = strings.NewReplacer("%25", "%", "%09", "\t")
)

// Destination is the first part of the entries of messages to an address.
func (a Address) Destination() string {
	if a.Service {
		return toService + a.Type
	}
	return toEntity + a.Type
}

// Receiver is the second part of those entries.
func (a Address) Receiver() string { return escapeKey.Replace(a.ID) }

// Entry returns the message's. It stays the same until the message is done.
func (m *Message) Entry() Entry {
	destination, place := m.To.Destination(), cmp.Or(m.Order, Stamp(uint64(m.Due)*1000))
	if m.Done {
		destination, place = toForget+m.To.Type, Stamp(m.Age)
	}
	id := m.ID
	if m.Method == call.Transact.Method() {
		id += "\t" + transacts
	}
	return Entry(destination + "\t" + m.To.Receiver() + "\t" + m.From + "\t" + place + "\t" + id + "\t" + strconv.Itoa(len(m.Input)+len(m.Baggage)+len(m.Claims)))
}

// Part returns the nth part, from 0, or nothing if the entry lacks it.
func (e Entry) Part(n int) string {
	part, rest := "", string(e)
	for range n + 1 {
		part, rest, _ = strings.Cut(rest, "\t")
	}
	return part
}

// To is the message's address.
func (e Entry) To() Address {
	destination := e.Part(0)
	a := Address{Type: destination[min(1, len(destination)):], ID: unescapeKey.Replace(e.Part(1)), Service: strings.HasPrefix(destination, toService)}
	a.Singleton = a.ID == "" && !a.Service
	return a
}

// From is the sender's id.
func (e Entry) From() string { return e.Part(2) }

// ID is the message's.
func (e Entry) ID() string { return e.Part(4) }

// Field is where the message is stored.
func (e Entry) Field() string { return MessageField(e.From(), e.ID()) }

// Bytes is the size of the message's input.
func (e Entry) Bytes() int {
	n, _ := strconv.Atoi(string(e[strings.LastIndexByte(string(e), '\t')+1:])) // zero for a damaged entry
	return n
}

// Transacts reports whether the message starts a transaction, and so may be for other entities than its receiver.
func (e Entry) Transacts() bool { return e.Part(5) == transacts }

// Done reports whether only the message's receipt is left to drop.
func (e Entry) Done() bool { return strings.HasPrefix(string(e), toForget) }

// DoneEntries bounds the entries of which that is so.
func DoneEntries() (from, before string) { return toForget, toForget + "\xff" }

// Place is the microsecond at which the message is due, or its Age once it is done.
func (e Entry) Place() uint64 { return ReadStamp(e.Part(3)) }

// Before reports whether a message is to take effect ahead of another of its sender.
func (e Entry) Before(other Entry) bool {
	return cmp.Or(cmp.Compare(e.Place(), other.Place()), cmp.Compare(e.ID(), other.ID())) < 0
}

// Delayed is the entry's name in the schedule, while its message is not due.
func (e Entry) Delayed() string { return string(KindDelayed) + ":" + string(e) }

// DelayedEntry undoes Entry.Delayed.
func DelayedEntry(name string) Entry { return Entry(name[2:]) }

// stampDigits holds the microseconds up to the year 9999.
const stampDigits = 12

// Stamp writes a number so that text order is number order.
func Stamp(n uint64) string {
	digits := strconv.FormatUint(n, 36)
	return strings.Repeat("0", max(0, stampDigits-len(digits))) + digits
}

// MadeAt is when the message with an id was made, in Unix milliseconds, or zero if its id does not say.
func MadeAt(id string) int64 { return int64(ReadStamp(id[:min(len(id), stampDigits)]) / 1000) }

// ReadStamp undoes Stamp, and gives zero for any other text.
func ReadStamp(text string) uint64 {
	if len(text) != stampDigits {
		return 0
	}
	n, _ := strconv.ParseUint(text, 36, 63) // zero if it is no number
	return n
}
