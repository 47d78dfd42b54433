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
