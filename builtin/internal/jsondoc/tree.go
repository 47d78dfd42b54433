// Package jsondoc applies JSON Merge Patch (RFC 7396) and JSON Patch (RFC 6902).
// What a patch does not touch keeps its spelling and its order, and no number is
// ever converted.
//
// The usual library, evanphx/json-patch, departs from the RFCs: it refuses null
// and scalar documents, finds 1 and 1.0 unequal, passes a test for null on a
// missing member, and drops nulls inside the arrays of a merge patch.
package jsondoc

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A value is a scalar, an *array or an *object.
type value any

// A scalar is the JSON text of a string, a number or a literal.
type scalar string

const null scalar = "null"

type array struct{ items []value }

type object struct {
	// A removed member stays, with a nil value, so that removal shifts nothing.
	members []member
	live    int
	index   map[string]int // built at the first search of a large object
}

type member struct {
	key   scalar // as it was spelled
	name  string
	value value
}

func (o *object) find(name string) int {
	const small = 8
	if o.index == nil && len(o.members) > small {
		o.index = make(map[string]int, len(o.members))
		for i, m := range o.members {
			if m.value != nil {
				o.index[m.name] = i
			}
		}
	}
	if o.index != nil {
		if i, ok := o.index[name]; ok {
			return i
		}
		return -1
	}
	for i, m := range o.members {
		if m.value != nil && m.name == name {
			return i
		}
	}
	return -1
}

// get returns nil for a missing member.
func (o *object) get(name string) value {
	if i := o.find(name); i >= 0 {
		return o.members[i].value
	}
	return nil
}

func (o *object) set(m member) {
	if i := o.find(m.name); i >= 0 {
		o.members[i].value = m.value
		return
	}
	if o.index != nil {
		o.index[m.name] = len(o.members)
	}
	o.members = append(o.members, m)
	o.live++
}

func (o *object) remove(name string) {
	if i := o.find(name); i >= 0 {
		o.members[i] = member{}
		o.live--
		delete(o.index, name)
	}
}

// text returns the string that s spells, if it is one.
func (s scalar) text() (string, bool) {
	if s[0] != '"' {
		return "", false
	}
	if !strings.Contains(string(s), `\`) {
		return string(s[1 : len(s)-1]), true
	}
	text, _ := jsontext.AppendUnquote(nil, s) // The parser has checked it.
	return string(text), true
}

// A parser builds values whose scalars are slices of one copy of the source.
type parser struct {
	source string
	dec    *jsontext.Decoder
}

func parse(data []byte) (value, error) {
	p := parser{source: string(data), dec: jsontext.NewDecoder(bytes.NewBuffer(data))}
	return p.value()
}

func (p *parser) scalar() (scalar, error) {
	raw, err := p.dec.ReadValue()
	end := int(p.dec.InputOffset())
	return scalar(p.source[end-len(raw) : end]), err
}

func (p *parser) value() (value, error) {
	kind := p.dec.PeekKind()
	if kind != '{' && kind != '[' {
		return p.scalar()
	}
	if _, err := p.dec.ReadToken(); err != nil {
		return nil, err
	}
	if kind == '{' {
		return p.object()
	}
	a := &array{}
	for p.dec.PeekKind() != ']' {
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		a.items = append(a.items, item)
	}
	_, err := p.dec.ReadToken()
	return a, err
}

func (p *parser) object() (value, error) {
	o := &object{}
	for p.dec.PeekKind() != '}' {
		key, err := p.scalar()
		if err != nil {
			return nil, err
		}
		v, err := p.value()
		if err != nil {
			return nil, err
		}
		name, _ := key.text()
		o.members = append(o.members, member{key, name, v}) // The decoder refuses duplicates.
	}
	o.live = len(o.members)
	_, err := p.dec.ReadToken()
	return o, err
}

func appendJSON(out []byte, v value) []byte {
	switch v := v.(type) {
	case *array:
		out = append(out, '[')
		for i, item := range v.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, item)
		}
		return append(out, ']')
	case *object:
		out = append(out, '{')
		start := len(out)
		for _, m := range v.members {
			if m.value == nil {
				continue
			}
			if len(out) > start {
				out = append(out, ',')
			}
			out = appendJSON(append(append(out, m.key...), ':'), m.value)
		}
		return append(out, '}')
	}
	return append(out, v.(scalar)...)
}

// measure returns about how long v's JSON is, and how deeply it nests. It looks
// no further than one level past room, as a patch can nest more than a stack holds.
func measure(v value, room int) (size, depth int) {
	if room < 0 {
		return 0, 0
	}
	add := func(child value) {
		s, d := measure(child, room-1)
		size, depth = size+s+1, max(depth, d)
	}
	switch v := v.(type) {
	case nil:
		return 0, 0
	case scalar:
		return len(v), 0
	case *array:
		for _, item := range v.items {
			add(item)
		}
	case *object:
		for _, m := range v.members {
			size += len(m.key)
			add(m.value)
		}
	}
	return size + 1, depth + 1
}

// count returns how many values v is made of, itself included.
func count(v value) int {
	n := 1
	switch v := v.(type) {
	case *array:
		for _, item := range v.items {
			n += count(item)
		}
	case *object:
		for _, m := range v.members {
			n += count(m.value)
		}
	}
	return n
}

func clone(v value) value {
	switch v := v.(type) {
	case *array:
		c := &array{items: make([]value, len(v.items))}
		for i, item := range v.items {
			c.items[i] = clone(item)
		}
		return c
	case *object:
		c := &object{members: make([]member, 0, v.live), live: v.live}
		for _, m := range v.members {
			if m.value != nil {
				c.members = append(c.members, member{m.key, m.name, clone(m.value)})
			}
		}
		return c
	}
	return v
}
