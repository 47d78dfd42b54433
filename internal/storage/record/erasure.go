package record

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// ErasureScore is that of a Meta with an Erasure in the schedule, where a new owner finds it even while its type is paused.
const ErasureScore = LastBand + 1

// Erasure is all that an entity's Meta has while the rest of its data is being found and removed.
type Erasure struct {
	// ID is never used twice.
	ID string `json:"id"`
	// Since is in Unix milliseconds.
	Since int64 `json:"since"`
	// Spared has the MessageID of each send that the erasing turn has made.
	Spared []string `json:"spared,omitempty"`
}

// Spares reports whether a message of the entity outlasts its erasure.
func (e *Erasure) Spares(m *Message) bool { return slices.Contains(e.Spared, m.MessageID()) }

// IsErasure reports whether a stored Meta has an Erasure, without decoding it.
func IsErasure(meta []byte) bool { return bytes.HasPrefix(meta, []byte(`{"erasure":`)) }

// erasedPrint stands in an erased Answer, where no real print can.
const erasedPrint = "!"

// Erased reports whether nothing is left of the answer but its status and its time.
func (a *Answer) Erased() bool { return a.Print == erasedPrint }

// Scrub returns what leaves none of an entity's data in one of its fields that must stay, or nil if it holds none.
// The value is then the new one, or nil if the field was damaged and goes.
func Scrub(field string, value []byte) (ops []Op, scrubbed []byte) {
	kind := KindOf(field[0])
	if value == nil {
		return nil, nil
	}
	scrubbed = kind.scrub(value)
	if bytes.Equal(scrubbed, value) {
		return nil, value
	} else if scrubbed == nil {
		return []Op{Delete(field), Unschedule(field)}, nil
	}
	// It may have lapsed since it was read, so it gets its place in the schedule again.
	ops, _ = kind.Restore(field, scrubbed) // it has just been encoded
	return ops, scrubbed
}

// ErasedKinds has the letters of the kinds of field that an erasure looks for in its shard.
func ErasedKinds() (letters string) {
	for _, k := range FieldKinds {
		if !k.apart {
			letters += string(k.Letter)
		}
	}
	return letters
}

// RowsOf bounds the names that all the tables of an entity have in the order, in all their lives.
func RowsOf(id string) (from, before string) {
	from = field(KindRow, id, "")
	return from, strings.TrimSuffix(from, "\t") + "\n"
}

// Scrubbed reports whether a field of this kind outlasts an erasure, without its data.
func (k FieldKind) Scrubbed() bool { return k.scrub != nil }

func scrubAnswer(value []byte) []byte {
	a, err := DecodeAnswer(value)
	if err != nil {
		return nil
	} else if a.Status == 0 { // it only counts failures
		return value
	}
	return (&Answer{Expires: a.Expires, Print: erasedPrint, Failures: a.Failures, Status: a.Status}).Encode()
}

func scrubStatus(value []byte) []byte {
	var s Progress
	if json.Unmarshal(value, &s) != nil {
		return nil
	}
	s.Result, s.Problem, s.Erased = nil, nil, true
	return Line(s)
}

// What an export keeps in a shard while it runs.
const (
	// FieldExport holds its mark.
	FieldExport = "#export"
	// SavedStart begins each field that holds an old value for it.
	SavedStart = "#old:"
	// SavedKind has a walk find those fields, in place of any kinds.
	SavedKind = "#"
)

// Exporting reports whether a mark asks commits to save what they replace. The first commit after it has lapsed ends that.
func Exporting(mark []byte) bool {
	return bytes.HasPrefix(mark, []byte("held ")) || bytes.HasPrefix(mark, []byte("copying "))
}

// SplitSaved returns the run of the export for which a field holds an old value, and whose value that is.
func SplitSaved(saved string) (run, field string) {
	run, field, _ = strings.Cut(strings.TrimPrefix(saved, SavedStart), ":")
	return run, field
}
