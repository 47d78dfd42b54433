// Package codec turns Go values into the JSON of inputs, results and states, and
// back.
//
// Input is untrusted and is read strictly, with errors in the terms of
// the JSON that they sent. States and results were written by some version of
// the same program, and are read leniently. What is stored must load again as it
// was, and keeps the fields that only another version knows. Tags, time.Duration
// and types that marshal themselves behave as in encoding/json.
package codec

import (
	stdjson "encoding/json"
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var (
	plainOptions = json.JoinOptions(
		// The runtime finds an unchanged state by comparing bytes.
		json.Deterministic(true),
		jsontext.PreserveRawStrings(true),
		jsonv1.FormatByteArrayAsArray(true),
		jsonv1.FormatBytesWithLegacySemantics(true),
		jsonv1.FormatDurationAsNano(true),
		jsonv1.OmitEmptyWithLegacySemantics(true),
		jsonv1.StringifyWithLegacySemantics(true),
	)
	// These cost a lookup for each value, so only types that can hold a
	// json.Number get them.
	numberOptions = json.JoinOptions(
		plainOptions,
		json.WithMarshalers(json.MarshalToFunc(marshalNumber)),
		json.WithUnmarshalers(json.JoinUnmarshalers(
			json.UnmarshalFromFunc(unmarshalNumber),
			json.UnmarshalFromFunc(unmarshalAny),
		)),
	)
)

// Codec encodes and decodes one Go type. Its methods take a pointer to a value
// of that type, and are safe for concurrent use.
type Codec struct {
	root   *shape
	traits traits
	opaque bool // holds a type that unmarshals itself

	options       json.Options
	strictOptions json.Options // refuse an unknown field
	storeOptions  json.Options // write what is to be stored
}

// For returns the codec of t. It does not fail: the Check methods say whether t
// is fit for a purpose.
func For(t reflect.Type) *Codec {
	all := shapes{}
	c := &Codec{root: all.of(t), traits: goTypeOf(t).traits, options: plainOptions}
	for _, s := range all {
		if s.form == formAny || s.form == formNumber {
			c.options = numberOptions
		}
		c.opaque = c.opaque || s.opaque()
	}
	c.strictOptions, c.storeOptions = json.JoinOptions(c.options, json.RejectUnknownMembers(true)), c.options
	if c.traits&hasTimeKeys != 0 {
		c.storeOptions = timeKeyOptions
	}
	return c
}

// Encode returns the JSON of *ptr. Equal values give equal bytes.
func (c *Codec) Encode(ptr any) ([]byte, error) { return c.encode(ptr, false, c.options) }

func (c *Codec) encode(ptr any, stored bool, options json.Options) ([]byte, error) {
	if c.traits&(mayLoop|hasTimes) != 0 {
		in := inspection{stored: stored}
		if err := in.part(reflect.ValueOf(ptr).Elem()); err != nil {
			return nil, err
		}
		if in.oddTime && options != timeKeyOptions {
			options = oddTimeOptions
		}
	}
	return json.Marshal(ptr, options)
}

// Decode reads a stored state or a result into *ptr. Unknown fields are
// ignored, and missing ones stay zero.
func (c *Codec) Decode(data []byte, ptr any) error {
	return json.Unmarshal(data, ptr, c.options)
}

// The library knows only its own Number type, and would quote encoding/json's.
func marshalNumber(enc *jsontext.Encoder, n stdjson.Number) error {
	return jsonv1.Number(n).MarshalJSONTo(enc)
}

func unmarshalNumber(dec *jsontext.Decoder, n *stdjson.Number) error {
	return (*jsonv1.Number)(n).UnmarshalJSONFrom(dec)
}

// unmarshalAny keeps a number's digits, which a float64 would round.
func unmarshalAny(dec *jsontext.Decoder, v *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	raw, err := dec.ReadValue()
	*v = stdjson.Number(raw)
	return err
}
