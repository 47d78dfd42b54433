package placement

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// role is what a host's stance and state version together allow.
type role int

const (
	takes   role = iota // may be given shards
	keeps               // keeps what it has and gets no more
	yields              // gives up its shards if anybody takes
	vacates             // gives up its shards in any case
)

// seat is a host as one plan sees it.
type seat struct {
	Host
	role role
	// count is of the shards that the host has once every hand-off has ended.
	count int

	// The remaining fields are set only where the role is takes.

	tier int // 0 for the highest version, 1 for the next, and so on
	rank int // breaks ties; distinct within a roster
	// settled lists the shards that balancing may take from the host: those
	// that it owns, and that neither are moving nor were touched by this plan.
	settled []int
}

// roster is the hosts of one space.
type roster struct {
	byUID  map[string]*seat
	takers []*seat
	// ceiling is twice a fair share: the count at which a higher version stops
	// being a reason to get a shard.
	ceiling int
}

func newRoster(s Space) *roster {
	r := &roster{byUID: make(map[string]*seat, len(s.Hosts))}
	seats := make([]seat, len(s.Hosts))
	writeVersion, readable := writeVersion(s)
	sharers := 0
	for i, h := range s.Hosts {
		// Where nobody can read the newest states, any host is better than
		// none: it still serves the entities that were not written since.
		fit := !readable || h.StateVersion == writeVersion
		if fit && h.stays() {
			sharers++
		}
		seats[i] = seat{Host: h, role: roleOf(h, fit, s.StateVersion)}
		r.byUID[h.UID] = &seats[i]
		if seats[i].role == takes {
			r.takers = append(r.takers, &seats[i])
		}
	}
	if len(r.takers) > 0 {
		r.ceiling = max(1, 2*len(s.Shards)/sharers)
		r.order(s.Name)
	}
	return r
}

// writeVersion is the lowest state version among the staying hosts that can read
// the space's. Only hosts at that version get shards, so no state is written that
// one of the others could not read, and a rollback works for as long as possible.
func writeVersion(s Space) (version int, ok bool) {
	for _, h := range s.Hosts {
		if h.stays() && h.StateVersion >= s.StateVersion && (!ok || h.StateVersion < version) {
			version, ok = h.StateVersion, true
		}
	}
	return version, ok
}

func roleOf(h Host, fit bool, stored int) role {
	switch {
	case h.Stance == Leaving:
		return vacates
	case h.Stance == Relieved:
		return yields
	case h.Stance != Accepting:
		return keeps
	case fit:
		return takes
	case h.StateVersion < stored:
		return yields
	default:
		return keeps
	}
}

// order sets the takers' ranks and tiers. Each space starts counting ranks at
// another host, or every space's odd shards would land on the same one.
func (r *roster) order(name string) {
	slices.SortFunc(r.takers, func(a, b *seat) int { return cmp.Compare(a.UID, b.UID) })
	n := len(r.takers)
	rotation := int(xxhash.Sum64String(name) % uint64(n))
	for i, t := range r.takers {
		t.rank = (i + rotation) % n
	}

	slices.SortFunc(r.takers, func(a, b *seat) int { return b.version().Compare(a.version()) })
	for i := 1; i < n; i++ {
		above, t := r.takers[i-1], r.takers[i]
		t.tier = above.tier
		if !t.version().Equal(above.version()) {
			t.tier++
		}
	}
}
