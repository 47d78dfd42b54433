package codec

import (
	"math"
	"slices"
)

const none = -1

// matchItems tells which element of a list each old one has become, or none if
// it was removed. A mark stands for an old element's unknown fields, and is 0 if
// it has none. If the fate of a marked element cannot be told, its index is
// returned. The work is linear in the elements and their members.
func matchItems(old, now []*node, marks []uint64) (to []int, ambiguous int) {
	m := newMatcher(old, now, marks)
	m.linkUnchanged()
	if m.ambiguous == none {
		m.linkChanged()
	}
	return m.to, m.ambiguous
}

type matcher struct {
	old, now  []*node
	marks     []uint64
	to, from  []int // the links, from old to now and back
	ambiguous int
}

func newMatcher(old, now []*node, marks []uint64) *matcher {
	return &matcher{
		old: old, now: now, marks: marks, ambiguous: none,
		to: slices.Repeat([]int{none}, len(old)), from: slices.Repeat([]int{none}, len(now)),
	}
}

// A group is some old elements and some present ones, each in their order.
type group struct{ old, now []int }

func (m *matcher) link(i, j int) { m.to[i], m.from[j] = j, i }

func (m *matcher) linkInOrder(g group) {
	for k := range min(len(g.old), len(g.now)) {
		m.link(g.old[k], g.now[k])
	}
}

func (m *matcher) flagAmbiguous(old ...int) {
	for _, i := range old {
		if m.marks[i] != 0 && m.ambiguous == none {
			m.ambiguous = i
		}
	}
}

// alike reports whether it makes no difference which of the elements is which.
func (m *matcher) alike(old []int) bool {
	return !slices.ContainsFunc(old, func(i int) bool { return m.marks[i] != m.marks[old[0]] })
}

// unlinked returns the elements that have no link yet.
func (m *matcher) unlinked() (g group) {
	for i, j := range m.to {
		if j == none {
			g.old = append(g.old, i)
		}
	}
	for j, i := range m.from {
		if i == none {
			g.now = append(g.now, j)
		}
	}
	return g
}

// split returns the parts of g with one key that have elements on both sides.
func split[K comparable](g group, oldKey, nowKey func(int) K) []group {
	var parts []group
	at := map[K]int{}
	for _, i := range g.old {
		k, ok := at[oldKey(i)]
		if !ok {
			k, parts = len(parts), append(parts, group{})
			at[oldKey(i)] = k
		}
		parts[k].old = append(parts[k].old, i)
	}
	for _, j := range g.now {
		if k, ok := at[nowKey(j)]; ok {
			parts[k].now = append(parts[k].now, j)
		}
	}
	return slices.DeleteFunc(parts, func(part group) bool { return part.now == nil })
}

// equalGroups splits g into elements whose known parts are equal.
func (m *matcher) equalGroups(g group) []group {
	return split(g, func(i int) uint64 { return m.old[i].digest }, func(j int) uint64 { return m.now[j].digest })
}

// gaps splits the unlinked elements into runs that have the same two neighbours as before.
func (m *matcher) gaps() []group {
	before := neighbours(m.to, func(i int) int { return i })
	after := neighbours(m.from, func(j int) int { return m.from[j] })
	return split(m.unlinked(), func(i int) [2]int { return before[i] }, func(j int) [2]int { return after[j] })
}

// neighbours names the nearest linked element on either side of each element.
func neighbours(links []int, name func(int) int) [][2]int {
	around := make([][2]int, len(links))
	left, right := none, none
	for i := range links {
		j := len(links) - 1 - i
		around[i][0], around[j][1] = left, right
		if links[i] != none {
			left = name(i)
		}
		if links[j] != none {
			right = name(j)
		}
	}
	return around
}

func (m *matcher) linkUnchanged() {
	all := m.equalGroups(m.unlinked())
	for _, g := range all {
		if len(g.old) == 1 && len(g.now) == 1 {
			m.linkInOrder(g)
		}
	}
	// Equal elements can be told apart only by their positions.
	for _, gap := range m.gaps() {
		m.linkEqual(gap)
	}
	differ := map[uint64][]int{}
	for _, g := range all {
		if !m.alike(g.old) {
			differ[m.old[g.old[0]].digest] = g.old
		}
	}
	for _, moved := range m.equalGroups(m.unlinked()) {
		m.flagAmbiguous(differ[m.old[moved.old[0]].digest]...)
		m.linkInOrder(moved)
	}
}

func (m *matcher) linkEqual(gap group) {
	shift := gap.now[0] - gap.old[0]
	var distinct []int
	for _, g := range m.equalGroups(gap) {
		alike := m.alike(g.old)
		if !alike {
			distinct = append(distinct, g.old...)
		}
		var stayed group
		if len(gap.old) == len(gap.now) && len(g.old) != len(g.now) {
			for _, i := range g.old {
				if m.old[i].digest == m.now[i+shift].digest {
					stayed.old, stayed.now = append(stayed.old, i), append(stayed.now, i+shift)
				}
			}
		}
		switch {
		case len(stayed.old) == min(len(g.old), len(g.now)):
			m.linkInOrder(stayed)
		case alike || len(g.old) <= len(g.now):
			m.linkInOrder(g)
		default:
			m.flagAmbiguous(g.old...)
		}
	}
	// Equal elements are taken to keep their order only if everything around them does.
	last := none
	for _, i := range gap.old {
		if m.to[i] != none && m.to[i] < last {
			m.flagAmbiguous(distinct...)
			return
		}
		last = max(last, m.to[i])
	}
}

