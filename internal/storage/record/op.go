package record

import "time"

// Place is one of the four things that a shard stores.
type Place uint8

const (
	// Fields maps names to values.
	Fields Place = iota
	// Due is the schedule. It orders names by a score, which is mostly a time.
	Due
	// Queue orders the Entry of each due message by its text.
	Queue
	// Order has the names of rows and the entries of indexes, in the order of their text.
	Order
)

// Op sets or removes one name in one place.
type Op struct {
	Place  Place
	Remove bool
	Name   string
	Value  []byte
	Score  int64
}

// Put sets a field.
func Put(field string, value []byte) Op { return Op{Place: Fields, Name: field, Value: value} }

// Delete removes a field.
func Delete(field string) Op { return Op{Place: Fields, Remove: true, Name: field} }

// Schedule gives a name its score in the schedule.
func Schedule(name string, score int64) Op { return Op{Place: Due, Name: name, Score: score} }

// Unschedule takes a name out of the schedule.
func Unschedule(name string) Op { return Op{Place: Due, Remove: true, Name: name} }

// Append adds an entry to the queue.
func Append(e Entry) Op { return Op{Place: Queue, Name: string(e)} }

// Dequeue takes an entry out of the queue.
func Dequeue(e Entry) Op { return Op{Place: Queue, Remove: true, Name: string(e)} }

// List adds a name to the order.
func List(name string) Op { return Op{Place: Order, Name: name} }

// Unlist takes a name out of the order.
func Unlist(name string) Op { return Op{Place: Order, Remove: true, Name: name} }

// Earliest is the lowest time in the schedule. Dead letters lie below zero.
const Earliest = 2

// DelayedBand is added to the times of delayed messages in the schedule. It is above every
// time, so they are scanned apart, and never wait behind timers that are due.
const DelayedBand = 1_000_000_000_000_000

// lastSecond ends the year 9999, the last that RFC 3339 can spell.
const lastSecond = 253_402_300_799

// Millis is a time as it is stored. It rounds up, so that nothing happens early, and
// keeps to the years 1970 to 9999, so that a time which stands for "never" cannot overflow.
func Millis(t time.Time) int64 {
	seconds := t.Unix()
	if seconds < 0 || seconds >= lastSecond {
		return max(min(max(seconds, 0), lastSecond)*1000, Earliest)
	}
	return max(t.Add(time.Millisecond-1).UnixMilli(), Earliest)
}

// Sooner returns the earlier of two stored times, of which zero is never.
func Sooner(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
