package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An Origin is what [Codec.EncodeState] needs to know of the state that a turn
// began with. The zero Origin is that of a new entity.
type Origin struct {
	stored []byte
	known  []byte // stored as the type writes it; nil if stored has no unknown field
}

// Migrated is the Origin of a state that was made from stored, and that keeps
// none of its unknown fields.
func Migrated(stored []byte) Origin { return Origin{stored: stored} }

// DecodeState is [Codec.Decode] for a state that will be stored again.
func (c *Codec) DecodeState(stored []byte, ptr any) (Origin, error) {
	from := Origin{stored: stored}
	maybeUnknown, err := c.decodeLeniently(stored, ptr)
	if err != nil || !maybeUnknown {
		return from, err
	}
	switch known, err := c.encode(ptr, true, c.storeOptions); {
	case err != nil:
		from.known = stored // The value cannot be encoded, but the turn may fix it. Compare with what was stored.
	case !bytes.Equal(known, stored):
		from.known = known
	}
	return from, nil
}

// DecodeReplacement is DecodeState for a state that a person has written in place of a stored one. A field
// that the type does not know may be a misspelt one, so it is refused unless the stored state has it too.
func (c *Codec) DecodeReplacement(given, stored []byte, ptr any) (Origin, error) {
	fresh := func() any { return reflect.New(c.root.typ).Interface() }
	for rest := jsontext.Value(given); ; {
		unknown, is := errors.AsType[*json.SemanticError](json.Unmarshal(rest, fresh(), c.strictOptions))
		if !is || !errors.Is(unknown.Err, json.ErrUnknownName) {
			return c.DecodeState(given, ptr)
		}
		if _, had := without(stored, unknown.JSONPointer); !had {
			return Origin{}, fmt.Errorf("the type has no field %q", unknown.JSONPointer)
		}
		rest, _ = without(rest, unknown.JSONPointer)
	}
}

// without returns JSON less the member that a pointer names, and whether it had that.
func without(data []byte, member jsontext.Pointer) (rest []byte, had bool) {
	dec := jsontext.NewDecoder(bytes.NewReader(data))
	var out bytes.Buffer
	enc := jsontext.NewEncoder(&out)
	for {
		token, err := dec.ReadToken()
		if err != nil {
			return out.Bytes(), had
		}
		if in, _ := dec.StackIndex(dec.StackDepth()); in == '{' && !had && token.Kind() == '"' && dec.StackPointer() == member {
			had = dec.SkipValue() == nil
		} else if enc.WriteToken(token) != nil {
			return nil, false
		}
	}
}

// decodeLeniently decodes, and reports whether data may have unknown fields. The
// strict reading costs no more than the lenient one, and nearly always succeeds.
func (c *Codec) decodeLeniently(data []byte, ptr any) (maybeUnknown bool, err error) {
	if json.Unmarshal(data, ptr, c.strictOptions) == nil {
		return c.opaque, nil
	}
	reflect.ValueOf(ptr).Elem().SetZero()
	return true, c.Decode(data, ptr)
}

// EncodeState returns the JSON to store for *ptr, with the unknown fields of the
// state that it came from. It fails rather than lose one of those, or return
// JSON that would not load as *ptr.
func (c *Codec) EncodeState(ptr any, from Origin) ([]byte, error) {
	state, err := c.encodeChecked(ptr, c.storeOptions, from.stored)
	switch {
	case err != nil || from.known == nil:
		return state, err
	case bytes.Equal(state, from.known):
		return from.stored, nil // The runtime finds an unchanged state by comparing bytes.
	}
	return c.keepUnknown(from.stored, from.known, state)
}

// EncodeStored returns the JSON of an input that an entity stores for itself, or
// fails if that would not load as *ptr.
func (c *Codec) EncodeStored(ptr any) ([]byte, error) {
	return c.encodeChecked(ptr, c.storeOptions, nil)
}

// Beside returns the codec for an input or a result of a type with that state. It writes
// times as the state does, so that a time in an input finds its entry in the state's maps.
func (c *Codec) Beside(state *Codec) *Codec {
	if state.traits&hasTimeKeys == 0 {
		return c
	}
	like := *c
	like.options, like.storeOptions = timeKeyOptions, timeKeyOptions
	return &like
}

func (c *Codec) encodeChecked(ptr any, options json.Options, stored []byte) ([]byte, error) {
	data, err := c.encode(ptr, true, options)
	if err != nil || c.traits&mayChange == 0 {
		return data, err
	}
	loaded := reflect.New(c.root.typ)
	if err := c.Decode(data, loaded.Interface()); err != nil {
		return nil, fmt.Errorf("its JSON could not be loaded again: %w", err)
	}
	k := comparison{options: options, stored: stored}
	if d := k.compare(reflect.ValueOf(ptr).Elem(), loaded.Elem()); d != nil {
		return nil, d
	}
	return data, nil
}

// Merge returns next, which EncodeStored has made, with the unknown fields of the value that it replaces.
func (c *Codec) Merge(stored, next []byte) ([]byte, error) {
	from, err := c.DecodeState(stored, reflect.New(c.root.typ).Interface())
	if err != nil || from.known == nil {
		return next, err
	} else if bytes.Equal(next, from.known) {
		return stored, nil
	}
	return c.keepUnknown(stored, from.known, next)
}
