package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// DecodeInput reads a call's input into *ptr. An empty body is no input, which
// suits a pointer, a map and a struct with no required field. The error is fit
// to show to the caller.
func (c *Codec) DecodeInput(data []byte, ptr any) error {
	if len(bytes.TrimLeft(data, whitespace)) == 0 {
		switch c.root.form {
		case formPointer:
			return nil
		case formStruct, formMap:
			data = emptyObject
		default:
			return fmt.Errorf("the input is missing; send %s", c.root.wants())
		}
	}
	// The library has no notion of a required field, takes null for anything,
	// and words its errors in Go types. So a pass over the tokens comes first.
	if err := validate(data, c.root); err != nil {
		return err
	}
	if err := c.Decode(data, ptr); err != nil {
		return valueError(err)
	}
	return nil
}

// CheckJSON refuses all but one JSON value with no duplicate key and no half of
// a surrogate pair.
func CheckJSON(data []byte) error { return validate(data, anyValue) }

var anyValue = shapes{}.of(reflect.TypeFor[any]())

const whitespace = " \t\r\n"

var emptyObject = []byte("{}")

// A validator checks JSON against a shape without building a value.
type validator struct{ *reader }

func validate(data []byte, root *shape) error {
	v := validator{newReader(data)}
	err := v.value(root, false)
	if err != nil {
		err = syntaxError(err, len(data))
	} else if rest := bytes.TrimLeft(data[v.dec.InputOffset():], whitespace); len(rest) > 0 {
		err = fmt.Errorf("the input has text after its JSON value, at byte %d; send one value", len(data)-len(rest))
	}
	v.release()
	return err
}

func (v validator) value(s *shape, quoted bool) error {
	kind := v.dec.PeekKind()
	if kind == 'n' && s.nullable() {
		return v.dec.SkipValue()
	}
	s = s.deref()
	switch {
	case kind == '{' && s.form == formStruct:
		return v.object(s)
	case kind == '{' && s.form == formMap, kind == '[' && s.form == formList:
		return v.elements(s)
	}
	raw, err := v.dec.ReadValue()
	if err != nil {
		return err
	}
	if quoted {
		if kind == '"' {
			return nil
		}
		return fmt.Errorf("%s must be a string that holds %s, not %s", v.subject(), s.wants(), describe(raw))
	}
	if !s.takes(kind) {
		return fmt.Errorf("%s must be %s, not %s", v.subject(), s.wants(), describe(raw))
	}
	if kind == '0' && !s.holds(raw) {
		return fmt.Errorf("%s must be %s, not %s", v.subject(), s.wantsNumber(raw), describe(raw))
	}
	return nil
}

// subject names the value last read.
func (v validator) subject() string { return subject(v.dec.StackPointer()) }

func (v validator) object(s *shape) error {
	if _, err := v.dec.ReadToken(); err != nil {
		return err
	}
	var few [64]bool
	seen := few[:]
	if len(s.fields) > len(few) {
		seen = make([]bool, len(s.fields))
	}
	for v.dec.PeekKind() != '}' {
		raw, err := v.dec.ReadValue()
		if err != nil {
			return err
		}
		name := unquote(raw)
		switch f := s.byName[string(name)]; {
		case f != nil:
			seen[f.position] = true
			err = v.value(f.shape, f.quoted)
		case s.others != nil:
			err = v.dec.SkipValue()
		default:
			err = fmt.Errorf("%s is unknown; %s", v.subject(), s.hint(string(name)))
		}
		if err != nil {
			return err
		}
	}
	if _, err := v.dec.ReadToken(); err != nil {
		return err
	}
	for i, f := range s.fields {
		if f.required && !seen[i] {
			return fmt.Errorf("%s is required; send %s", subject(v.dec.StackPointer().AppendToken(f.name)), f.shape.wants())
		}
	}
	return nil
}

// elements checks the members of a map or a list.
func (v validator) elements(s *shape) error {
	if _, err := v.dec.ReadToken(); err != nil {
		return err
	}
	n := 0
	for ; v.dec.PeekKind() != '}' && v.dec.PeekKind() != ']'; n++ {
		if s.form == formMap {
			if _, err := v.dec.ReadValue(); err != nil {
				return err
			}
		}
		if err := v.value(s.elem, false); err != nil {
			return err
		}
	}
	if _, err := v.dec.ReadToken(); err != nil {
		return err
	}
	if !s.nullable() && n != s.typ.Len() {
		return fmt.Errorf("%s must have %d elements, not %d", v.subject(), s.typ.Len(), n)
	}
	return nil
}

// takes reports whether a value of this kind, read whole, suits the shape.
func (s *shape) takes(kind jsontext.Kind) bool {
	switch s.form { //nolint:exhaustive // The other forms are read piece by piece.
	case formAny, formCustom:
		return true
	case formBool:
		return kind == 't' || kind == 'f'
	case formInt, formUint, formFloat, formNumber:
		return kind == '0'
	case formString, formBytes, formText:
		return kind == '"'
	}
	return false
}

// holds reports whether the shape can hold a well-formed JSON number.
func (s *shape) holds(number []byte) bool {
	var err error
	switch s.form { //nolint:exhaustive // The other forms set no bounds.
	case formInt:
		_, err = strconv.ParseInt(string(number), 10, s.typ.Bits())
	case formUint:
		_, err = strconv.ParseUint(string(number), 10, s.typ.Bits())
	case formFloat:
		_, err = strconv.ParseFloat(string(number), s.typ.Bits())
	}
	return err == nil
}
