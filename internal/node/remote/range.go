package remote

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// keyRange is a key.Range as an endpoint writes and reads it.
type keyRange struct {
	// Equal is a key that may lack its last parts. From and To are values of the part after those that it has.
	Equal   jsontext.Value `json:"equal,omitzero"`
	From    jsontext.Value `json:"from,omitzero"`
	To      jsontext.Value `json:"to,omitzero"`
	Reverse *bool          `json:"reverse,omitzero"`
}

func (r *keyRange) encode(shape key.Shape) (encoded key.Range, err error) {
	encoded.Reverse = r.Reverse != nil && *r.Reverse
	parts := 0
	if given(r.Equal) {
		if encoded.Equal, parts, err = shape.LeadingFromJSON(r.Equal); err != nil {
			return encoded, fmt.Errorf("equal: %w", err)
		}
	}
	if parts == len(shape) && (given(r.From) || given(r.To)) {
		return encoded, errors.New("from and to bound the part after those of equal, and there is none")
	}
	if given(r.From) {
		if encoded.From, err = shape[parts].FromJSON(r.From); err != nil {
			return encoded, fmt.Errorf("from: %w", err)
		}
	}
	if given(r.To) {
		if encoded.To, err = shape[parts].FromJSON(r.To); err != nil {
			return encoded, fmt.Errorf("to: %w", err)
		}
	}
	return encoded, nil
}

func decodeRange(shape key.Shape, encoded key.Range) (keyRange, error) {
	var faults []error
	decode := func(as key.Shape, text string) jsontext.Value {
		if text == "" {
			return nil
		}
		decoded, err := as.JSON(text)
		faults = append(faults, err)
		return jsontext.Value(decoded)
	}
	onePart := key.Shape{{}} // an encoded part tells its own kind
	r := keyRange{Equal: decode(shape, encoded.Equal), From: decode(onePart, encoded.From), To: decode(onePart, encoded.To), Reverse: &encoded.Reverse}
	return r, errors.Join(faults...)
}
