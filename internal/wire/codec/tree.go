package codec

import (
	"hash/maphash"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A node is a JSON value taken apart. That is slow, so it is done only for data
// that another version of the program may have written.
type node struct {
	kind    jsontext.Kind
	text    []byte // of a scalar
	members []*member
	items   []*node
	digest  uint64 // equal for values that were equal when they were parsed

	byName map[string]*node // built at the first search
}

type member struct {
	quoted []byte
	name   string
	value  *node
	off    bool // is left out of the JSON
}

func (m *member) digest() uint64 { return mix(maphash.String(seed, m.name), m.value.digest) }

var seed = maphash.MakeSeed()

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

func parse(data []byte) (*node, error) {
	r := newReader(data)
	defer r.release()
	return r.node(data)
}

func (r *reader) node(data []byte) (*node, error) {
	// What the decoder returns is valid only until it reads on.
	token := func() ([]byte, error) {
		raw, err := r.dec.ReadValue()
		return data[r.offset()-len(raw) : r.offset()], err
	}
	n := &node{kind: r.dec.PeekKind()}
	if n.kind != '{' && n.kind != '[' {
		var err error
		n.text, err = token()
		n.digest = maphash.Bytes(seed, n.text)
		return n, err
	}
	n.digest = uint64(n.kind)
	err := r.elements(func() (err error) {
		var quoted []byte
		if n.kind == '{' {
			quoted, err = token()
			if err != nil {
				return err
			}
		}
		value, err := r.node(data)
		if err != nil {
			return err
		}
		n.digest = mix(n.digest, mix(maphash.Bytes(seed, quoted), value.digest))
		if n.kind == '{' {
			n.members = append(n.members, &member{quoted: quoted, name: string(unquote(quoted)), value: value})
		} else {
			n.items = append(n.items, value)
		}
		return nil
	})
	return n, err
}

// get returns the value of a member, or nil. So does a nil node.
func (n *node) get(name string) *node {
	if n == nil {
		return nil
	}
	if n.byName == nil {
		n.byName = make(map[string]*node, len(n.members))
		for _, m := range n.members {
			n.byName[m.name] = m.value
		}
	}
	return n.byName[name]
}

func (n *node) append(out []byte) []byte {
	if n.kind != '{' && n.kind != '[' {
		return append(out, n.text...)
	}
	out = append(out, byte(n.kind))
	start := len(out)
	separate := func() {
		if len(out) > start {
			out = append(out, ',')
		}
	}
	for _, m := range n.members {
		if !m.off {
			separate()
			out = m.value.append(append(append(out, m.quoted...), ':'))
		}
	}
	for _, item := range n.items {
		separate()
		out = item.append(out)
	}
	if n.kind == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}

// unordered is a digest to which the order of members and elements makes no difference.
func (n *node) unordered() uint64 {
	sum := maphash.Bytes(seed, n.text)
	for _, m := range n.members {
		sum += mix(maphash.String(seed, m.name), m.value.unordered())
	}
	for _, item := range n.items {
		sum += mix(0, item.unordered())
	}
	return sum
}

// maxProbes bounds the names that leaveOutRead tries one by one. A type that
// needs more reads any name, as a map does.
const maxProbes = 64

// leaveOutRead turns off those of some members inside n that the type t reads.
// Nothing describes a type that unmarshals itself, so the only way to learn that
// is to decode n with and without them.
func (c *Codec) leaveOutRead(t reflect.Type, n *node, members []*member) {
	turn := func(members []*member, off bool) {
		for _, m := range members {
			m.off = off
		}
	}
	decode := func() (reflect.Value, error) {
		v := reflect.New(t)
		return v.Elem(), json.Unmarshal(n.append(nil), v.Interface(), c.options)
	}
	turn(members, true)
	without, err := decode()
	if err != nil {
		return
	}
	ignores := func(members []*member) bool {
		turn(members, false)
		with, err := decode()
		same := err == nil && reflect.DeepEqual(with.Interface(), without.Interface())
		turn(members, !same)
		return same
	}
	if ignores(members) {
		return
	}
	var names []string
	byName := map[string][]*member{}
	for _, m := range members {
		if byName[m.name] == nil {
			names = append(names, m.name)
		}
		byName[m.name] = append(byName[m.name], m)
	}
	for _, name := range names[:min(len(names), maxProbes)] {
		ignores(byName[name])
	}
}
