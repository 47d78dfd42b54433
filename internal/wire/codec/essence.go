package codec

import (
	"slices"
	"strings"
)

// Essence returns JSON with its members in order, and without those whose value is zero. So
// it stays the same when a Go type gains a field that is left unset. What is not JSON stays as it is.
func Essence(data []byte) []byte {
	n, err := parse(data)
	if err != nil {
		return data
	}
	n.reduce()
	return n.append(make([]byte, 0, len(data)))
}

func (n *node) reduce() {
	for _, item := range n.items {
		item.reduce()
	}
	for _, m := range n.members {
		m.value.reduce()
	}
	n.members = slices.DeleteFunc(n.members, func(m *member) bool { return m.value.isZero() })
	slices.SortStableFunc(n.members, func(a, b *member) int { return strings.Compare(a.name, b.name) })
}
