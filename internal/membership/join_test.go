package membership_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

var quiet = slog.New(slog.DiscardHandler)

func watch(t *testing.T) (context.Context, *membership.Watcher) {
	t.Helper()
	return watchOn(t, redistest.Start(t))
}

func watchOn(t *testing.T, server *redistest.Server) (context.Context, *membership.Watcher) {
	t.Helper()
	s, err := redis.Open(server.URL, "test")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	w := membership.NewWatcher(s, 10*time.Millisecond, telemetry.Off(), quiet)
	done := make(chan error)
	go func() { done <- w.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		s.Close()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return ctx, w
}

func hosting(name, prefix string) record.Profile {
	return record.Profile{Heartbeat: 10 * time.Millisecond, Lease: time.Hour, Types: []record.Type{{Name: name, Prefix: prefix, StateVersion: 1}}}
}

func TestWorkersThatRaceToJoinAgreeOnOneShardCount(t *testing.T) {
	ctx, w := watch(t)
	errs := make([]error, 8)
	var joins sync.WaitGroup
	for i := range errs {
		joins.Go(func() {
			_, errs[i] = membership.Join(ctx, w, membership.Applicant{UID: record.NewID(), Profile: hosting("cart", "cart"), Shards: map[string]int{"cart": i + 1}})
		})
	}
	joins.Wait()

	terms, err := membership.Join(ctx, w, membership.Applicant{UID: "unset", Profile: hosting("cart", "cart")})
	if err != nil {
		t.Fatal(err)
	}
	for i, err := range errs {
		if won := i+1 == terms.Shards["cart"]; won != (err == nil) {
			t.Errorf("with %d shards stored, the worker set to %d got %v", terms.Shards["cart"], i+1, err)
		}
	}
}

func TestATypeCannotChangeItsPrefix(t *testing.T) {
	ctx, w := watch(t)
	if _, err := membership.Join(ctx, w, membership.Applicant{UID: "a", Profile: hosting("cart", "cart")}); err != nil {
		t.Fatal(err)
	}
	_, err := membership.Join(ctx, w, membership.Applicant{UID: "b", Profile: hosting("cart", "basket")})
	if err == nil || !strings.Contains(err.Error(), `prefix "cart"`) || !strings.Contains(err.Error(), `"basket"`) {
		t.Errorf("got %v, want a refusal that names both prefixes", err)
	}
}

func TestASpaceKeepsTheNameOfTheFirstToJoin(t *testing.T) {
	for _, ofFormat1 := range []bool{false, true} {
		ctx, w := watch(t)
		if ofFormat1 {
			if err := w.Update(ctx, func(v *membership.View, c *record.ViewChange) error {
				if v.Spaces["c"] == nil {
					c.AddSpace(record.Type{Prefix: "c", StateVersion: 1}, 4)
				}
				return nil
			}); err != nil {
				t.Fatal(err)
			}
		}
		for _, name := range []string{"cart", "basket"} {
			if _, err := membership.Join(ctx, w, membership.Applicant{UID: name, Profile: hosting(name, "c")}); err != nil {
				t.Fatal(err)
			}
		}
		var first string
		if err := w.Update(ctx, func(v *membership.View, _ *record.ViewChange) error { first = v.Spaces["c"].FirstName; return nil }); err != nil || first != "cart" {
			t.Errorf("got %q, %v, where the space had no name: %v", first, err, ofFormat1)
		}
	}
}

type deadLinks struct{}

func (deadLinks) Gone(string, time.Duration) bool { return true }
func (deadLinks) Failing() []string               { return nil }

func TestDownIsFinal(t *testing.T) {
	ctx, w := watch(t)
	for _, uid := range []string{"judge", "dead"} {
		if _, err := membership.Join(ctx, w, membership.Applicant{UID: uid, Profile: hosting("cart", "cart")}); err != nil {
			t.Fatal(err)
		}
	}
	judging, stop := context.WithCancel(ctx)
	done := make(chan error)
	go func() { done <- membership.Heartbeat(judging, w, "judge", 10*time.Millisecond, deadLinks{}, quiet) }()
	down := w.Await(ctx, func(v *membership.View) bool { return v.Members["dead"].Is(record.Down) })
	stop()
	if err := <-done; down == nil || err != nil {
		t.Fatalf("the silent member was not downed; the judge ended with %v", err)
	}

	if err := membership.Heartbeat(ctx, w, "dead", time.Millisecond, deadLinks{}, quiet); !errors.Is(err, membership.ErrDown) {
		t.Errorf("its heartbeat ended with %v, want ErrDown", err)
	}
	if err := w.Amend(ctx, "dead", func(s *record.Standing) { s.Status = record.Up }); err != nil || w.View().Members["dead"].Live() {
		t.Errorf("it came back up (error %v)", err)
	}
}

func TestAJoinThatAddsNoTypeConflictsOnlyWithTheCatalog(t *testing.T) {
	ctx, w := watch(t)
	join := func(uid, typ string) {
		admitted := ""
		terms, err := membership.Join(ctx, w, membership.Applicant{UID: uid, Profile: hosting(typ, typ), Admit: func(secret string) {
			if admitted = secret; w.View().Members[uid] != nil {
				t.Error("a member was listed before it admitted anyone")
			}
		}})
		if err != nil || admitted != terms.Secret {
			t.Fatalf("admitted with %q, and joined with %q: %v", admitted, terms.Secret, err)
		}
	}
	decided := func(uid string) *record.ViewChange {
		var c record.ViewChange
		c.Join(w.View().View, uid, hosting("cart", "cart"))
		return &c
	}
	try := func(what string, c *record.ViewChange, want bool) {
		t.Helper()
		if applied, err := w.Apply(ctx, c); applied != want || err != nil {
			t.Fatalf("%s: applied: %t, %v", what, applied, err)
		}
	}
	join("a", "cart")
	b, c, d := decided("b"), decided("c"), decided("d")
	try("a join", b, true)
	try("another, decided on the same view", c, true)
	try("its second run", c, false)
	join("e", "basket")
	try("a join decided before the catalog changed", d, false)

	d = decided("d")
	try("the same, decided again", d, true)
	var removal record.ViewChange
	removal.Remove(w.View().View, w.View().Members["d"])
	try("a removal", &removal, true)
	try("a late copy of the removed member's join", d, false)
}
