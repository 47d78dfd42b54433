package codec

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// WithoutNulls returns input less the null members of the objects that are
// structs in the codec's type, where null and absence say the same. A null in a
// list, in a map or inside a value of any form is data, and stays. Input with
// nothing to leave out, or that is not JSON, is returned as it is.
func (c *Codec) WithoutNulls(input []byte) []byte { return withoutNulls(input, c.root) }

// NullsAreData reports whether the codec's type has objects whose null members WithoutNulls keeps.
func (c *Codec) NullsAreData() bool { return c.root.keepsNulls(map[*shape]bool{}) }

func (s *shape) keepsNulls(seen map[*shape]bool) bool {
	if s == nil || seen[s] {
		return false
	}
	seen[s] = true
	return s.form == formMap || s.form == formAny || s.form == formCustom && s.typ != timeType || s.others != nil || s.elem.keepsNulls(seen) ||
		slices.ContainsFunc(s.fields, func(f *field) bool { return f.shape.keepsNulls(seen) })
}

// WithoutNulls returns input less the null members of all its objects, for
// input that has no Go type. It is otherwise as [Codec.WithoutNulls].
func WithoutNulls(input []byte) []byte { return withoutNulls(input, nil) }

func withoutNulls(input []byte, root *shape) []byte {
	if !bytes.Contains(input, null) {
		return input
	}
	if first := jsontext.Value(input).Kind(); first != '{' && first != '[' {
		return input
	}
	n := nullCutter{reader: newReader(input), input: input}
	defer n.release()
	if err := n.value(root); err != nil || n.copied == 0 || len(bytes.TrimLeft(input[n.offset():], whitespace)) > 0 {
		return input
	}
	return append(n.out, input[n.copied:]...)
}

var null = []byte("null")

// A nullCutter copies its input around the members that it leaves out, so the
// rest keeps its spelling and its spaces.
type nullCutter struct {
	*reader
	input  []byte
	out    []byte
	copied int // how much of input has been copied or cut
}

func (n *nullCutter) cut(from, to int) {
	if n.out == nil {
		n.out = make([]byte, 0, len(n.input))
	}
	n.out = append(n.out, n.input[n.copied:from]...)
	n.copied = to
}

// value reads one value. A nil shape takes every object for a struct.
func (n *nullCutter) value(s *shape) error {
	kind := n.dec.PeekKind()
	if s != nil {
		s = s.deref()
	}
	switch {
	case kind == '{' && (s == nil || s.form == formStruct || s.form == formMap):
		return n.object(s)
	case kind == '[' && s == nil:
		return n.elements(func() error { return n.value(nil) })
	case kind == '[' && s.form == formList:
		return n.elements(func() error { return n.value(s.elem) })
	}
	return n.dec.SkipValue()
}

func (n *nullCutter) object(s *shape) error {
	kept := false // whether an earlier member stays, whose comma then goes
	end := -1     // of the member before
	return n.elements(func() error {
		raw, err := n.dec.ReadValue()
		if err != nil {
			return err
		}
		start := n.offset() - len(raw)
		if !kept && end >= 0 {
			n.cut(end, start)
		}
		member, isData := memberOf(s, unquote(raw))
		isNull := n.dec.PeekKind() == 'n'
		if err := n.value(member); err != nil {
			return err
		}
		switch {
		case !isNull || isData:
			kept = true
		case kept:
			n.cut(end, n.offset())
		default:
			n.cut(start, n.offset())
		}
		end = n.offset()
		return nil
	})
}

// memberOf returns the shape of a member, and whether it is a map's entry.
func memberOf(s *shape, name []byte) (member *shape, isEntry bool) {
	if s == nil {
		return nil, false
	}
	if s.form == formMap {
		return s.elem, true
	}
	if f := s.byName[string(name)]; f != nil {
		return f.shape, false
	}
	if s.others != nil {
		return s.others, true
	}
	return anyValue, false
}
