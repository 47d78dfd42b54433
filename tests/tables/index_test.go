package tables

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func byN(factor int) func(string, *state) []sk.Entry[int, sk.None] {
	return func(_ string, s *state) []sk.Entry[int, sk.None] {
		return []sk.Entry[int, sk.None]{{Key: factor * s.N}}
	}
}

func byTag(_ string, s *state) (all []sk.Entry[string, sk.None]) {
	for _, tag := range s.Tags {
		all = append(all, sk.Entry[string, sk.None]{Key: tag})
	}
	return all
}

func (l *lab) fill(n int) {
	for i := range n {
		l.set(strconv.Itoa(i), state{N: i})
	}
}

func found[K, V any](l *lab, x *sk.IndexType[string, K, V], r sk.Range[K]) (ids string) {
	l.t.Helper()
	page, err := x.Find(l.t.Context(), l.k.Cluster(), r)
	ok(l.t, err)
	for _, item := range page.Items {
		ids += item.ID + " "
	}
	return ids
}

func TestAnIndexIsBuiltAndRebuiltAfterAnOwnerThatLackedIt(t *testing.T) {
	without, with := newLab(), newLab()
	x := sk.Index(with.Type, "n", byN(1))
	without.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		without.fill(200)
		_, err := x.Find(t.Context(), k.Cluster(), sk.Range[int]{})
		refused(t, err, 404, `no index "n"`)
		without.deploy(with)
		k.Settle()
		equal(t, "built", found(with, x, sk.Range[int]{Reverse: true, Limit: 3}), "199 198 197 ")

		with.deploy(without)
		without.set("199", state{N: -1})
		ok(t, without.Delete(t.Context(), k.Cluster(), "198"))
		without.deploy(with)
		k.Settle()
		equal(t, "built again", found(with, x, sk.Range[int]{Reverse: true, Limit: 2}), "197 196 ")
		n, err := x.Count(t.Context(), k.Cluster(), sk.Range[int]{})
		ok(t, err)
		equal(t, "entries", n, 199)
	})
}

func TestTheOldVersionServesUntilTheNewIsWhole(t *testing.T) {
	first, both, second := newLab(), newLab(), newLab()
	proceed := make(chan chan struct{}, 1)
	sk.Index(first.Type, "n", byN(1))
	sk.Index(both.Type, "n", byN(1))
	x := sk.Index(both.Type, "n", func(id string, s *state) []sk.Entry[int, sk.None] {
		if id == "7" {
			<-<-proceed
		}
		return byN(-1)(id, s)
	}, sk.IndexVersion(2))
	tags := sk.Index(both.Type, "tags", byTag)
	sk.Index(second.Type, "n", byN(-1), sk.IndexVersion(2))
	first.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		first.fill(10)
		gate := make(chan struct{})
		proceed <- gate
		first.deploy(both)
		k.Settle()
		page, err := x.Find(t.Context(), k.Cluster(), sk.Range[int]{Limit: 2})
		ok(t, err)
		equal(t, "by the old version", page.Items[0].ID, "0")
		_, err = tags.Count(t.Context(), k.Cluster(), sk.Range[string]{})
		equal(t, "an index with no old version is being built", errors.Is(err, sk.ErrIndexBuilding), true)

		close(gate)
		k.Settle()
		equal(t, "by the new version", found(both, x, sk.Range[int]{Limit: 2}), "9 8 ")
		equal(t, "the old version's cursor", found(both, x, sk.Range[int]{Limit: 2, Cursor: page.Cursor}), "2 3 ")
		both.deploy(second)
		equal(t, "with no build between", found(second, x, sk.Range[int]{Limit: 2}), "9 8 ")
		_, err = x.Find(t.Context(), k.Cluster(), sk.Range[int]{Cursor: page.Cursor})
		refused(t, err, 400, "the index has changed since")
	})
}

func TestAnEntityThatGivesNoEntriesKeepsTheIndexFromBeingWhole(t *testing.T) {
	without, with := newLab(), newLab()
	tags := sk.Index(with.Type, "tags", byTag)
	without.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		without.set("good", state{Tags: []string{"x"}})
		without.set("bad", state{Tags: []string{strings.Repeat("x", 2000)}})
		without.deploy(with)
		k.Advance(time.Hour)
		_, err := tags.Find(t.Context(), k.Cluster(), sk.Range[string]{})
		refused(t, err, 503, "is being built")
		with.set("bad", state{Tags: []string{"x", "x"}})
		k.Advance(2 * time.Minute)
		equal(t, "once it is mended", found(with, tags, sk.Range[string]{Equal: new("x")}), "bad good ")
	})
}

func TestAMigratedStateGetsItsEntries(t *testing.T) {
	first := newLab()
	second := newLab(sk.StateVersion(2, func(int, []byte) (state, error) { return state{N: 1000}, nil }))
	sk.Index(first.Type, "n", byN(1))
	x := sk.Index(second.Type, "n", byN(1))
	first.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		first.fill(3)
		first.deploy(second)
		k.Settle()
		equal(t, "entries", found(second, x, sk.Range[int]{Equal: new(1000)}), "0 1 2 ")
	})
}

