package store

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// The kinds of field in a shard's hash, which are their first letters.
const (
	KindEntity  = 'e'
	KindExtra   = 'x'
	KindMessage = 'm'
	KindDead    = 'd'
	KindKey     = 'k'
	KindReceipt = 'r'
	KindFloor   = 'f'
	KindEvent   = 'v'
)

// Admitted is the score of a message that is due. Times are far above it.
const Admitted = 1

// An id has no control characters, so a tab ends it.
func field(kind byte, id, rest string) string { return string(kind) + ":" + id + "\t" + rest }

// ExtraField holds an entity's Extra.
func ExtraField(id string) string { return "x:" + id }

// MessageField holds a Message that an entity has sent.
func MessageField(id, message string) string { return field(KindMessage, id, message) }

// DeadField holds a Message that has become a dead letter.
func DeadField(id, message string) string { return field(KindDead, id, message) }

// KeyField holds the Answer to a call with an idempotency key.
func KeyField(id, hash string) string { return field(KindKey, id, hash) }

// ReceiptField holds the Answer to a Message that an entity has received.
func ReceiptField(id, message string) string { return field(KindReceipt, id, message) }

// FloorField holds the least age that a delivery from a shard must have.
func FloorField(source string) string { return "f:" + source }

// EventField holds an entity's nth Event.
func EventField(id string, n uint64) string { return field(KindEvent, id, strconv.FormatUint(n, 10)) }

// SplitField takes a field's name apart. The kind is zero for the shard's own record.
func SplitField(field string) (kind byte, id, rest string) {
	if len(field) < 2 || field[1] != ':' {
		return 0, "", field
	}
	id, rest, _ = strings.Cut(field[2:], "\t")
	return field[0], id, rest
}

// Name is the shard's prefix and number.
func (k ShardKey) Name() string {
	_, tag, _ := strings.Cut(string(k), "{")
	return strings.TrimSuffix(tag, "}")
}

// Schedule names the sorted set that says when a shard's fields need attention.
func (k ShardKey) Schedule() string { return string(k) + ":due" }

// Edit sets a field, or removes it where Value is nil. A field with a Score is in
// the schedule afterwards, and one without is not.
type Edit struct {
	Field string
	Value []byte
	Score int64
}

// unschedules reports whether the edit may take its field out of the schedule.
func (e Edit) unschedules() bool {
	return e.Score == 0 && strings.IndexByte("xmdk", e.Field[0]) >= 0
}

// Scan reads a page of the schedule, between two scores that are both included.
type Scan struct {
	Min, Max      int64
	Offset, Limit int
}

// Scanned answers a Scan.
type Scanned struct {
	Fields []string
	// Total counts the fields between the two scores.
	Total int
	// Next is the least score above Max, or zero.
	Next int64
}

// Fetched answers the reading of some fields, all at one moment.
type Fetched struct {
	// Values has nil for a field that is absent.
	Values [][]byte
	// Deferred says that the batch had loaded too much already; ask again.
	Deferred bool
}

// Line is a record as one line of JSON, in which raw messages keep their text.
func Line(record any) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(record); err != nil {
		panic(err) // plain data, and JSON that has been checked
	}
	return b.Bytes()[:b.Len()-1]
}
