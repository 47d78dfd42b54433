package router

import (
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// mixedView has an offer from a member in every state. Only a and b can be listed.
func mixedView() *store.View {
	s := store.Service{Name: "work", Strategy: call.RoundRobin, Methods: []string{"do"}}
	v := &store.View{Members: map[string]*store.Member{}, Offers: map[string]*store.Offer{}, Services: map[string]*store.Service{"work": &s}}
	for uid, status := range map[string]store.Status{
		"a": store.Up, "b": store.Up, "cut": store.Up, "removed": store.Up, "joining": store.Joining, "leaving": store.Leaving, "down": store.Down,
	} {
		v.Members[uid] = &store.Member{UID: uid, Profile: store.Profile{Address: "n:1"}, Standing: store.Standing{Status: status}}
		v.Offers[store.OfferKey(uid, "work")] = &store.Offer{Member: uid, Service: s, Routees: []string{"y", "x"}}
	}
	v.Members["a"].Roles, v.Members["cut"].Unreachable = []string{"gpu", "gpu"}, true
	delete(v.Members, "removed")
	return v
}

func TestListingsAreSortedAndFiltered(t *testing.T) {
	listings, _ := buildListings(mixedView(), "b", nil)
	a, b := []string{"a@n:1/work/x", "a@n:1/work/y"}, []string{"b@n:1/work/x", "b@n:1/work/y"}
	for _, c := range []struct {
		role  string
		local bool
		want  []string
	}{{"", false, slices.Concat(a, b)}, {"", true, b}, {"gpu", false, a}, {"gpu", true, a}, {"other", true, nil}} {
		var got []string
		for _, ref := range listings["work"].candidates(c.role, c.local) {
			got = append(got, ref.Path)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("role %q, prefer local %v: got %v, want %v", c.role, c.local, got, c.want)
		}
	}
}

func TestListingIsReplacedOnlyWhenItDiffers(t *testing.T) {
	v := mixedView()
	first, _ := buildListings(v, "", nil)
	v.Members["leaving"].Status = store.Down
	if next, changed := buildListings(v, "", first); changed != 0 || next["work"] != first["work"] {
		t.Error("a change to an unlisted member replaced the listing")
	}
	v.Members["cut"].Unreachable = false
	if next, changed := buildListings(v, "", first); changed != 1 || len(next["work"].Refs) != 6 {
		t.Errorf("a member came back: %d changes, %d routees", changed, len(next["work"].Refs))
	}
}

func TestOneKeyedWorkerMakesTheServiceKeyed(t *testing.T) {
	v := mixedView()
	v.Offers[store.OfferKey("b", "work")].Service = store.Service{Name: "work", Strategy: call.Rendezvous, Methods: []string{"add", "do"}}
	listings, _ := buildListings(v, "", nil)
	if s := listings["work"].Service; s.Strategy != call.Rendezvous || !slices.Equal(s.Methods, []string{"add", "do"}) {
		t.Errorf("got %+v", s)
	}
}
