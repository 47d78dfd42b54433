// Package membership keeps a worker's membership, judges that of the others,
// and gives every process its view of the cluster.
package membership

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// View is the cluster at one moment. It is never changed.
type View struct {
	*record.View
	// Catalog has every known type, by name.
	Catalog map[string]*Entry
	// Renamed has the names of each prefix that has several.
	Renamed map[string][]string
	// Lost has the types that Redis has forgotten since this process saw them.
	// Their workers are about to publish them again. A deleted type is not one.
	Lost map[string]bool
	// Breaks counts the times that Redis came back after a failure or was seen to
	// go back in time. After each it may lack what it had acknowledged.
	Breaks uint64
	// Roster grows whenever Members changes, so what is derived from them can be kept until then.
	Roster uint64
	// Outdated is closed when there is a newer view.
	Outdated <-chan struct{}
}

// Entry is what a caller needs to know of a type.
type Entry struct {
	Type  *record.Type
	Space *record.Space
	// Methods are those of any live host, or where there is none, of the last to join.
	Methods map[string]call.Method
	// Hosts are the live members that host the type's prefix, by UID.
	Hosts []*record.Member
}

// InSpace returns some type with a storage prefix, or nil.
func (v *View) InSpace(prefix string) *Entry {
	if entry := v.Catalog[prefix]; entry != nil && entry.Space.Prefix == prefix {
		return entry
	}
	for _, entry := range v.Catalog {
		if entry.Space.Prefix == prefix {
			return entry
		}
	}
	return nil
}

// Live returns the members that are not down, by UID.
func (v *View) Live() []*record.Member {
	live := slices.DeleteFunc(slices.Collect(maps.Values(v.Members)), func(m *record.Member) bool { return !m.Live() })
	slices.SortFunc(live, func(a, b *record.Member) int { return cmp.Compare(a.UID, b.UID) })
	return live
}

// newView indexes next. Most changes only move shards, and reuse the index of before.
func newView(next *record.View, before *View, outdated <-chan struct{}) *View {
	v := &View{View: next, Catalog: make(map[string]*Entry, len(next.Types)), Outdated: outdated}
	sameMembers := before != nil && maps.Equal(before.Members, next.Members)
	hosts := sync.OnceValue(v.hostsByPrefix)
	for name, t := range next.Types {
		space := next.Spaces[t.Prefix]
		if space == nil {
			continue
		}
		var entry *Entry
		if sameMembers {
			entry = before.Catalog[name]
		}
		if entry == nil || entry.Type != t {
			entry = indexType(t, space, hosts()[t.Prefix])
		} else if entry.Space != space {
			entry = &Entry{Type: t, Space: space, Methods: entry.Methods, Hosts: entry.Hosts}
		}
		v.Catalog[name] = entry
	}
	v.Renamed = renamed(v.Catalog)
	if before != nil {
		v.Breaks, v.Roster, v.Lost = before.Breaks, before.Roster, map[string]bool{}
		if !sameMembers {
			v.Roster++
		}
		for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(before.Lost)), maps.Keys(before.Catalog)) {
			if v.Catalog[name] == nil && next.Deleted[name] == "" {
				v.Lost[name] = true
			}
		}
	}
	return v
}

func renamed(catalog map[string]*Entry) map[string][]string {
	names := map[string][]string{}
	for name, entry := range catalog {
		names[entry.Space.Prefix] = append(names[entry.Space.Prefix], name)
	}
	maps.DeleteFunc(names, func(_ string, of []string) bool { return len(of) < 2 })
	return names
}

// hosting is a live member, and the methods that it has for one prefix.
type hosting struct {
	member  *record.Member
	methods []call.Method
}

func (v *View) hostsByPrefix() map[string][]hosting {
	hosts := map[string][]hosting{}
	for _, m := range v.Live() {
		for i := range m.Types {
			t := &m.Types[i]
			hosts[t.Prefix] = append(hosts[t.Prefix], hosting{m, t.Methods})
		}
	}
	return hosts
}

func indexType(t *record.Type, space *record.Space, hosts []hosting) *Entry {
	entry := &Entry{Type: t, Space: space, Methods: map[string]call.Method{}}
	add := func(methods []call.Method) {
		for _, m := range methods {
			// Where versions disagree, the owner decides on each call.
			known := entry.Methods[m.Name]
			timeout, nulls := max(known.Timeout, m.Timeout), known.NullsAreData || m.NullsAreData
			if known.Public {
				m = known
			}
			m.Timeout, m.NullsAreData = timeout, nulls
			entry.Methods[m.Name] = m
		}
	}
	for i, h := range hosts {
		entry.Hosts = append(entry.Hosts, h.member)
		if i == 0 || !slices.Equal(h.methods, hosts[i-1].methods) {
			add(h.methods)
		}
	}
	if len(entry.Hosts) == 0 {
		add(t.Methods)
	}
	return entry
}

// WhyNoFeed is empty for a type whose changes can be delivered.
func (v *View) WhyNoFeed(typ string) string {
	switch entry := v.Catalog[typ]; {
	case entry == nil:
		return fmt.Sprintf("the cluster has no type %q; check the name, or start a worker that hosts it", typ)
	case entry.Space.Shape.IsLocal():
		return fmt.Sprintf("the type %q is a local region, which has no change feed", typ)
	case len(entry.Hosts) == 0:
		return fmt.Sprintf("no worker hosts the type %q, so nobody delivers its changes", typ)
	}
	return ""
}
