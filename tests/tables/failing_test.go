package tables

import (
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestAnEntityOverAnIndexsLimitCanBeMendedDespiteAStartHook(t *testing.T) {
	without, with := newLab(), newLab()
	tags := sk.Index(with.Type, "tags", byTag)
	without.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		without.set("a", state{Tags: []string{strings.Repeat("x", 2000)}})
		without.deploy(with, func(app *sk.App) {
			with.OnStart(app, func(_ *sk.Turn, s *state) error { s.N++; return nil })
		})
		k.Settle()
		equal(t, "a query", with.ask(func(*sk.Turn) {}), nil)
		equal(t, "the command that mends it", with.try("a", func(_ *sk.Turn, s *state) error { s.Tags = nil; return nil }), nil)
		k.Advance(2 * time.Minute)
		_, err := tags.Count(t.Context(), k.Cluster(), sk.Range[string]{})
		equal(t, "the index", err, nil)
	})
}

func TestAnIndexThatCannotFollowAMigrationStopsAnswering(t *testing.T) {
	first := newLab()
	second := newLab(sk.StateVersion(2, func(int, []byte) (state, error) { return state{N: 7, Tags: []string{strings.Repeat("x", 2000)}}, nil }))
	sk.Index(first.Type, "tags", byTag)
	tags, sound := sk.Index(second.Type, "tags", byTag), sk.Index(second.Type, "n", byN(1))
	first.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		first.set("a", state{Tags: []string{"old"}})
		first.deploy(second)
		_, err := tags.Find(t.Context(), k.Cluster(), sk.Range[string]{})
		refused(t, err, 503, "is being built")
		equal(t, "another index", found(second, sound, sk.Range[int]{Equal: new(7)}), "a ")
	})
}

func TestALimitOnAllEntriesIsBlamedOnTheNewIndex(t *testing.T) {
	first, second := newLab(), newLab()
	sk.Index(first.Type, "old", byTag)
	added, old := sk.Index(second.Type, "added", byTag), sk.Index(second.Type, "old", byTag)
	first.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		var many state
		for n := range 200 {
			many.Tags = append(many.Tags, strconv.Itoa(n))
		}
		first.set("a", many)
		first.deploy(second)
		_, err := added.Count(t.Context(), k.Cluster(), sk.Range[string]{})
		refused(t, err, 503, "is being built")
		equal(t, "the old index", len(shardkeeltest.Entries(k, old)), 200)
	})
}

func TestAChangedTypeOfValueIsBuiltAnew(t *testing.T) {
	first, second := newLab(), newLab()
	sk.Index(first.Type, "n", func(string, *state) []sk.Entry[int, time.Time] {
		return []sk.Entry[int, time.Time]{{Value: time.Unix(5, 0).UTC()}}
	})
	x := sk.Index(second.Type, "n", func(string, *state) []sk.Entry[int, netip.Addr] {
		return []sk.Entry[int, netip.Addr]{{Value: netip.IPv6Loopback()}}
	})
	first.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		first.set("a", state{N: 1})
		first.deploy(second)
		k.Advance(time.Hour)
		_, err := x.Find(t.Context(), k.Cluster(), sk.Range[int]{})
		ok(t, err)
	})
}

func TestAnIndexThatFailsDoesNotHoldUpAnother(t *testing.T) {
	without, with := newLab(), newLab()
	sk.Index(with.Type, "tags", byTag)
	x := sk.Index(with.Type, "n", byN(1))
	without.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		without.set("a", state{Tags: []string{strings.Repeat("x", 2000)}})
		without.deploy(with)
		k.Advance(time.Hour)
		_, err := x.Count(t.Context(), k.Cluster(), sk.Range[int]{})
		ok(t, err)
	})
}

