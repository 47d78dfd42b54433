package shardkeel

import (
	"errors"
	"fmt"

	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// Range selects the rows of a table, or the entries of an index, by their keys. The zero Range
// is all of them, in the order of the keys. A key that is a struct has a part for each
// field, and is ordered by its first field, then by its second, and so on.
type Range[K any] struct {
	// Equal keeps the keys that begin with its first Parts parts. Parts can be left out where K is no struct.
	Equal *K
	Parts int
	// From, which is included, and To, which is not, bound the one part that
	// follows those. Their later parts must be zero, and their earlier ones zero or those of Equal.
	From, To *K
	// After keeps the keys that come after this whole key, in the range's direction.
	// The last key of a table's page is so the cursor for its next.
	After *K
	// Reverse begins at the highest key.
	Reverse bool
	// Limit is the most rows or entries to give. Zero is all of a table's rows, and 100
	// entries of an index. An index's page has at most 1,000.
	Limit int
	// Cursor goes on from an index's [Page]. All else but Limit must stay as it was.
	Cursor string
}

func (r *Range[K]) encode(keys key.Codec[K]) (key.Range, error) {
	parts, all := r.Parts, len(keys.Shape)
	if r.Equal != nil && parts == 0 && all == 1 {
		parts = 1
	}
	switch {
	case keys.Fault != nil:
		return key.Range{}, keys.Fault
	case r.Equal == nil && parts != 0:
		return key.Range{}, errors.New("the range has Parts, and no Equal to take them from")
	case r.Equal != nil && (parts < 1 || parts > all):
		return key.Range{}, fmt.Errorf("the range has Equal, so set its Parts to how many of the key's %d parts must match", all)
	case parts == all && (r.From != nil || r.To != nil):
		return key.Range{}, errors.New("the range's From and To bound the part after those of Equal, and there is none")
	case r.Limit < 0:
		return key.Range{}, fmt.Errorf("the range's Limit is %d; make it positive or leave it out", r.Limit)
	}
	var faults []error
	encode := func(k *K, from, to int) string {
		if k == nil {
			return ""
		}
		encoded, err := keys.Parts(k, from, to)
		faults = append(faults, err)
		return encoded
	}
	encoded := key.Range{
		Equal: encode(r.Equal, 0, parts), From: encode(r.From, parts, parts+1), To: encode(r.To, parts, parts+1),
		After: encode(r.After, 0, all), Reverse: r.Reverse,
	}
	var zero K
	for _, bound := range []*K{r.From, r.To} {
		if bound == nil {
			continue
		}
		earlier := encode(bound, 0, parts)
		if earlier != encoded.Equal && earlier != encode(&zero, 0, parts) || encode(bound, parts+1, all) != encode(&zero, parts+1, all) {
			faults = append(faults, fmt.Errorf("the range's From and To bound only %s, and have another part set; fix the earlier parts with Equal and Parts", keys.Shape[parts]))
		}
	}
	return encoded, errors.Join(faults...)
}

// decodeRange undoes encode for a range that a URL has given.
func decodeRange[K any](keys key.Codec[K], encoded key.Range) (r Range[K], _ error) {
	var faults []error
	decode := func(text string, from int) (*K, int) {
		if text == "" {
			return nil, 0
		}
		k := new(K)
		parts, err := keys.DecodeParts(text, k, from)
		faults = append(faults, err)
		return k, parts
	}
	r.Equal, r.Parts = decode(encoded.Equal, 0)
	r.From, _ = decode(encoded.From, r.Parts)
	r.To, _ = decode(encoded.To, r.Parts)
	r.Reverse = encoded.Reverse
	return r, errors.Join(faults...)
}
