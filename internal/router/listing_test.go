package router

import (
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// mixedView has an offer from a member in every state. Only a and b can be listed.
func mixedView() *record.View {
	s := record.Service{Name: "work", Strategy: call.RoundRobin, Methods: []string{"do"}}
	v := &record.View{Members: map[string]*record.Member{}, Offers: map[string]*record.Offer{}, Services: map[string]*record.Service{"work": &s}}
	for uid, status := range map[string]record.Status{
		"a": record.Up, "b": record.Up, "cut": record.Up, "removed": record.Up, "joining": record.Joining, "leaving": record.Leaving, "down": record.Down,
	} {
		v.Members[uid] = &record.Member{UID: uid, Profile: record.Profile{Address: "n:1"}, Standing: record.Standing{Status: status}}
		v.Offers[record.OfferKey(uid, "work")] = &record.Offer{Member: uid, Service: s, Routees: []string{"y", "x"}}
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
	v.Members["leaving"].Status = record.Down
	if next, changed := buildListings(v, "", first); changed != 0 || next["work"] != first["work"] {
		t.Error("a change to an unlisted member replaced the listing")
	}
	v.Members["cut"].Unreachable = false
	if next, changed := buildListings(v, "", first); changed != 1 || len(next["work"].Refs) != 6 {
		t.Errorf("a member came back: %d changes, %d routees", changed, len(next["work"].Refs))
	}
}

// This test and the next fail by chance once in 10^24 runs.
func TestNewListingsBeginTheirRoundAnywhere(t *testing.T) {
	first := map[string]bool{}
	for range 200 {
		listings, _ := buildListings(mixedView(), "", nil)
		all := listings["work"].byRole[""]
		first[pick(call.RoundRobin, all.all, &all.turn, "").Path] = true
	}
	if len(first) != 4 {
		t.Errorf("200 listings began at %d of 4 routees", len(first))
	}
}

func TestNewRoutersBeginTheirRoundAnywhere(t *testing.T) {
	r, refs, first := NewReceptionist(nil, nil, nil), someRefs(4), map[string]bool{}
	defer r.Close()
	for range 200 {
		g, err := r.NewGroup("work", Route{Strategy: call.RoundRobin})
		if err != nil {
			t.Fatal(err)
		}
		first[pick(call.RoundRobin, refs, &g.turn, "").Path] = true
		g.Close()
	}
	if len(first) != 4 {
		t.Errorf("200 routers began at %d of 4 routees", len(first))
	}
}

func TestOneKeyedWorkerMakesTheServiceKeyed(t *testing.T) {
	v := mixedView()
	v.Offers[record.OfferKey("b", "work")].Service = record.Service{Name: "work", Strategy: call.Rendezvous, Methods: []string{"add", "do"}}
	listings, _ := buildListings(v, "", nil)
	if s := listings["work"].Service; s.Strategy != call.Rendezvous || !slices.Equal(s.Methods, []string{"add", "do"}) {
		t.Errorf("got %+v", s)
	}
}
