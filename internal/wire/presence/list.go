package presence

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

// maxGone is how many departures a list remembers at most, which is as many as it can have members.
const maxGone = MaxBytes / Overhead

// List is an entity's members. It counts its changes, so that it can give each reader the difference
// since a version, in which a member that changed many times is named once. The zero List is empty.
type List struct {
	members map[string]listed
	gone    []departure // oldest first
	// version counts the changes. All departures after floor are in gone.
	version, floor uint64
	bytes          int
}

type listed struct {
	Member
	joined, changed uint64
}

type departure struct {
	key     string
	version uint64
}

// Version rises with each change.
func (l *List) Version() uint64 { return l.version }

// Bytes is the sum of the members' sizes.
func (l *List) Bytes() int { return l.bytes }

// Get returns the member with a key.
func (l *List) Get(key string) (Member, bool) {
	m, ok := l.members[key]
	return m.Member, ok
}

// Set adds a member, or changes it.
func (l *List) Set(m Member) {
	was, known := l.members[m.Key]
	if known && was.Caller == m.Caller && bytes.Equal(was.Data, m.Data) {
		return
	}
	l.version++
	if known {
		l.bytes -= was.Size()
	} else {
		was.joined = l.version
	}
	if l.members == nil {
		l.members = map[string]listed{}
	}
	l.members[m.Key] = listed{m, was.joined, l.version}
	l.bytes += m.Size()
}

// Remove takes a member out, if there is one.
func (l *List) Remove(key string) {
	was, known := l.members[key]
	if !known {
		return
	}
	l.version++
	l.bytes -= was.Size()
	delete(l.members, key)
	l.gone = append(l.gone, departure{key, l.version})
	if len(l.gone) > maxGone {
		l.Forget(l.gone[0].version)
	}
}

// Forget drops the departures up to a version that all readers are expected to have.
func (l *List) Forget(version uint64) {
	for len(l.gone) > 0 && l.gone[0].version <= version {
		l.floor, l.gone = l.gone[0].version, l.gone[1:]
	}
	if len(l.gone) == 0 {
		l.gone = nil
	}
}

// All returns the members in the order in which they joined.
func (l *List) All() []Member { return inOrder(slices.Collect(maps.Values(l.members))) }

// Since returns the changes after a version, or false if some are forgotten.
// A member that came and went meanwhile is among those gone.
func (l *List) Since(version uint64) (Diff, bool) {
	if version < l.floor || version > l.version {
		return Diff{}, false
	} else if version == l.version {
		return Diff{}, true
	}
	var set []listed
	for _, m := range l.members {
		if m.changed > version {
			set = append(set, m)
		}
	}
	var gone []string
	for i := len(l.gone) - 1; i >= 0 && l.gone[i].version > version; i-- {
		if _, back := l.members[l.gone[i].key]; !back {
			gone = append(gone, l.gone[i].key)
		}
	}
	slices.Sort(gone)
	return Diff{inOrder(set), slices.Compact(gone)}, true
}

func inOrder(some []listed) []Member {
	slices.SortFunc(some, func(a, b listed) int { return cmp.Compare(a.joined, b.joined) })
	members := make([]Member, len(some))
	for i, m := range some {
		members[i] = m.Member
	}
	return members
}
