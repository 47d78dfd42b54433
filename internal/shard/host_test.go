package shard

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/changefeed"
	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// roundTrip is how long an acquisition or a change of the view takes in these tests.
const roundTrip = 100 * time.Millisecond

// meteredStore counts requests, and lets time pass for them.
type meteredStore struct {
	*memory.Store
	commits, changes atomic.Int64
}

func (s *meteredStore) Acquire(ctx context.Context, owner string, claims []storage.Claim) []storage.Acquisition {
	time.Sleep(roundTrip)
	return s.Store.Acquire(ctx, owner, claims)
}

func (s *meteredStore) Apply(ctx context.Context, c *record.ViewChange) (bool, uint64, error) {
	s.changes.Add(1)
	time.Sleep(roundTrip)
	return s.Store.Apply(ctx, c)
}

func (s *meteredStore) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	s.commits.Add(int64(len(batch)))
	return s.Store.Commit(ctx, batch)
}

// estate is the Host of the member "a" in a bubble. The test is its manager.
type estate struct {
	*Host
	t       *testing.T
	store   *meteredStore
	profile record.Profile
	shards  map[string]int
	agenda  *agenda
	// release ends a call of the method "hang".
	release chan struct{}
}

func inEstate(t *testing.T, types, shards int, test func(*estate)) {
	synctest.Test(t, func(t *testing.T) {
		log, tel := slog.New(slog.DiscardHandler), telemetry.Off()
		e := &estate{t: t, store: &meteredStore{Store: memory.New().Connect()}, shards: map[string]int{}, agenda: newAgenda(ManagerSettings{RebalanceRate: 1, ReviewEvery: time.Second})}
		e.release = make(chan struct{})
		e.profile = record.Profile{Lease: time.Hour, HandOff: time.Hour, ReportsLoad: true}
		set, err := dispatch.NewSet(dispatch.Options{Log: log, FakeClock: true})
		e.must(err)
		defer set.Close()
		dispatcher, _, err := set.Acquire(dispatch.Spec{}, "all")
		e.must(err)
		get := entity.Method{Kind: call.Query, Run: func(*entity.Turn, []byte) (_, _ []byte, _ error) { return nil, []byte("1"), nil }}
		hang := entity.Method{Kind: call.Query, Run: func(*entity.Turn, []byte) (_, _ []byte, _ error) {
			<-e.release
			return nil, []byte("1"), nil
		}}
		var hosted []*entity.Type
		for n := range types {
			name := fmt.Sprint("t", n)
			hosted = append(hosted, &entity.Type{
				Name: name, Prefix: name, MailboxSize: maxHeld, MaxIdle: time.Hour, StopTimeout: time.Second, StateVersion: 1,
				Dispatcher: dispatcher, Methods: map[string]entity.Method{"get": get, "hang": hang},
			})
			e.profile.Types, e.shards[name] = append(e.profile.Types, record.Type{Name: name, Prefix: name, StateVersion: 1}), shards
		}
		o := HostOptions{
			Store: e.store, Watcher: membership.NewWatcher(e.store, time.Millisecond, tel, log), Committer: commit.New(e.store, tel, log), Log: log,
			Runtime: entity.NewRuntime(entity.Limits{Entities: 1 << 20, Bytes: 1 << 30, StateBytes: 1 << 20, CallTimeout: time.Minute}, entity.Deps{
				Telemetry: tel, Log: log, Feeds: changefeed.New(changefeed.Deps{View: func() *record.View { return nil }}),
			}),
		}
		var loops sync.WaitGroup
		defer loops.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		loops.Go(func() { _ = o.Watcher.Run(ctx) })
		loops.Go(func() { o.Committer.Run(ctx) })
		e.Host = NewHost("a", hosted, e.join(o.Watcher, "a"), o)
		loops.Go(func() { e.Run(ctx) })
		defer close(e.release)
		test(e)
	})
}

func (e *estate) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *estate) join(w *membership.Watcher, uid string) membership.Terms {
	terms, err := membership.Join(e.t.Context(), w, membership.Applicant{UID: uid, Profile: e.profile, Shards: e.shards})
	e.must(err)
	e.must(w.Amend(e.t.Context(), uid, func(s *record.Standing) { s.Status = record.Up }))
	return terms
}

// manage writes the manager's moves, all at one moment, and returns in how many changes.
func (e *estate) manage() int {
	decisions := e.agenda.moves(e.Watcher.View(), false)
	for _, d := range decisions {
		_, _, err := e.store.Store.Apply(e.t.Context(), &d.change)
		e.must(err)
	}
	synctest.Wait()
	return len(decisions)
}

func (e *estate) get(prefix, id string, epoch uint64, input []byte) <-chan call.Reply {
	replies := make(chan call.Reply, 1)
	req := call.Request{Kind: call.Query, Method: "get", ID: id, Input: input, Deadline: time.Now().Add(time.Minute)}
	e.Serve(&call.Envelope{Prefix: prefix, Epoch: epoch, Request: req}, func(r call.Reply) { replies <- r })
	return replies
}

func (e *estate) open() (n int64) {
	for _, stats := range e.Runtime.Stats() {
		n += stats.Shards
	}
	return n
}

