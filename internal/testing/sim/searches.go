package sim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// searches queries the indexes right after writes, and pages through them while the writes go on.
// Its home shard has more accounts than one step of a build takes, and most of them stand still.
func (s *scene) searches() {
	var all []*account
	for range 20 {
		a := s.newAccount(s.near(accounts))
		all = append(all, a)
		first := s.posting(a, keeps)
		s.tasks.Go(func() { s.post(first, viaKey) })
	}
	s.tasks.Wait()
	const rounds = 25
	pager := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	s.tasks.Go(func() {
		for range rounds {
			s.search(pager, 1+pager.IntN(12))
			s.sleep(between(pager, 0, time.Second))
		}
	})
	for range rounds {
		s.post(s.posting(oneOf(s.random, all[:6]...), oneOf(s.random, keeps, keeps, keeps, deletes)), viaKey)
		s.search(s.random, oneOf(s.random, 0, call.MaxIndexPage, call.MaxIndexPage))
		s.dawdle(time.Second)
	}
}

// query is a range of an index.
type query struct {
	name string
	// from is included, and to is not.
	from, to int64
	reverse  bool
}

func (q *query) has(e indexEntry) bool { return q.from <= e.Key && e.Key < q.to }

// search reads a range of one of the indexes that a gateway knows of, in pages of a size. With a size of zero it counts.
func (s *scene) search(random *rand.Rand, size int) {
	q := query{from: random.Int64N(indexKeys) - 2, reverse: random.IntN(2) == 0}
	q.to = q.from + 1 + random.Int64N(indexKeys)
	pick, known := random.Int(), s.clients[random.IntN(gateways)].Watcher().View().Catalog[accounts]
	if known == nil || len(known.Indexes()) == 0 {
		return
	}
	declared := known.Indexes()[pick%len(known.Indexes())]
	q.name = declared.Name
	asked := call.IndexQuery{Index: q.name, Declared: declared, Range: key.Range{From: key.Int(q.from), To: key.Int(q.to), Reverse: q.reverse}, Limit: size, Count: size == 0}
	var found []item
	for began := s.now(); ; s.sleep(s.roll(0, 100*time.Millisecond)) {
		pageBegan := s.now()
		page, answered := s.find(asked)
		if !answered {
			return
		}
		s.locked(func() {
			found = s.checkPage(&q, found, page.Items, pageBegan)
			switch {
			case asked.Count:
				s.checkCount(&q, int(page.Count), began)
			case len(page.Items) > size || page.Cursor != "" && len(page.Items) < size:
				s.blame(TrueIndexes, "a page of %d from %+v has %d entries", size, q, len(page.Items))
			case page.Cursor == "":
				s.checkPages(&q, found, began)
			}
		})
		if asked.Cursor = page.Cursor; page.Cursor == "" {
			return
		}
	}
}

// find sends a query once, through either gateway, and holds it to its deadline.
func (s *scene) find(q call.IndexQuery) (_ call.IndexPage, answered bool) {
	q.Type, q.Deadline = accounts, time.Now().Add(callTimeout)
	page, err := s.clients[s.roll(0, gateways-1)].Find(s.life, new(q))
	s.locked(func() {
		s.result.Counts["index query: "+call.Reply{Err: err}.Code()]++
		if late := time.Since(q.Deadline); late > 10*time.Millisecond {
			s.fail(Bounded, "a query of the index %s has ended %v after its deadline", q.Index, late)
		}
	})
	return page, err == nil && s.life.Err() == nil
}

// The rest of this file runs under the world's lock.

// checkPage requires that a page goes on in order, and that each entry was stored at some moment since it was asked for.
func (s *scene) checkPage(q *query, found []item, page []call.IndexItem, since int) []item {
	for _, encoded := range page {
		next := item{encoded.ID, indexEntry{Key: decodeKey(encoded.Key), Value: decode[summary](encoded.Value)}}
		x := indexes[slices.IndexFunc(indexes, func(x *index) bool { return x.name == q.name && x.version == next.Value.Version })]
		if !q.has(next.indexEntry) || !slices.ContainsFunc(s.accounts[next.id].since(since), func(p period) bool { return slices.Contains(x.of(p.revision), next.indexEntry) }) {
			s.blame(TrueIndexes, "%+v gives %+v, which was not in that range while it ran", *q, next)
		}
		if len(found) > 0 {
			last := found[len(found)-1]
			if rank := cmp.Or(cmp.Compare(last.Key, next.Key), cmp.Compare(last.id, next.id)); rank != 0 && rank > 0 != q.reverse || last.Value.Version != x.version {
				s.blame(TrueIndexes, "%+v gives %+v after %+v", *q, next, last)
			}
		}
		found = append(found, next)
	}
	return found
}

// checkPages requires that all the pages together neither skip nor repeat an entry that has stood still.
// Where they are empty, any version of the index may have answered.
func (s *scene) checkPages(q *query, found []item, since int) {
	got := map[item]int{}
	for _, e := range found {
		if got[e]++; got[e] > 1 {
			s.blame(TrueIndexes, "the pages of %+v repeat %+v", *q, e)
		}
	}
	wrong := func(x *index) string {
		for _, a := range s.accounts {
			periods := a.since(since)
			for _, e := range x.of(periods[0].revision) {
				still := !slices.ContainsFunc(periods, func(p period) bool { return !slices.Contains(x.of(p.revision), e) })
				if still && q.has(e) && got[item{a.id, e}] == 0 {
					return fmt.Sprintf("skipped %+v of %v in %v", e, a, x)
				}
			}
			// An account's only entry under a key comes even if its value changes.
			for k := q.from; k < q.to; k++ {
				least, most := x.countRange(periods, &query{from: k, to: k + 1})
				if least == 1 && most == 1 && !slices.ContainsFunc(found, func(e item) bool { return e.id == a.id && e.Key == k }) {
					return fmt.Sprintf("skipped the key %d of %v in %v", k, a, x)
				}
			}
		}
		return ""
	}
	var fault string
	for _, x := range indexes {
		if x.name == q.name && (len(found) == 0 || x.version == found[0].Value.Version) {
			if fault = wrong(x); fault == "" {
				s.result.Counts["index range: read to its end"]++
				return
			}
		}
	}
	s.blame(TrueIndexes, "the pages of %+v have %s", *q, fault)
}

// checkCount requires that some version of the index may have had so many entries.
func (s *scene) checkCount(q *query, count, since int) {
	for _, x := range indexes {
		var least, most int
		for _, a := range s.accounts {
			fewest, largest := x.countRange(a.since(since), q)
			least, most = least+fewest, most+largest
		}
		if x.name == q.name && least <= count && count <= most {
			s.result.Counts["index range: counted"]++
			return
		}
	}
	s.blame(TrueIndexes, "%+v counts %d entries, and no version has had so many while it ran", *q, count)
}

// countRange returns the fewest and the most entries that an account has had in a range.
func (x *index) countRange(periods []period, q *query) (least, most int) {
	least = math.MaxInt
	for _, p := range periods {
		n := len(slices.DeleteFunc(x.of(p.revision), func(e indexEntry) bool { return !q.has(e) }))
		least, most = min(least, n), max(most, n)
	}
	return least, most
}
