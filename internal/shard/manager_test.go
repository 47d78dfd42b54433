package shard_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/shard"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

const (
	shards   = 8
	lockName = "shard-manager"
)

var quiet = slog.New(slog.DiscardHandler)

// office is a cluster whose members are only records, so nothing moves but by
// a manager's hand or the test's. Managers reach Redis through the proxy.
type office struct {
	t     *testing.T
	ctx   context.Context
	loops sync.WaitGroup
	proxy *redistest.Proxy
	*membership.Watcher
}

func newOffice(t *testing.T, members ...string) *office {
	server := redistest.Start(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	o := &office{t: t, ctx: ctx, proxy: redistest.NewProxy(t, server.Addr)}
	t.Cleanup(func() {
		cancel()
		o.loops.Wait()
	})
	o.Watcher = o.watch(server.URL)
	for _, uid := range members {
		o.join(uid, time.Hour)
	}
	return o
}

func (o *office) must(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

func (o *office) watch(url string) *membership.Watcher {
	s, err := redis.Open(url, "test")
	o.must(err)
	context.AfterFunc(o.ctx, s.Close)
	w := membership.NewWatcher(s, 10*time.Millisecond, telemetry.Off(), quiet)
	o.loops.Go(func() { _ = w.Run(o.ctx) })
	return w
}

func (o *office) join(uid string, handOff time.Duration) {
	profile := record.Profile{Version: "1.0.0", Lease: time.Hour, HandOff: handOff, Types: []record.Type{{Name: "cart", Prefix: "cart", StateVersion: 1}}}
	_, err := membership.Join(o.ctx, o.Watcher, membership.Applicant{UID: uid, Profile: profile, Shards: map[string]int{"cart": shards}})
	o.must(err)
	o.setStatus(uid, record.Up)
}

func (o *office) setStatus(uid string, to record.Status) {
	o.must(o.Amend(o.ctx, uid, func(s *record.Standing) { s.Status = to }))
}

func (o *office) manage(uid string, adjust func(*shard.ManagerSettings)) *membership.Watcher {
	settings := shard.ManagerSettings{
		ReviewEvery:       shard.ReviewEvery,
		RebalanceInterval: time.Hour, RebalanceRetryInterval: time.Hour, RebalanceVersionWait: time.Hour, RebalanceRate: 1,
		PersistRetryInterval: time.Millisecond, PersistRetryCount: 1000, Linked: func(string) bool { return true },
	}
	if adjust != nil {
		adjust(&settings)
	}
	w := o.watch(o.proxy.URL)
	o.loops.Go(func() { shard.Manage(o.ctx, w, uid, settings, quiet) })
	return w
}

func (o *office) await(what string, ok func(*membership.View) bool) *membership.View {
	o.t.Helper()
	v := o.Await(o.ctx, ok)
	if v == nil {
		o.t.Fatalf("never saw %s; the shards are %v", what, o.View().Spaces["cart"].Shards)
	}
	return v
}

func (o *office) awaitAllOn(uid string) *membership.View {
	o.t.Helper()
	return o.await("every shard on "+uid, func(v *membership.View) bool {
		return !slices.ContainsFunc(v.Spaces["cart"].Shards, func(a record.Assignment) bool { return a.Owner != uid || a.Moving })
	})
}

func assigns(c redistest.Command) bool { return c.IsScript() && c.Contains(`"shard/cart/`) }

func TestTheLockPassesOnWhenItsHolderIsDown(t *testing.T) {
	o := newOffice(t, "a")
	o.manage("a", nil)
	first := o.awaitAllOn("a").Locks[lockName]
	o.join("b", time.Hour)
	o.manage("b", nil)

	o.setStatus("a", record.Down)
	v := o.awaitAllOn("b")
	if next := v.Locks[lockName]; next.Holder != "b" || next.Token != first.Token+1 {
		t.Errorf("the lock went from %+v to %+v", first, next)
	}
	if epoch := v.Spaces["cart"].Shards[0].Epoch; epoch != 2 {
		t.Errorf("a shard that moved once has epoch %d", epoch)
	}
}

func TestADeathDuringAReviewIsActedOn(t *testing.T) {
	o := newOffice(t, "a")
	manager := o.manage("a", nil)
	o.awaitAllOn("a")
	o.join("b", time.Hour)
	o.must(o.Update(o.ctx, func(v *membership.View, c *record.ViewChange) error {
		for i, a := range v.Spaces["cart"].Shards {
			c.Assign(v.Spaces["cart"], i, a.PassedTo("b"))
		}
		return nil
	}))
	o.awaitAllOn("b")

	reviews := func(c redistest.Command) bool { return c.IsScript() && c.Contains("reports") }
	held := o.proxy.Inject(redistest.Rule{Match: reviews, Action: redistest.HoldRequest, Times: 1})
	held.Wait()
	o.setStatus("b", record.Down)
	manager.Await(o.ctx, func(v *membership.View) bool { return !v.Members["b"].Live() })
	held.Release()
	o.awaitAllOn("a") // with no balancing round for an hour
}

func TestADeposedManagerWritesNothing(t *testing.T) {
	o := newOffice(t, "a")
	held := o.proxy.Inject(redistest.Rule{Match: assigns, Action: redistest.HoldRequest})
	o.manage("a", nil)
	held.Wait()
	o.join("b", time.Hour)
	o.must(o.Update(o.ctx, func(v *membership.View, c *record.ViewChange) error {
		c.PassLock(lockName, v.Locks[lockName], "b")
		return nil
	}))
	o.setStatus("a", record.Leaving)
	held.Release()

	// Only an assignment to "a" could stand in the way: nobody would hand it off.
	o.manage("b", nil)
	if epoch := o.awaitAllOn("b").Spaces["cart"].Shards[0].Epoch; epoch != 1 {
		t.Errorf("the first assignment has epoch %d", epoch)
	}
}

func TestTheManagerResignsWhenItsRetriesAreSpent(t *testing.T) {
	const retries, interval = 3, 300 * time.Millisecond
	o := newOffice(t, "a")
	lost := o.proxy.Inject(redistest.Rule{Match: assigns, Action: redistest.DropRequest, Times: 1 + retries})
	began := time.Now()
	o.manage("a", func(s *shard.ManagerSettings) { s.PersistRetryCount, s.PersistRetryInterval = retries, interval })

	v := o.await("a resignation", func(v *membership.View) bool { return v.Locks[lockName].Token > 1 })
	if took := time.Since(began); lost.Hits() != 1+retries || took < retries*interval {
		t.Errorf("resigned after %d attempts in %s, want %d in at least %s", lost.Hits(), took, 1+retries, retries*interval)
	}
	if v.Locks[lockName].Token == 2 && v.Spaces["cart"].Shards[0].Owner != "" {
		t.Error("it tried again after its retries were spent")
	}
	o.awaitAllOn("a") // with nobody else standing, it takes the office again
}

func TestTheManagerKeepsItsLockWhileItHasRetries(t *testing.T) {
	o := newOffice(t, "a")
	o.proxy.Inject(redistest.Rule{Match: assigns, Action: redistest.DropRequest, Times: 3})
	o.manage("a", func(s *shard.ManagerSettings) { s.PersistRetryCount = 3 })
	if token := o.awaitAllOn("a").Locks[lockName].Token; token != 1 {
		t.Errorf("the lock changed hands %d times", token-1)
	}
}

func TestFailedMovesAreTriedAgainAfterTheRetryInterval(t *testing.T) {
	const round, retry = 3 * time.Second, 200 * time.Millisecond
	o := newOffice(t, "a")
	o.manage("a", func(s *shard.ManagerSettings) { s.RebalanceInterval, s.RebalanceRetryInterval = round, retry })
	o.awaitAllOn("a")
	held := o.proxy.Inject(redistest.Rule{Match: assigns, Action: redistest.HoldRequest, Times: 1})
	o.join("b", time.Hour)
	held.Wait()

	// The round's moves now conflict.
	o.must(o.Update(o.ctx, func(v *membership.View, c *record.ViewChange) error {
		for i, a := range v.Spaces["cart"].Shards {
			c.Assign(v.Spaces["cart"], i, a.PassedTo("a"))
		}
		return nil
	}))
	failed := time.Now()
	held.Release()
	o.await("a move", func(v *membership.View) bool {
		return slices.ContainsFunc(v.Spaces["cart"].Shards, func(a record.Assignment) bool { return a.Moving })
	})
	if took := time.Since(failed); took < retry || took > round*2/3 {
		t.Errorf("tried again after %s, want %s and not the next round, %s", took, retry, round)
	}
}

func TestAHandOffThatStandsStillIsForced(t *testing.T) {
	const handOff = 300 * time.Millisecond
	o := newOffice(t)
	o.join("a", handOff)
	o.manage("a", nil)
	o.awaitAllOn("a")
	o.join("b", time.Hour)

	began := time.Now()
	o.setStatus("a", record.Leaving)
	o.awaitAllOn("b")
	if took := time.Since(began); took < handOff {
		t.Errorf("forced after %s, before the owner's own %s", took, handOff)
	}
}

func TestBalancingGivesNothingToAMemberThatWasNeverReached(t *testing.T) {
	o := newOffice(t, "a")
	var asked atomic.Int32
	var linked atomic.Bool
	o.manage("a", func(s *shard.ManagerSettings) {
		s.RebalanceInterval = time.Millisecond
		s.Linked = func(string) bool {
			if asked.Add(1) == 20 {
				linked.Store(true)
			}
			return linked.Load()
		}
	})
	o.awaitAllOn("a")
	o.join("b", time.Hour)
	o.await("a move", func(v *membership.View) bool {
		return slices.ContainsFunc(v.Spaces["cart"].Shards, func(a record.Assignment) bool { return a.Moving })
	})
	if !linked.Load() {
		t.Error("shards moved to a member without a link")
	}
}
