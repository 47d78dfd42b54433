package record

import (
	"errors"
	"fmt"
	"strings"
)

// Tally counts the large results that an entity's keys and statuses hold. Its parts
// are in the order of their times, the latest first.
type Tally []Held

// Held is so many bytes that are kept until a time, in Unix milliseconds.
type Held struct{ Until, Bytes int64 }

// TallyField holds an entity's Tally.
func TallyField(id string) string { return "a:" + id }

// Encode joins the parts with spaces.
func (t Tally) Encode() []byte {
	var b []byte
	for _, h := range t {
		b = fmt.Appendf(b, " %d:%d", h.Until, h.Bytes)
	}
	return b[min(len(b), 1):]
}

// DecodeTally reads what Encode wrote.
func DecodeTally(value []byte) (t Tally, _ error) {
	for part := range strings.FieldsSeq(string(value)) {
		var h Held
		if _, err := fmt.Sscanf(part, "%d:%d", &h.Until, &h.Bytes); err != nil || h.Until <= 0 || h.Bytes <= 0 {
			return nil, errors.New("a count of large results is not a list of times and sizes")
		}
		t = append(t, h)
	}
	return t, nil
}

func indexTally(field string, value []byte) ([]Op, error) {
	t, err := DecodeTally(value)
	last := int64(Earliest)
	for _, h := range t {
		last = max(last, h.Until)
	}
	return scheduled(field, last), err
}