// linkChanged links the elements that were changed in place. JSON cannot show
// whether an element was changed or replaced, so the members that stayed the
// same must confirm that it is the same element.
func (m *matcher) linkChanged() {
	changed := m.unlinked()
	if changed.old == nil || changed.now == nil {
		return
	}
	gaps, e := m.gaps(), m.weigh(changed)
	for _, gap := range gaps {
		if len(gap.old) != len(gap.now) {
			continue
		}
		for k, i := range gap.old {
			if j := gap.now[k]; e.named[i] == j || e.bestMatch(i, j) && !replaced(m.old[i], m.now[j]) {
				m.link(i, j)
			}
		}
	}
	// Where neighbours were added or removed, an equal index counts only with a shared member.
	for _, i := range changed.old {
		if m.to[i] != none || i >= len(m.now) || m.from[i] != none {
			continue
		}
		if e.named[i] == i || e.shared[[2]int{i, i}] > 0 && e.bestMatch(i, i) && !replaced(m.old[i], m.now[i]) {
			m.link(i, i)
		}
	}
	m.flagRemovals(gaps)
}

// flagRemovals flags a missing element as ambiguous if a new one might be it: one
// in its place, or one with a value that only it had.
func (m *matcher) flagRemovals(gaps []group) {
	isNew := func(j int) bool { return j < len(m.now) && m.from[j] == none && m.now[j].kind != 'n' }
	for _, gap := range gaps {
		if slices.ContainsFunc(gap.now, isNew) {
			m.flagAmbiguous(slices.DeleteFunc(gap.old, func(i int) bool { return m.to[i] != none })...)
		}
	}
	left := m.unlinked()
	everyone := make([]int, len(m.old))
	for i := range everyone {
		everyone[i] = i
	}
	before, after := holders(m.old, everyone), holders(m.now, left.now)
	for _, i := range left.old {
		reappears := func(part uint64) bool {
			_, ok := after[part]
			return ok && before[part] == i
		}
		if isNew(i) || slices.ContainsFunc(parts(m.old[i]), reappears) {
			m.flagAmbiguous(i)
		}
	}
}

// evidence counts the members whose values one old and one present element alone have.
type evidence struct {
	shared  map[[2]int]int
	named   []int // for each old element, the only present one with the same first member, which is usually its id
	oldBest []best
	nowBest []best
}

// A best is the most that an element shares with another, and with how many it does.
type best struct{ shared, with int }

func (b *best) add(shared int) {
	if shared > b.shared {
		*b = best{shared, 1}
	} else if shared == b.shared {
		b.with++
	}
}

func (m *matcher) weigh(g group) evidence {
	e := evidence{
		shared: map[[2]int]int{}, named: slices.Repeat([]int{none}, len(m.old)),
		oldBest: make([]best, len(m.old)), nowBest: make([]best, len(m.now)),
	}
	before, after := holders(m.old, g.old), holders(m.now, g.now)
	for _, i := range g.old {
		for k, part := range parts(m.old[i]) {
			j, ok := after[part]
			if !ok || j == none || before[part] != i {
				continue
			}
			e.shared[[2]int{i, j}]++
			if k == 0 {
				e.named[i] = j
			}
		}
	}
	for pair, shared := range e.shared {
		if e.named[pair[0]] == pair[1] {
			shared = math.MaxInt // An id outweighs the rest.
		}
		e.oldBest[pair[0]].add(shared)
		e.nowBest[pair[1]].add(shared)
	}
	return e
}

// bestMatch reports whether neither element has as much in common with a third.
func (e evidence) bestMatch(i, j int) bool {
	shared := e.shared[[2]int{i, j}]
	alone := best{shared, min(shared, 1)}
	return e.oldBest[i] == alone && e.nowBest[j] == alone
}

// replaced reports whether two objects differ in their first member, which is usually
// an id, and in another. A currency or a status that they share proves nothing.
func replaced(old, now *node) bool {
	if old.kind != '{' || now.kind != '{' || len(old.members) == 0 {
		return false
	}
	differs := func(m *member, from *node) bool {
		other := from.get(m.name)
		return other == nil || other.digest != m.value.digest
	}
	first := old.members[0]
	return differs(first, now) && (slices.ContainsFunc(old.members[1:], func(m *member) bool { return differs(m, now) }) ||
		slices.ContainsFunc(now.members, func(m *member) bool { return old.get(m.name) == nil }))
}

// holders maps each part of some elements to the one that has it, or to none if several do.
func holders(list []*node, some []int) map[uint64]int {
	holder := map[uint64]int{}
	for _, i := range some {
		for _, part := range parts(list[i]) {
			if other, taken := holder[part]; taken && other != i {
				holder[part] = none
			} else {
				holder[part] = i
			}
		}
	}
	return holder
}

// parts returns a digest of each member, with its name, or of each element.
func parts(n *node) []uint64 {
	digests := make([]uint64, 0, len(n.members)+len(n.items))
	for _, m := range n.members {
		digests = append(digests, m.digest())
	}
	for _, item := range n.items {
		digests = append(digests, item.digest)
	}
	return digests
}
