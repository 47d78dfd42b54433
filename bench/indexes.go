package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	entryTarget      = 0.7
	buildTarget      = 2 * time.Minute
	whileBuildTarget = 0.5
	pageTarget       = 10 * time.Millisecond
	pageSize         = 50
	// valueRange is what the values of the indexed counters are drawn from.
	valueRange = 1 << 40
)

// changeEntries compares writes that each replace an index entry with plain ones.
func (s *stage) changeEntries(ctx context.Context) error {
	_, w, err := s.openCounters(ctx)
	if err != nil {
		return err
	}
	var sides [2]contender
	var targets []*target
	for i, typ := range []string{"ranked", "plain"} {
		t := &target{name: typ, typ: typ, url: s.gateway.URL}
		if err := t.seed(ctx, manyIDs); err != nil {
			return err
		}
		targets = append(targets, t)
		sides[i] = contender{typ, func(ctx context.Context) (sample, error) { return t.measure(ctx, w, scenarios[0], s.options.duration) }}
	}
	if err := s.noteRatio(ctx, "writes that change an entry, to plain writes", entryTarget, sides, targets...); err != nil {
		return err
	}
	return s.wantEntries(ctx, "ranked", manyIDs)
}

func (s *stage) indexURL(typ string) string { return s.gateway.URL + "/v1/indexes/" + typ + "/value" }

// wantEntries fails while the index is being built, too.
func (s *stage) wantEntries(ctx context.Context, typ string, want int) error {
	var answer struct{ Count int }
	err := s.call(ctx, http.MethodGet, s.indexURL(typ)+"/_count", "", &answer)
	if err == nil && answer.Count != want {
		err = fmt.Errorf("the index of %s has %d entries, and should have %d", typ, answer.Count, want)
	}
	return err
}

// buildIndex adds an index to two types that have data, one of them under a full load of writes, and then reads pages of both.
func (s *stage) buildIndex(ctx context.Context) error {
	c, w, err := s.openCounters(ctx)
	if err != nil {
		return err
	}
	sizes := map[string]int{"few": s.options.size / 10, "many": s.options.size}
	for typ, n := range sizes {
		progress("storing %d entities", n)
		if err := each(ctx, n, func(ctx context.Context, id int) error {
			return s.call(ctx, http.MethodPost, s.entityURL(typ, strconv.Itoa(id))+"/add", fmt.Sprintf(`{"by":%d}`, rand.N(valueRange)), &struct{}{})
		}); err != nil {
			return err
		}
	}
	// This worker is slowed by all that it has in memory, which would flatter the next.
	if err := errors.Join(c.stopOldest(ctx), c.resize(ctx, 1)); err != nil {
		return err
	}
	many := &target{name: "many", typ: "many", url: s.gateway.URL}
	writes, err := alternate(ctx, "writes before the build", s.options.rounds, contender{many.name, func(ctx context.Context) (sample, error) {
		return many.measure(ctx, w, scenarios[0], s.options.duration)
	}})
	if err != nil {
		return err
	}
	before, err := s.dataBytes(ctx)
	if err = errors.Join(err, c.stopOldest(ctx)); err != nil {
		return err
	}
	c.workerSpec.Env = append(c.workerSpec.Env, "BENCH_INDEX=yes")
	began := time.Now()
	if err := c.resize(ctx, 1); err != nil {
		return err
	}

	var during, after []sample
	for whole := false; !whole || len(after) < s.options.rounds; {
		result, err := many.measure(ctx, w, scenarios[0], s.options.duration)
		if err != nil {
			return err
		} else if whole {
			after = append(after, result)
			continue
		}
		during = append(during, result)
		unready := errors.Join(s.wantEntries(ctx, "many", sizes["many"]), s.wantEntries(ctx, "few", sizes["few"]))
		if took := time.Since(began); unready == nil {
			whole = true
			s.note(fmt.Sprintf("building %d and %d entries, under a full load", sizes["many"], sizes["few"]), took.Round(time.Second).String(), buildTarget.String(), took < buildTarget)
		} else if took > 5*buildTarget {
			return unready
		}
	}
	ratio := medianOf(during, sample.rate) / medianOf(writes[0], sample.rate)
	s.note("writes meanwhile, to writes with no index", fmt.Sprintf("%.2f: %s and %s a second, and %s afterwards", ratio, rateOf(during), rateOf(writes[0]), rateOf(after)),
		fmt.Sprint(whileBuildTarget), ratio >= whileBuildTarget)
	built, err := s.dataBytes(ctx)
	if err != nil {
		return err
	}
	s.tell("Redis memory for an entry", fmt.Sprint((built-before)/int64(sizes["many"]+sizes["few"]), " bytes"))
	return s.readPages(ctx, sizes)
}

// readPages asks for pages at random places, one at a time.
func (s *stage) readPages(ctx context.Context, sizes map[string]int) error {
	times := map[string][]time.Duration{}
	for range 1000 {
		for typ := range sizes {
			var page struct{ Items []struct{ Key int64 } }
			from, asked := rand.Int64N(valueRange/2), time.Now()
			if err := s.call(ctx, http.MethodGet, fmt.Sprintf("%s?_from=%d&_limit=%d", s.indexURL(typ), from, pageSize), "", &page); err != nil {
				return err
			}
			times[typ] = append(times[typ], time.Since(asked))
			if len(page.Items) != pageSize || page.Items[0].Key < from || !slices.IsSortedFunc(page.Items, func(a, b struct{ Key int64 }) int { return cmp.Compare(a.Key, b.Key) }) {
				return fmt.Errorf("the page from %d is wrong: %v", from, page.Items)
			}
		}
	}
	_, ofMany := percentiles(times["many"])
	_, ofFew := percentiles(times["few"])
	many, few := times["many"][len(times["many"])/2], times["few"][len(times["few"])/2]
	s.note(fmt.Sprintf("a page of %d from %d entries", pageSize, sizes["many"]), ofMany, "p50 under "+millis(pageTarget), many < pageTarget)
	s.note(fmt.Sprintf("its p50 to that of %d entries", sizes["few"]), fmt.Sprintf("%.2f; those have %s", float64(many)/float64(few), ofFew), "under 2", many < 2*few)
	return nil
}
