// Package router is for work with no identity. Workers register routees, which
// are interchangeable, under a service's name; every process has the listings
// in its view of the cluster; and a group router picks from a listing with no
// network on the way. Nothing here buffers, retries or replays a message.
package router

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Ref is one entry of a listing.
type Ref struct {
	// Path is canonical: UID@address/service/name. It has the UID, so a worker
	// that restarts on its address shares no path with its former self.
	Path   string
	Member *record.Member
	Name   string
}

// Listing is a service's routees whose members are up and reachable, sorted by
// path. It is never changed, and is replaced only when it would differ.
type Listing struct {
	// Service is what those members declare between them, or the catalog's
	// record where there is none.
	Service record.Service
	Refs    []Ref

	byRole map[string]*subset // the empty role has them all
}

// subset is the routees that pass one role filter.
type subset struct {
	all, local []Ref
	// turn is the round robin of REST calls, which have no router of their own.
	turn atomic.Uint64
}

// noListing stands for a service that the cluster has never had.
var noListing = new(Listing)

// turn returns the counter of a role's round, or nil if no routee has that role.
func (l *Listing) turn(role string) *atomic.Uint64 {
	if s := l.byRole[role]; s != nil {
		return &s.turn
	}
	return nil
}

// candidates returns the routees that a filter leaves, in order.
func (l *Listing) candidates(role string, preferLocal bool) []Ref {
	switch s := l.byRole[role]; {
	case s == nil:
		return nil
	case preferLocal && len(s.local) > 0:
		return s.local
	default:
		return s.all
	}
}

// buildListings lists every service in v, and reuses those of before that are
// the same. self is this process's UID, if it has one.
func buildListings(v *record.View, self string, before map[string]*Listing) (listings map[string]*Listing, changed int) {
	offers := map[string][]*record.Offer{}
	for _, key := range slices.Sorted(maps.Keys(v.Offers)) {
		o := v.Offers[key]
		if m := v.Members[o.Member]; m.Is(record.Up) && !m.Unreachable {
			offers[o.Service.Name] = append(offers[o.Service.Name], o)
		}
	}
	listings = make(map[string]*Listing, len(v.Services))
	for name, recorded := range v.Services {
		l := &Listing{Service: declared(*recorded, offers[name])}
		for _, o := range offers[name] {
			m := v.Members[o.Member]
			for _, routee := range o.Routees {
				l.Refs = append(l.Refs, Ref{Path: Path(m.UID, m.Address, name, routee), Member: m, Name: routee})
			}
		}
		slices.SortFunc(l.Refs, func(a, b Ref) int { return cmp.Compare(a.Path, b.Path) })
		if old := before[name]; old != nil && old.equal(l) {
			l = old
		} else {
			l.index(self)
			changed++
		}
		listings[name] = l
	}
	return listings, changed
}

// Path returns a routee's canonical path.
func Path(uid, address, service, name string) string {
	return uid + "@" + address + "/" + service + "/" + name
}

// declared merges the declarations of workers that may run different versions.
// If any keeps state by key, the service is keyed.
func declared(recorded record.Service, offers []*record.Offer) record.Service {
	if len(offers) == 0 {
		return recorded
	}
	s := record.Service{Name: recorded.Name, Strategy: offers[0].Service.Strategy, Timeouts: map[string]time.Duration{}}
	for _, o := range offers {
		s.Public, s.Methods = s.Public || o.Service.Public, append(s.Methods, o.Service.Methods...)
		s.Webhook = s.Webhook.Widest(o.Service.Webhook)
		for method, timeout := range o.Service.Timeouts {
			s.Timeouts[method] = max(s.Timeouts[method], timeout)
		}
		if o.Service.Strategy == call.Rendezvous {
			s.Strategy = call.Rendezvous
		}
	}
	slices.Sort(s.Methods)
	s.Methods = slices.Compact(s.Methods)
	return s
}

func sameService(a, b record.Service) bool {
	return a.Strategy == b.Strategy && a.Public == b.Public && a.Webhook == b.Webhook &&
		slices.Equal(a.Methods, b.Methods) && maps.Equal(a.Timeouts, b.Timeouts)
}

func (l *Listing) equal(other *Listing) bool {
	return sameService(l.Service, other.Service) && slices.EqualFunc(l.Refs, other.Refs, func(a, b Ref) bool { return a.Path == b.Path })
}

func (l *Listing) index(self string) {
	l.byRole = map[string]*subset{}
	for _, ref := range l.Refs {
		for _, role := range slices.Compact(slices.Sorted(slices.Values(append([]string{""}, ref.Member.Roles...)))) {
			s := l.byRole[role]
			if s == nil {
				s = new(subset)
				startAnywhere(&s.turn)
				l.byRole[role] = s
			}
			if s.all = append(s.all, ref); ref.Member.UID == self {
				s.local = append(s.local, ref)
			}
		}
	}
}