func TestAStopHookInAHandOffIsKeptDespiteAFailingIndex(t *testing.T) {
	for name, idle := range map[string]time.Duration{"when idle": time.Minute, "in a hand-off": 0} {
		t.Run(name, func(t *testing.T) {
			without, with := newLab(), newLab(sk.MaxIdle(time.Second))
			sk.Index(with.Type, "tags", byTag)
			without.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
				without.set("a", state{Tags: []string{strings.Repeat("x", 2000)}})
				without.deploy(with, func(app *sk.App) {
					with.OnStop(app, func(_ *sk.Turn, s *state) error {
						time.Sleep(time.Millisecond)
						s.N++
						return nil
					})
				})
				k.Settle()
				with.read(func(*sk.Turn) {})
				k.Advance(idle)
				k.Restart()
				equal(t, "what the stop hook has stored", shardkeeltest.States(k, with.Type)["a"].N, 1)
			})
		})
	}
}

func TestTheKeptEntriesOfAFailingIndexDoNotFailASoundOne(t *testing.T) {
	spread := func(n int) (all []sk.Entry[int, sk.None]) {
		for i := range n {
			all = append(all, sk.Entry[int, sk.None]{Key: i})
		}
		return all
	}
	first := newLab()
	second := newLab(sk.StateVersion(2, func(int, []byte) (state, error) { return state{N: -100}, nil }))
	declare := func(l *lab) *sk.IndexType[string, int, sk.None] {
		sk.Index(l.Type, "faulty", func(_ string, s *state) []sk.Entry[int, sk.None] {
			if s.N < 0 {
				panic("a fault of the user's")
			}
			return spread(s.N)
		})
		return sk.Index(l.Type, "sound", func(_ string, s *state) []sk.Entry[int, sk.None] { return spread(max(-s.N, 1)) })
	}
	declare(first)
	sound := declare(second)
	first.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		first.set("a", state{N: 200})
		first.deploy(second)
		k.Advance(time.Hour)
		_, err := sound.Count(t.Context(), k.Cluster(), sk.Range[int]{})
		ok(t, err)
	})
}

func TestAFailingBuildLetsOtherEntitiesGoIdle(t *testing.T) {
	for name, tag := range map[string]string{"with a sound build": "x", "with a failing one": strings.Repeat("x", 2000)} {
		t.Run(name, func(t *testing.T) {
			without, with := newLab(), newLab()
			sk.Index(with.Type, "tags", byTag)
			without.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
				without.set("bad", state{Tags: []string{tag}})
				without.deploy(with, func(app *sk.App) {
					with.OnStop(app, func(_ *sk.Turn, s *state) error { s.N = -1; return nil })
				})
				with.fill(40)
				k.Advance(3 * time.Hour)
				resident := 0
				for id, s := range shardkeeltest.States(k, with.Type) {
					if id != "bad" && s.N != -1 {
						resident++
					}
				}
				equal(t, "entities that have not stopped, three hours after their last call", resident, 0)
			})
		})
	}
}

func TestAFailingBuildDoesNotStopAnEntityRightAfterALongTurn(t *testing.T) {
	for name, tag := range map[string]string{"with a sound build": "x", "with a failing one": strings.Repeat("x", 2000)} {
		t.Run(name, func(t *testing.T) {
			without, with := newLab(), newLab()
			sk.Index(with.Type, "tags", byTag)
			long := sk.DefineCommand(with.Type, "long", sk.Bare(func(*sk.Turn, *state) error {
				time.Sleep(3 * time.Minute)
				return nil
			}), sk.Timeout(10*time.Minute))
			without.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
				for n := range 20 {
					without.set("bad"+strconv.Itoa(n), state{Tags: []string{tag}})
				}
				without.set("a", state{N: 1})
				var stops atomic.Int64
				without.deploy(with, func(app *sk.App) {
					with.OnStop(app, func(*sk.Turn, *state) error { stops.Add(1); return nil })
				})
				_, err := long.Call(t.Context(), k.Cluster(), "a", sk.None{})
				ok(t, err)
				k.Advance(100 * time.Second)
				equal(t, "stop hooks within MaxIdle of the turn's end", stops.Load(), 0)
			})
		})
	}
}
