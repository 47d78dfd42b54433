package codec

import (
	"bytes"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var (
	// oddTimeOptions are for a value that has a time with an odd offset.
	oddTimeOptions = withTimes(marshalOddTime)
	// timeKeyOptions are for a stored type that has times as map keys.
	timeKeyOptions = withTimes(marshalKeyTime)
)

func withTimes(marshal func(*jsontext.Encoder, time.Time) error) json.Options {
	return json.JoinOptions(numberOptions, json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(marshalNumber), json.MarshalToFunc(marshal),
	)))
}

// hasOddOffset is true of most zones before they took up standard time.
func hasOddOffset(t time.Time) bool {
	_, offset := t.Zone()
	return offset%60 != 0
}

// marshalOddTime writes such a time in UTC. The library would cut the seconds
// off its offset, and so write another instant.
func marshalOddTime(enc *jsontext.Encoder, t time.Time) error {
	if !hasOddOffset(t) {
		return errors.ErrUnsupported
	}
	text, err := t.UTC().MarshalJSON()
	if err != nil {
		return err
	}
	return enc.WriteValue(text)
}

// marshalKeyTime keeps "Z" for UTC. As map keys, a local time and one in UTC
// differ even on a machine that runs in UTC, and there "+00:00" loads as local.
func marshalKeyTime(enc *jsontext.Encoder, t time.Time) error {
	if _, offset := t.Zone(); offset != 0 || t.Location() == time.UTC {
		return marshalOddTime(enc, t)
	}
	text, err := t.MarshalJSON()
	if err != nil {
		return err
	}
	return enc.WriteValue(append(bytes.TrimSuffix(text, []byte(`Z"`)), `+00:00"`...))
}
