// Package roster decides who is present at one entity, from what the gateways announce.
// It has no lock, goroutine or clock.
package roster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// Roster is an entity's members, each under the lease of its gateway.
type Roster struct {
	life   string
	list   presence.List
	leases map[string]*lease
	// byCaller has the sizes of each caller's members.
	byCaller map[string]int
}

// A lease outlasts its last member, so that a late call cannot bring one back.
type lease struct {
	until  time.Time
	number uint64
	cursor presence.Cursor
	keys   map[string]struct{}
}

// New returns an empty Roster. No other may have had the same life.
func New(life string) *Roster {
	return &Roster{life: life, leases: map[string]*lease{}, byCaller: map[string]int{}}
}

// Bytes is what the roster counts for against its worker's limit. It is zero once all leases have lapsed.
func (r *Roster) Bytes() int { return r.list.Bytes() + len(r.leases)*presence.Overhead }

// All returns the members in the order in which they joined.
func (r *Roster) All() []presence.Member { return r.list.All() }

// Overtaken reports whether a later call of the same lease has come first.
func (r *Roster) Overtaken(a *presence.Announcement) bool {
	l := r.leases[a.Lease]
	return l != nil && a.Number < l.number
}

// Announce takes a call that is not overtaken. The roster grows to at most limit bytes, and a named
// caller takes no more of that than it leaves free. The answer lacks what Changes gives.
func (r *Roster) Announce(now time.Time, a *presence.Announcement, limit int) (answer presence.Answer) {
	l := r.leases[a.Lease]
	if a.Base > 0 && (l == nil || l.number < a.Base) {
		return presence.Answer{Unknown: true}
	}
	if l == nil {
		l = &lease{keys: map[string]struct{}{}}
		r.leases[a.Lease] = l
	}
	l.until, l.number, l.cursor = now.Add(presence.Lease), a.Number, a.Cursor

	gone := a.Changes.Gone
	if a.Base == 0 {
		absent := maps.Clone(l.keys)
		for _, m := range a.Changes.Set {
			delete(absent, m.Key)
		}
		gone = slices.Sorted(maps.Keys(absent))
	}
	for _, key := range gone {
		r.remove(l, key)
	}
	// A share depends on who came first, and after a move the gateways come in any order.
	moved := a.Base == 0 && a.Cursor.Life != "" && a.Cursor.Life != r.life
	for _, m := range a.Changes.Set {
		if r.fits(m, limit, moved) {
			r.set(l, m)
		} else {
			r.remove(l, m.Key)
			answer.Refused = append(answer.Refused, m.Key)
		}
	}
	return answer
}

func (r *Roster) fits(m presence.Member, limit int, moved bool) bool {
	was, known := r.list.Get(m.Key)
	growth := m.Size()
	if known {
		growth -= was.Size()
	}
	if growth <= 0 && was.Caller == m.Caller {
		return true
	}
	free := min(limit-r.Bytes(), presence.MaxBytes-r.list.Bytes()) - growth
	return free >= 0 && (moved || m.Caller == "" || r.byCaller[m.Caller] <= free)
}

func (r *Roster) set(l *lease, m presence.Member) {
	r.uncount(m.Key)
	r.byCaller[m.Caller] += m.Size()
	r.list.Set(m)
	l.keys[m.Key] = struct{}{}
}

func (r *Roster) remove(l *lease, key string) {
	if _, own := l.keys[key]; own {
		r.uncount(key)
		r.list.Remove(key)
		delete(l.keys, key)
	}
}

func (r *Roster) uncount(key string) {
	if was, known := r.list.Get(key); known {
		r.byCaller[was.Caller] -= was.Size()
		if r.byCaller[was.Caller] == 0 {
			delete(r.byCaller, was.Caller)
		}
	}
}

// Head is the cursor of a gateway that has every change.
func (r *Roster) Head() presence.Cursor {
	return presence.Cursor{Life: r.life, Version: r.list.Version()}
}

// Changes returns what follows a cursor, or the whole list if that cannot be told.
func (r *Roster) Changes(from presence.Cursor) presence.Answer {
	if from.Life == r.life {
		if diff, ok := r.list.Since(from.Version); ok {
			return presence.Answer{Changes: diff, Cursor: r.Head()}
		}
	}
	return presence.Answer{Changes: presence.Diff{Set: r.list.All()}, Whole: true, Cursor: r.Head()}
}

// Expire ends the leases that have lapsed, and returns when the next does, or zero if none is left.
func (r *Roster) Expire(now time.Time) (next time.Time) {
	seen := r.list.Version()
	for name, l := range r.leases {
		if !now.Before(l.until) {
			for key := range l.keys {
				r.remove(l, key)
			}
			delete(r.leases, name)
			continue
		}
		if next.IsZero() || l.until.Before(next) {
			next = l.until
		}
		if l.cursor.Life != r.life {
			seen = 0 // the whole list is on its way to that gateway, at a version not noted here
		} else if len(l.keys) > 0 {
			seen = min(seen, l.cursor.Version)
		}
	}
	r.list.Forget(seen)
	return next
}

// Check returns how the roster breaks its invariants, if it does.
func (r *Roster) Check() error {
	leased, byCaller := 0, map[string]int{}
	for name, l := range r.leases {
		for key := range l.keys {
			m, listed := r.list.Get(key)
			if !listed {
				return fmt.Errorf("lease %s has the key %s, which is not listed", name, key)
			}
			leased += m.Size()
			byCaller[m.Caller] += m.Size()
		}
	}
	if leased != r.list.Bytes() || leased > presence.MaxBytes {
		return fmt.Errorf("the leases have %d bytes of members, and the list %d", leased, r.list.Bytes())
	} else if !maps.Equal(byCaller, r.byCaller) {
		return errors.New("the callers' sums differ from their members'")
	}
	return nil
}
