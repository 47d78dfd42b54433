package codec

import (
	"bytes"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A reader goes through the tokens of JSON in place. It refuses more than
// 10,000 levels, which bounds the recursion of all that use it.
type reader struct {
	source bytes.Buffer // The decoder reads a bytes.Buffer in place.
	dec    jsontext.Decoder
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func newReader(data []byte) *reader {
	r := readers.Get().(*reader)
	r.reset(data)
	return r
}

func (r *reader) release() {
	r.reset(nil) // The pool must not keep the data alive.
	readers.Put(r)
}

func (r *reader) reset(data []byte) {
	r.source = *bytes.NewBuffer(slices.Clip(data))
	r.dec.Reset(&r.source)
}

// offset is where the token last read ends.
func (r *reader) offset() int { return int(r.dec.InputOffset()) }

// elements reads an object or a list, with one call of read for each member or element.
func (r *reader) elements(read func() error) error {
	if _, err := r.dec.ReadToken(); err != nil {
		return err
	}
	for kind := r.dec.PeekKind(); kind != '}' && kind != ']'; kind = r.dec.PeekKind() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := r.dec.ReadToken()
	return err
}

// unquote returns the text of a JSON string that a decoder has checked.
func unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw)
	return text
}