func TestAnIndexsLimitsChangeNothing(t *testing.T) {
	l := newLab()
	tags := sk.Index(l.Type, "tags", byTag)
	sk.Index(l.Type, "long", func(_ string, s *state) []sk.Entry[bool, string] {
		if s.N < 0 {
			panic("a fault of the user's")
		}
		return []sk.Entry[bool, string]{{Value: strings.Repeat("x", s.N)}}
	})
	l.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		l.set("a", state{Tags: []string{"kept"}})
		set := func(to state) error { return l.try("a", func(_ *sk.Turn, s *state) error { *s = to; return nil }) }
		var many state
		for n := range 256 {
			many.Tags = append(many.Tags, strconv.Itoa(n))
		}
		refused(t, set(many), 413, "257 index entries, and the limit is 256")
		refused(t, set(state{N: 2047}), 413, `index "long" would have 2049 bytes`)
		refused(t, set(state{Tags: []string{strings.Repeat("x", 1023)}}), 413, "the key has 1025 bytes")
		refused(t, set(state{N: -1}), 500, "changed nothing")
		equal(t, "entries", found(l, tags, sk.Range[string]{}), "a ")
	})
}

func TestExpiryAndHooksKeepTheEntries(t *testing.T) {
	l := newLab(sk.TTL(time.Hour))
	x := sk.Index(l.Type, "n", byN(1))
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		l.read(func(*sk.Turn) {})
		equal(t, "a start hook creates nothing", found(l, x, sk.Range[int]{}), "")
		l.write(func(*sk.Turn) {})
		equal(t, "the first command", found(l, x, sk.Range[int]{Equal: new(1)}), "a ")
		k.Restart()
		equal(t, "a stop hook", found(l, x, sk.Range[int]{Equal: new(11)}), "a ")
		l.read(func(*sk.Turn) {})
		equal(t, "a start hook", found(l, x, sk.Range[int]{Equal: new(12)}), "a ")
		k.Advance(time.Hour + time.Second)
		equal(t, "expired", found(l, x, sk.Range[int]{}), "")
	}, func(app *sk.App) {
		l.OnStart(app, func(_ *sk.Turn, s *state) error { s.N++; return nil })
		l.OnStop(app, func(_ *sk.Turn, s *state) error { s.N += 10; return nil })
	})
}

func TestAForgedOrForeignCursorIsRefused(t *testing.T) {
	l := newLab()
	x, other := sk.Index(l.Type, "n", byN(1)), sk.Index(l.Type, "other", byN(1))
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		l.fill(5)
		page, err := x.Find(t.Context(), k.Cluster(), sk.Range[int]{Limit: 2})
		ok(t, err)
		cursor := page.Cursor
		k.Restart()
		equal(t, "the next page", found(l, x, sk.Range[int]{Cursor: cursor}), "2 3 4 ")
		for _, r := range []sk.Range[int]{
			{Cursor: "x"},
			{Cursor: "\x00!"},
			{Cursor: cursor[1:]},
			{Cursor: cursor[:len(cursor)-2]},
			{Cursor: cursor + "AAAA"},
			{Cursor: cursor, Reverse: true},
			{Cursor: cursor, To: new(4)},
		} {
			_, err := x.Find(t.Context(), k.Cluster(), r)
			refused(t, err, 400, "the cursor is not one")
		}
		_, err = other.Find(t.Context(), k.Cluster(), sk.Range[int]{Cursor: cursor})
		refused(t, err, 400, "the cursor is not one")
	})
}

func TestAHandlerFindsItsEntitysEarlierWrites(t *testing.T) {
	l := newLab()
	x := sk.Index(l.Type, "n", byN(1))
	l.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		l.set("a", state{N: 4})
		l.read(func(turn *sk.Turn) {
			n, err := x.Count(turn.Context(), turn.Cluster(), sk.Range[int]{Equal: new(4)})
			equal(t, "found", err == nil && n == 1, true)
		})
	})
}

func TestAPageThatEndsAmongOneEntitysEqualKeys(t *testing.T) {
	l := newLab()
	x := sk.Index(l.Type, "equal", func(_ string, s *state) (all []sk.Entry[int, string]) {
		for _, tag := range s.Tags {
			all = append(all, sk.Entry[int, string]{Value: tag})
		}
		return all
	})
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		r := sk.Range[int]{Limit: 1}
		next := func(want string) {
			t.Helper()
			page, err := x.Find(t.Context(), k.Cluster(), r)
			ok(t, err)
			equal(t, "the entry", page.Items[0].Value, want)
			r.Cursor = page.Cursor
		}
		l.set("a", state{Tags: []string{"b", "c", "d"}})
		l.set("b", state{Tags: []string{"last"}})
		next("b")
		l.set("a", state{Tags: []string{"c", "d"}})
		next("c")
		l.set("a", state{Tags: []string{"a", "b", "c", "d"}})
		next("d")
		l.set("a", state{Tags: []string{"z"}})
		next("last")
	})
}
