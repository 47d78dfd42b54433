package tables

import (
	"net/netip"
	"strconv"
	"strings"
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
		with.t, with.k = t, k
		k.Deploy(func(app *sk.App) {
			with.register(app)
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
