package roster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

var t0 = time.Unix(1e9, 0)

func member(key, data string) presence.Member { return presence.Member{Key: key, Data: []byte(data)} }

func (r *Roster) take(t *testing.T, at time.Duration, lease string, number, base uint64, gone []string, set ...presence.Member) presence.Answer {
	t.Helper()
	a := &presence.Announcement{Lease: lease, Number: number, Base: base, Changes: presence.Diff{Set: set, Gone: gone}}
	if r.Overtaken(a) {
		return presence.Answer{}
	}
	answer := r.Announce(t0.Add(at), a, 1<<30)
	if err := r.Check(); err != nil {
		t.Fatal(err)
	}
	return answer
}

func want(t *testing.T, got []presence.Member, keysAndData string) {
	t.Helper()
	var text []string
	for _, m := range got {
		text = append(text, m.Key+string(m.Data))
	}
	if strings.Join(text, " ") != keysAndData {
		t.Errorf("got %q, want %q", text, keysAndData)
	}
}

func TestChangesAreCoalesced(t *testing.T) {
	r := New("one")
	r.take(t, 0, "g", 1, 0, nil, member("a", "0"), member("b", "0"), member("c", "0"))
	seen := r.Head()
	r.take(t, 0, "g", 2, 1, []string{"b"}, member("a", "1"))
	r.take(t, 0, "g", 3, 2, nil, member("a", "2"), member("c", "0"))
	answer := r.Changes(seen)
	want(t, answer.Changes.Set, "a2")
	if answer.Whole || !slices.Equal(answer.Changes.Gone, []string{"b"}) {
		t.Errorf("got %+v", answer)
	}
	seen.Life = "another"
	if answer = r.Changes(seen); !answer.Whole {
		t.Errorf("another owner's cursor got %+v", answer)
	}
	want(t, answer.Changes.Set, "a2 c0")
}

func TestALateCallBringsNobodyBack(t *testing.T) {
	r := New("one")
	r.take(t, 0, "g", 2, 0, nil)
	r.take(t, 0, "g", 1, 0, nil, member("a", "0"))
	want(t, r.All(), "")

	// Once the lease has lapsed it can, but the gateway's next call does not build on that.
	if next := r.Expire(t0.Add(presence.Lease)); !next.IsZero() || r.Bytes() != 0 {
		t.Errorf("%d bytes are left until %v", r.Bytes(), next)
	}
	r.take(t, presence.Lease, "g", 1, 0, nil, member("a", "0"))
	if !r.take(t, presence.Lease, "g", 3, 2, nil).Unknown {
		t.Error("a difference was applied to a lease as it was before its base")
	}
	r.take(t, presence.Lease, "g", 4, 0, nil, member("b", "0"))
	want(t, r.All(), "b0")
}

func TestALeaseLapsesUnlessItIsRenewed(t *testing.T) {
	r := New("one")
	r.take(t, 0, "dead", 1, 0, nil, member("a", "0"))
	r.take(t, 0, "live", 1, 0, []string{"a"}, member("b", "0"))
	r.take(t, time.Second, "live", 2, 1, []string{"a"})
	want(t, r.All(), "a0 b0")
	if next := r.Expire(t0.Add(presence.Lease)); !next.Equal(t0.Add(time.Second + presence.Lease)) {
		t.Errorf("the next lapses at %v", next)
	}
	want(t, r.All(), "b0")
}

func TestOneCallerLeavesRoomForOthers(t *testing.T) {
	r, data := New("one"), strings.Repeat("1", presence.MaxData)
	join := func(caller string) int {
		var set []presence.Member
		for i := range 4000 {
			set = append(set, presence.Member{Key: fmt.Sprint(caller, i), Caller: caller, Data: []byte(data)})
		}
		return len(set) - len(r.take(t, 0, "lease of "+caller, 1, 0, nil, set...).Refused)
	}
	if ann, bob, nameless := join("ann"), join("bob"), join(""); ann != 1635 || bob != 817 || nameless != 819 {
		t.Errorf("they got %d, %d and %d places, want a half, a quarter and the rest", ann, bob, nameless)
	}
}

func members(lease, caller string, n int) (all []presence.Member) {
	for i := range n {
		all = append(all, presence.Member{Key: fmt.Sprint(lease, "-", i), Caller: caller, Data: []byte(`"` + strings.Repeat("x", 1000) + `"`)})
	}
	return all
}

func tell(r *Roster, lease string, set []presence.Member) (refused int) {
	return tellAfter(r, presence.Cursor{}, lease, set)
}

func tellAfter(r *Roster, seen presence.Cursor, lease string, set []presence.Member) (refused int) {
	return len(r.Announce(t0, &presence.Announcement{Lease: lease, Changes: presence.Diff{Set: set}, Cursor: seen}, 64<<20).Refused)
}

func TestAMoveTurnsNoMemberAway(t *testing.T) {
	web, app := members("g1", "web", 1600), members("g2", "app", 800)
	old, next := New("old"), New("new")
	if tell(old, "g1", web)+tell(old, "g2", app) > 0 {
		t.Fatal("they do not fit at first")
	}
	if refused := tellAfter(next, old.Head(), "g2", app) + tellAfter(next, old.Head(), "g1", web); refused > 0 {
		t.Errorf("the new owner has heard the gateways in the other order, and has turned away %d members", refused)
	}
}

func TestAChangeOfCallerKeepsToThatCallersShare(t *testing.T) {
	r := New("life")
	for round := range 16 {
		lease := fmt.Sprint("g", round)
		n := 2000 - tell(r, lease, members(lease, "ann", 2000))
		tell(r, lease, members(lease, "bob", n)) // the sockets send auth with bob's token
	}
	if tell(r, "other", members("other", "eve", 1)) > 0 {
		t.Errorf("bob has %d of %d bytes, and a third caller cannot join", r.byCaller["bob"], presence.MaxBytes)
	}
}
