package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
)

// keepUnknown adds to a turn's state the fields of the stored one that the type
// does not know. It compares three texts: what was stored, what the type made of
// that, and what the turn left.
func (c *Codec) keepUnknown(stored, known, left []byte) ([]byte, error) {
	var trees [3]*node
	for i, data := range [][]byte{stored, known, left} {
		var err error
		trees[i], err = parse(data)
		if err != nil {
			return nil, err
		}
	}
	r := c.findRest(c.root, trees[0], trees[1])
	if r == nil {
		return left, nil
	}
	g := restorer{codec: c}
	if unclear := g.restore(r, trees[2]); unclear != nil {
		return nil, unclear
	}
	if unclear := g.followRemoved(trees[1], trees[2]); unclear != nil {
		return nil, unclear
	}
	return trees[2].append(make([]byte, 0, len(stored))), nil
}

// A rest is what a stored value has that its type does not know. Where there is
// nothing of the kind, it is nil.
type rest struct {
	shape  *shape // nil inside a type that unmarshals itself
	stored *node
	known  *node // the value as the type writes it, or nil if it leaves it out

	unknown []*member
	members []memberRest
	items   []*rest // as many as stored has
}

type memberRest struct {
	*rest
	name  string // as the type spells it
	field *field // nil in a map
}

// findRest takes a member for unknown if its struct has no such field. In a type
// that unmarshals itself, it does so if the type does not write it back.
func (c *Codec) findRest(s *shape, stored, known *node) *rest {
	if stored.kind != '{' && stored.kind != '[' {
		return nil
	}
	if known != nil && known.kind != stored.kind {
		return nil
	}
	r := &rest{stored: stored, known: known}
	if s != nil {
		r.shape = s.deref()
		s = r.shape
		if s.opaque() {
			if known != nil && known.unordered() == stored.unordered() {
				return nil
			}
			s = nil
		} else if s.form != formStruct && s.form != formMap && s.form != formList {
			return nil
		}
	}
	if stored.kind == '[' {
		c.findInItems(r, s)
	} else {
		c.findInMembers(r, s)
	}
	if r.unknown == nil && r.members == nil && r.items == nil {
		return nil
	}
	return r
}

func (c *Codec) findInMembers(r *rest, s *shape) {
	for _, m := range r.stored.members {
		in := memberRest{name: m.name}
		var inner *shape
		switch {
		case s == nil:
			if r.known.get(m.name) == nil {
				r.unknown = append(r.unknown, m)
			}
		case s.form == formMap:
			inner = s.elem
			if r.known.get(m.name) == nil {
				in.name = c.respell(s.typ.Key(), m)
			}
		default:
			in.field, inner = s.lookup(m.name), s.others
			if in.field != nil {
				in.name, inner = in.field.name, in.field.shape
			} else if inner == nil {
				r.unknown = append(r.unknown, m)
				continue
			}
		}
		in.rest = c.findRest(inner, m.value, r.known.get(in.name))
		if in.rest != nil {
			r.members = append(r.members, in)
		}
	}
}

func (c *Codec) findInItems(r *rest, s *shape) {
	var elem *shape
	if s != nil {
		elem = s.elem
	}
	if r.known == nil && s != nil {
		r.known = r.stored
	}
	if r.known == nil || len(r.known.items) != len(r.stored.items) {
		return
	}
	if s == nil {
		r.known = &node{kind: '[', items: inOrderOf(r.stored.items, r.known.items)}
	}
	items := make([]*rest, len(r.stored.items))
	for i, item := range r.stored.items {
		items[i] = c.findRest(elem, item, r.known.items[i])
		if items[i] != nil {
			r.items = items
		}
	}
}

// inOrderOf returns known in the order of stored, which is as long. A type that
// marshals itself may write its elements in another order each time, so they are
// told by the scalars whose names both lists have.
func inOrderOf(stored, known []*node) []*node {
	sides := map[string]int{}
	for side, items := range [][]*node{stored, known} {
		for _, item := range items {
			for _, m := range item.members {
				sides[m.name] |= 1 << side
			}
		}
	}
	key := func(item *node) (sum uint64) {
		for _, m := range item.members {
			if sides[m.name] == 0b11 && m.value.text != nil && !m.value.isZero() {
				sum += m.digest()
			}
		}
		return sum
	}
	m := newMatcher(stored, known, nil)
	for _, g := range split(m.unlinked(), func(i int) uint64 { return key(stored[i]) }, func(j int) uint64 { return key(known[j]) }) {
		m.linkInOrder(g)
	}
	m.linkInOrder(m.unlinked())
	ordered := make([]*node, len(known))
	for i, j := range m.to {
		ordered[i] = known[j]
	}
	return ordered
}

// respell returns a stored map key as its type writes it.
func (c *Codec) respell(key reflect.Type, m *member) string {
	entry := reflect.New(reflect.MapOf(key, reflect.TypeFor[int]())).Interface()
	if json.Unmarshal(fmt.Appendf(nil, "{%s:0}", m.quoted), entry, c.options) == nil {
		if n := c.written(entry); n != nil && len(n.members) == 1 {
			return n.members[0].name
		}
	}
	return m.name
}

// written returns the JSON of *ptr, or nil if it has none.
func (c *Codec) written(ptr any) *node {
	data, err := json.Marshal(ptr, c.storeOptions)
	if err != nil {
		return nil
	}
	n, _ := parse(data) // It has just been written.
	return n
}

// A restorer puts unknown fields back.
type restorer struct {
	codec *Codec
	added []*member
	// removed has the elements with unknown fields that have left their lists.
	removed []*rest
}

