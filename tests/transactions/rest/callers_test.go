package rest

import (
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/tests/harness"
)

func wantReplayed(t *testing.T, r *harness.Response, want bool) *harness.Response {
	t.Helper()
	if got := r.Header.Get("Idempotent-Replayed") == "true"; got != want {
		t.Fatalf("%v: replayed is %t, want %t", r, got, want)
	}
	return r
}

func (c *cluster) keys(t *testing.T) {
	key, transfer := []string{"Idempotency-Key", "k"}, []string{add("k1", -2), add("k2", 2)}
	first := wantReplayed(t, c.Transact(transfer, key...).Want(t, 200), false)
	wantReplayed(t, c.Transact(transfer, key...).WantBody(t, first.Body), true)
	c.Transact([]string{add("k1", -3), add("k2", 3)}, key...).WantRefusal(t, 422, "idempotency_mismatch")
	c.wantValue(t, "k1", -2)

	// The key is apart from that of other entities, and from a command's.
	wantReplayed(t, c.Transact([]string{add("k0", -2), add("k2", 2)}, key...).Want(t, 200), false)
	wantReplayed(t, c.Command("counter", "k2", "add", "", key...).Want(t, 200), false)
	c.wantValue(t, "k2", 5)

	refused := []string{add("k1", 1), step("vault", "k", "refuse", "")}
	for _, replayed := range []bool{false, true} {
		wantReplayed(t, c.Transact(refused, key...).WantRefusal(t, 409, "locked").WantStep(t, 1), replayed)
		wantReplayed(t, c.Transact([]string{view("k1"), view("k2")}, key...).Want(t, 200), false)
	}
	c.wantValue(t, "k1", -2)
}

func (c *cluster) scopes(t *testing.T) {
	const allowed = -1
	c.Transact([]string{add("s-ann", 0), add("s-bob", 0)}).Want(t, 200)
	reads := []string{view("s-ann"), view("s-bob"), step("vault", "s", "peek", "")}
	transfer := []string{add("s-ann", -1), add("s-bob", 1)}
	mixed := []string{view("s-bob"), add("s-ann", 0)}
	c.guarded.Transact(reads).WantRefusal(t, 401, "unauthenticated")
	c.guarded.Transact(reads, c.as("ann", "admin")...).WantRefusal(t, 403, "forbidden")
	for _, try := range []struct {
		scope   string
		steps   []string
		refused int
	}{
		{"read", reads, allowed},
		{"read", mixed, 1},
		{"read", []string{step("document", "s", "delete", "")}, 0},
		{"read@counter", reads, 2},
		{"read@counter.view read@vault.peek", reads, allowed},
		{"write@counter=s-ann", transfer, 1},
		{"write@counter=s-ann", mixed, 0},
		{"write@counter=s-ann read@counter=s-bob", mixed, allowed},
		{"write@counter=s-ann read@counter=s-bob", transfer, 1},
		{"write@counter/s-", transfer, allowed},
		{"write@counter.add", transfer, allowed},
		{"write@counter.add", mixed, 0},
		{"write@counter", []string{add("s-ann", 1), `{"singleton":"sequence","method":"next"}`}, 1},
		// It must not learn which types and methods there are.
		{"write@counter.add", []string{add("s-ann", 1), step("nothing", "s", "add", "")}, 1},
		{"write@counter.add", []string{add("s-ann", 1), step("counter", "s", "nothing", "")}, 1},
	} {
		t.Run(try.scope, func(t *testing.T) {
			r := c.guarded.Transact(try.steps, c.as("ann", try.scope)...)
			if try.refused == allowed {
				r.Want(t, 200)
			} else if r.WantRefusal(t, 403, "forbidden").WantStep(t, try.refused); !strings.Contains(r.Header.Get("WWW-Authenticate"), "insufficient_scope") {
				t.Errorf("the challenge is %q", r.Header.Get("WWW-Authenticate"))
			}
		})
	}
	c.wantValue(t, "s-ann", -2)
	c.wantValue(t, "s-bob", 2)

	// The club's Authorize refuses whoever is banned.
	c.SingletonCommand("club", "ban", `{"text":"eve","times":1}`).Want(t, 200)
	visit := []string{add("s-ann", 1), `{"singleton":"club","method":"say","input":{"times":1}}`}
	c.guarded.Transact(visit, c.as("eve", "write")...).WantRefusal(t, 403, "forbidden").WantStep(t, 1)
	c.guarded.Transact(visit, c.as("bob", "write")...).Want(t, 200)
	c.wantValue(t, "s-ann", -1)
}

func (c *cluster) callersKeys(t *testing.T) {
	transfer := []string{add("j1", -1), add("j2", 1)}
	for _, replayed := range []bool{false, true} {
		for _, caller := range [][]string{c.as("ann", "write"), c.as("bob", "write"), {"Authorization", "Bearer " + annsSecret}} {
			wantReplayed(t, c.guarded.Transact(transfer, append(caller, "Idempotency-Key", "k")...).Want(t, 200), replayed)
		}
	}
	c.guarded.Transact(transfer, append(c.as("ann", "read"), "Idempotency-Key", "k")...).WantRefusal(t, 403, "forbidden")
	c.wantValue(t, "j2", 3)
}
