package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// DecodeStored reads the input of a timer, a send or a reply, which another
// version may have written. That version may have had more fields or fewer. But
// an input that both lacks a required field and has an unknown one is refused:
// the field was probably renamed, and the handler would run with a zero.
func (c *Codec) DecodeStored(input []byte, ptr any) error {
	if len(input) == 0 {
		return nil
	}
	maybeUnknown, err := c.decodeLeniently(input, ptr)
	if err != nil || !maybeUnknown {
		return err
	}
	n, err := parse(input)
	if err != nil {
		return err
	}
	f := mismatchFinder{codec: c}
	f.value(c.root, n)
	if f.lacking == nil || f.unknown == nil {
		return nil
	}
	return fmt.Errorf("the stored input lacks the required %s and has the unknown %s, as after a renaming; deploy code that reads it",
		fieldList(f.lacking), fieldList(f.unknown))
}

// maxNamed bounds the fields of each kind that an error names.
const maxNamed = 4

func fieldList(paths []string) string {
	if len(paths) == 1 {
		return "field " + paths[0]
	}
	return "fields " + strings.Join(paths, ", ")
}

// A mismatchFinder finds where an input does not fit its type.
type mismatchFinder struct {
	codec            *Codec
	path             []string
	lacking, unknown []string
}

func (f *mismatchFinder) note(list *[]string, name string) {
	if len(*list) < maxNamed {
		*list = append(*list, strconv.Quote(pathText(append(slices.Clip(f.path), name))))
	}
}

func (f *mismatchFinder) under(name string, visit func()) {
	f.path = append(f.path, name)
	visit()
	f.path = f.path[:len(f.path)-1]
}

func (f *mismatchFinder) value(s *shape, n *node) {
	switch s := s.deref(); {
	case n.kind != '{' && n.kind != '[':
	case s.opaque():
		f.opaque(s, n)
	case s.form == formStruct:
		f.object(s, n)
	case s.form == formMap:
		for _, m := range n.members {
			f.under(m.name, func() { f.value(s.elem, m.value) })
		}
	case s.form == formList:
		for i, item := range n.items {
			f.under(strconv.Itoa(i), func() { f.value(s.elem, item) })
		}
	}
}

func (f *mismatchFinder) object(s *shape, n *node) {
	given := make([]bool, len(s.fields))
	for _, m := range n.members {
		inner := s.others
		if known := s.lookup(m.name); known != nil {
			inner = known.shape
			given[known.position] = m.value.kind != 'n' || inner.nullable()
		}
		if inner == nil {
			f.note(&f.unknown, m.name)
		} else {
			f.under(m.name, func() { f.value(inner, m.value) })
		}
	}
	for i, known := range s.fields {
		if known.required && !given[i] {
			f.note(&f.lacking, known.name)
		}
	}
}

// opaque judges a type that unmarshals itself by what it writes back. A member
// that it adds is lacking, and one that it neither writes nor reads is unknown.
func (f *mismatchFinder) opaque(s *shape, n *node) {
	v := reflect.New(s.typ).Interface()
	if f.codec.Decode(n.append(nil), v) != nil {
		return
	}
	written := f.codec.written(v)
	var dropped []*member
	f.eachObject(n, written, func(n, written *node) {
		for _, m := range n.members {
			if written.get(m.name) == nil && !m.value.isZero() {
				dropped = append(dropped, m)
			}
		}
	})
	if dropped != nil {
		f.codec.leaveOutRead(s.typ, n, dropped)
	}
	f.eachObject(n, written, func(n, written *node) {
		for _, m := range n.members {
			if written.get(m.name) == nil && !m.value.isZero() && !m.off {
				f.note(&f.unknown, m.name)
			}
		}
		for _, m := range written.members {
			if n.get(m.name) == nil && m.value.kind != 'n' && m.value.isZero() {
				f.note(&f.lacking, m.name)
			}
		}
	})
}

// eachObject visits the objects that have the same place in two values.
func (f *mismatchFinder) eachObject(a, b *node, visit func(a, b *node)) {
	if b == nil || a.kind != b.kind || len(a.items) != len(b.items) {
		return
	}
	if a.kind == '{' {
		visit(a, b)
	}
	for _, m := range a.members {
		f.under(m.name, func() { f.eachObject(m.value, b.get(m.name), visit) })
	}
	for i, item := range a.items {
		f.under(strconv.Itoa(i), func() { f.eachObject(item, b.items[i], visit) })
	}
}

// isZero reports whether n is what the zero value of a plain type is written as.
func (n *node) isZero() bool {
	switch string(n.text) {
	case "null", "false", "0", `""`, `"0"`, `"0001-01-01T00:00:00Z"`:
		return true
	case "":
		return n.items == nil && !slices.ContainsFunc(n.members, func(m *member) bool { return !m.value.isZero() })
	}
	return false
}