func TestShardsThatCallsWaitForAreAcquiredFirst(t *testing.T) {
	const types, shards = 20, 256
	inEstate(t, types, shards, func(e *estate) {
		if n, want := e.manage(), (types*shards+maxChange-1)/maxChange; n != want {
			t.Errorf("the shards were assigned in %d changes, want %d", n, want)
		}
		began := time.Now()
		var replies []<-chan call.Reply
		for n := range types {
			replies = append(replies, e.get(fmt.Sprint("t", n), strconv.Itoa(n), 1, nil))
		}
		for _, r := range replies {
			if err := (<-r).Err; err != nil || time.Since(began) > 2*roundTrip {
				t.Fatalf("a call got %v after %s, want an answer within two acquisitions", err, time.Since(began))
			}
		}
		time.Sleep(time.Minute)
		// A call loads its entity, and checks the fence.
		if open, commits := e.open(), e.store.commits.Load(); open != types*shards || commits > 2*types {
			t.Errorf("%d shards are open after %d commits, want all, and no commit for a blank shard", open, commits)
		}
	})
}

func TestALeavingMemberPassesManyShardsOnTogether(t *testing.T) {
	const shards = 2*maxChange + 1
	inEstate(t, 1, shards, func(e *estate) {
		e.manage()
		e.join(e.Watcher, "b")
		time.Sleep(time.Minute)
		e.must(e.Watcher.Amend(e.t.Context(), "a", func(s *record.Standing) { s.Status = record.Leaving }))
		e.store.changes.Store(0)
		e.manage()
		if open := e.open(); open < shards-maxChange-maxHandOffs {
			t.Errorf("%d shards have stopped serving, more than two changes pass on", shards-open)
		}
		e.Leave(e.t.Context(), time.Minute)
		stays := slices.ContainsFunc(e.Watcher.View().Spaces["t0"].Shards, func(a record.Assignment) bool { return a.Owner != "b" })
		if changes := e.store.changes.Load(); stays || e.open() > 0 || changes > 4 {
			t.Errorf("after %d changes %d shards are open, and some are not the heir's: %t", changes, e.open(), stays)
		}
	})
}

func TestHeldCallsLeaveRoomForTheirNeighbours(t *testing.T) {
	for name, flood := range map[string]struct {
		ids, calls, bytes int
		neighbour         string
	}{
		"many for one shard": {1, maxHeld, 0, "t0"},
		"many for one type":  {maxHeld, maxHeld, 0, "t1"},
		"large ones":         {1, 100, 1 << 20, "t0"},
	} {
		t.Run(name, func(t *testing.T) {
			inEstate(t, 2, 256, func(e *estate) {
				// The calls are ahead of the view, so they are held.
				held, input := 0, make([]byte, flood.bytes)
				for n := range flood.calls {
					held += 1 - len(e.get("t0", strconv.Itoa(n%flood.ids), 1, input))
				}
				if held*flood.bytes > maxHeldBytes/2 || held > maxHeld/2 || held == 0 {
					t.Errorf("%d calls are held", held)
				}
				if len(e.get(flood.neighbour, "neighbour", 1, nil)) > 0 {
					t.Error("a neighbour's call was refused")
				}
				time.Sleep(2 * maxHold)
				e.mu.Lock()
				defer e.mu.Unlock()
				if e.held != (burden{}) {
					t.Errorf("%+v are still counted after their time", e.held)
				}
			})
		})
	}
}

func TestTheManagerWalksOnlySpacesThatHaveChanged(t *testing.T) {
	inEstate(t, 3, 4, func(e *estate) {
		e.manage()
		v := e.Watcher.View()
		e.agenda.moves(v, true)
		// A view never changes, so only a walk would find this.
		unseen := *v.View
		space := *v.Spaces["t0"]
		space.Shards = slices.Clone(space.Shards)
		unseen.Spaces = map[string]*record.Space{"t0": &space}
		v = &membership.View{View: &unseen, Roster: v.Roster}
		e.agenda.moves(v, true)
		space.Shards[0].Owner = "dead"
		if e.agenda.tick(time.Now(), v); len(e.agenda.moves(v, true)) > 0 {
			t.Error("a space was planned again, though neither it nor its hosts had changed")
		}
		if v.Roster++; len(e.agenda.moves(v, false)) != 1 {
			t.Error("a space was not planned again for other hosts")
		}
	})
}

func TestRecordsOfDownMembersAreBounded(t *testing.T) {
	v := &membership.View{View: &record.View{Members: map[string]*record.Member{}}}
	a := newAgenda(ManagerSettings{ReviewEvery: time.Second})
	for n := range maxDown + 3 {
		uid := strconv.Itoa(n)
		v.Members[uid] = &record.Member{UID: uid, Profile: record.Profile{Lease: time.Hour}, Standing: record.Standing{Status: record.Down}}
		a.tick(time.Unix(int64(n), 0), v)
	}
	var removed []string
	for _, d := range a.standings(v, nil) {
		removed = append(removed, d.subject)
	}
	if slices.Sort(removed); !slices.Equal(removed, []string{" 0", " 1", " 2"}) {
		t.Errorf("removed %q, want the three oldest", removed)
	}
}