func (g *restorer) restore(r *rest, onto *node) *ambiguity {
	if onto.kind != r.stored.kind {
		return nil // It is null now.
	}
	before := len(g.added)
	for _, m := range r.members {
		if unclear := g.restoreMember(r, m, onto); unclear != nil {
			return unclear.under(m.name)
		}
	}
	for _, m := range r.unknown {
		if onto.get(m.name) == nil {
			g.add(onto, &member{quoted: m.quoted, name: m.name, value: m.value})
		}
	}
	if r.items != nil {
		if unclear := g.restoreItems(r, onto); unclear != nil {
			return unclear
		}
	}
	// A type may read a name that it never writes, such as a field's old one.
	// Putting that back would undo the turn.
	if r.shape != nil && r.shape.opaque() && len(g.added) > before {
		g.codec.leaveOutRead(r.shape.typ, onto, g.added[before:])
	}
	return nil
}

func (g *restorer) add(onto *node, m *member) {
	onto.members = append(onto.members, m)
	g.added = append(g.added, m)
}

func (g *restorer) restoreMember(parent *rest, m memberRest, onto *node) *ambiguity {
	if value := onto.get(m.name); value != nil {
		return g.restore(m.rest, value)
	}
	if m.field == nil || !m.field.omits {
		return nil
	}
	if parent.shape.reaches(m.field, parent.known) && !parent.shape.reaches(m.field, onto) {
		return nil // The turn has set an embedded pointer to nil.
	}
	// The field is there, and only too empty to be written.
	value := m.stored
	if m.known != nil && m.known != m.stored {
		before := len(g.added)
		value = g.codec.blank(m.field.shape)
		if value == nil {
			return nil
		}
		if unclear := g.restore(m.rest, value); unclear != nil {
			return unclear
		}
		if !slices.ContainsFunc(g.added[before:], func(m *member) bool { return !m.off }) {
			return nil
		}
	}
	g.add(onto, &member{quoted: m.field.quotedName(), name: m.name, value: value})
	return nil
}

// blank returns JSON that loads as the zero value, or nil if that holds nothing.
func (c *Codec) blank(s *shape) *node {
	switch {
	case s.form == formStruct:
		return &node{kind: '{'}
	case s.opaque(), s.typ.Kind() == reflect.Array:
		return c.written(reflect.New(s.typ).Interface())
	}
	return nil
}

// reaches reports whether the embedded pointer that f lies behind, if any, is set in n.
func (s *shape) reaches(f *field, n *node) bool {
	behind := f.index[:f.pointerDepth]
	return len(behind) == 0 || slices.ContainsFunc(s.fields, func(other *field) bool {
		return len(other.index) > len(behind) && slices.Equal(other.index[:len(behind)], behind) && n.get(other.name) != nil
	})
}

func (g *restorer) restoreItems(r *rest, onto *node) *ambiguity {
	marks := make([]uint64, len(r.items))
	for i, item := range r.items {
		if item != nil {
			marks[i] = item.stored.digest | 1
		}
	}
	to, ambiguous := matchItems(r.known.items, onto.items, marks)
	if ambiguous != none {
		return (&ambiguity{field: r.items[ambiguous].first()}).under(strconv.Itoa(ambiguous))
	}
	for i, item := range r.items {
		if item == nil {
			continue
		}
		if to[i] == none {
			g.removed = append(g.removed, item)
			continue
		}
		if unclear := g.restore(item, onto.items[to[i]]); unclear != nil {
			return unclear.under(strconv.Itoa(i))
		}
	}
	return nil
}

// followRemoved gives its unknown fields to each element that has moved to another list.
func (g *restorer) followRemoved(known, left *node) *ambiguity {
	if g.removed == nil {
		return nil
	}
	before, after, gone := elements(known), elements(left), map[uint64]int{}
	removed := slices.DeleteFunc(g.removed, func(r *rest) bool { return r.known == nil })
	for _, r := range removed {
		gone[r.known.digest]++
	}
	for _, r := range removed {
		digest := r.known.digest
		if len(after[digest]) <= len(before[digest])-gone[digest] {
			continue
		}
		if len(before[digest]) > 1 {
			return &ambiguity{field: r.first()}
		}
		for _, onto := range after[digest] {
			if unclear := g.restore(r, onto); unclear != nil {
				return unclear
			}
		}
	}
	return nil
}

// elements returns those of all lists in a value, by digest.
func elements(root *node) map[uint64][]*node {
	found := map[uint64][]*node{}
	var walk func(*node)
	walk = func(n *node) {
		for _, m := range n.members {
			walk(m.value)
		}
		for _, item := range n.items {
			found[item.digest] = append(found[item.digest], item)
			walk(item)
		}
	}
	walk(root)
	return found
}

// first returns the path of one unknown field.
func (r *rest) first() (path []string) {
	for r.unknown == nil {
		if r.members != nil {
			path, r = append(path, r.members[0].name), r.members[0].rest
		} else {
			i := slices.IndexFunc(r.items, func(item *rest) bool { return item != nil })
			path, r = append(path, strconv.Itoa(i)), r.items[i]
		}
	}
	return append(path, r.unknown[0].name)
}

// An ambiguity is an unknown field in a list's element whose fate cannot be told.
type ambiguity struct {
	element []string // the path, innermost first
	field   []string // the path from the element on
}

func (a *ambiguity) under(name string) *ambiguity {
	a.element = append(a.element, name)
	return a
}

func (a *ambiguity) Error() string {
	return fmt.Sprintf("the stored field %q is unknown to this code, and the turn changed its list so that its element cannot be told; "+
		"deploy code that has the field, or drop it with StateVersion", pathText(append(reversed(a.element), a.field...)))
}
