package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/builtin"
)

const (
	tablePackage = "github.com/shardkeel/shardkeel/bench/tableworker"

	appendTarget    = 0.8
	neighbourTarget = 100 * time.Millisecond
	deletedRows     = 100_000
)

var tableScenarios = map[string]func(*stage, context.Context) error{
	"append": (*stage).appends,
	"delete": (*stage).deleteRows,
	"entry":  (*stage).changeEntries,
	"build":  (*stage).buildIndex,
}

// tables measures tables and indexes. It fails if a target is missed.
func tables(ctx context.Context, args []string) error {
	var o effectsOptions
	flags := flag.NewFlagSet("go run ./bench tables", flag.ExitOnError)
	list := flags.String("scenario", "append,delete,entry,build", "which scenarios to run, comma-separated")
	flags.IntVar(&o.rounds, "rounds", 5, "how often each side of a ratio is measured")
	flags.DurationVar(&o.duration, "duration", 2*time.Second, "the length of one measurement of writes, in whole seconds")
	flags.IntVar(&o.size, "size", 1_000_000, "how many rows the long table has, and how many entries the large index")
	switch err := o.parse(flags, args); {
	case err != nil:
		return err
	case o.rounds < 1 || o.size < manyIDs:
		return errors.New("-rounds must be at least 1, and -size at least 10000")
	}
	return playAll(ctx, tableScenarios, *list, o)
}

// openCounters starts a gateway and the worker with tables, and returns a way to load them.
func (s *stage) openCounters(ctx context.Context) (*cluster, wrk, error) {
	c, err := newCluster(ctx, s.rig)
	if err == nil {
		s.gateway = c.gateway
		c.workerSpec, err = s.build(ctx, "the worker", tablePackage)
	}
	if err == nil {
		err = c.resize(ctx, 1)
	}
	if err != nil {
		return nil, wrk{}, err
	}
	w, err := newWrk(s.dir, 1)
	return c, w, err
}

func (s *stage) entityURL(typ, id string) string {
	return s.gateway.URL + "/v1/entities/" + typ + "/" + id
}

// fillTable appends rows, and returns the table's length.
func (s *stage) fillTable(ctx context.Context, typ, id string, rows int) (length int64, err error) {
	const atOnce = 1000
	var answer builtin.Count
	for left := rows; err == nil; left -= atOnce {
		err = s.call(ctx, http.MethodPost, s.entityURL(typ, id)+"/fill", strconv.Itoa(min(left, atOnce)), &answer)
		if left <= atOnce {
			break
		}
	}
	return answer.Value, err
}

// noteRatio alternates two kinds of write, and checks their counters afterwards.
func (s *stage) noteRatio(ctx context.Context, what string, least float64, sides [2]contender, targets ...*target) error {
	samples, err := alternate(ctx, what, s.options.rounds+1, sides[:]...)
	if err != nil {
		return err
	}
	with, without := samples[0][1:], samples[1][1:] // the first round warms up
	ratios := ratiosOf(with, without, sample.rate)
	s.note(what, fmt.Sprintf("%s: %s and %s a second", ratioOf(ratios), rateOf(with), rateOf(without)), fmt.Sprint(least), median(ratios) >= least)
	for _, t := range targets {
		err = errors.Join(err, t.audit(ctx))
	}
	return err
}

// appends compares appends to a long table with those to one that is cleared before each round.
func (s *stage) appends(ctx context.Context) error {
	_, w, err := s.openCounters(ctx)
	if err != nil {
		return err
	}
	long, short := &target{name: "long", typ: "long", url: s.gateway.URL}, &target{name: "empty", typ: "short", url: s.gateway.URL}
	before, err := s.dataBytes(ctx)
	if err = errors.Join(err, long.seed(ctx, 1), short.seed(ctx, 1)); err != nil {
		return err
	}
	progress("storing %d rows", s.options.size)
	if _, err := s.fillTable(ctx, "long", "0", s.options.size); err != nil {
		return err
	}
	after, err := s.dataBytes(ctx)
	if err != nil {
		return err
	}
	s.tell("Redis memory for a row of 8 bytes", fmt.Sprint((after-before)/int64(s.options.size), " bytes"))

	hot := scenarios[1]
	err = s.noteRatio(ctx, fmt.Sprintf("appends to %d rows, to appends to none", s.options.size), appendTarget, [2]contender{
		{long.name, func(ctx context.Context) (sample, error) { return long.measure(ctx, w, hot, s.options.duration) }},
		{short.name, func(ctx context.Context) (sample, error) {
			result, err := short.measure(ctx, w, hot, s.options.duration)
			return result, errors.Join(err, await(ctx, s.emptyShort))
		}},
	}, long, short)
	if err != nil {
		return err
	}
	length, err := s.fillTable(ctx, "long", "0", 0)
	if appended := length - int64(s.options.size); err == nil && (appended < long.acknowledged || appended > long.acknowledged+long.abandoned) {
		err = fmt.Errorf("the table has grown by %d rows, but %d appends were acknowledged", appended, long.acknowledged)
	}
	return err
}

// emptyShort takes a step towards an empty table. An append that wrk has abandoned can land after the first clear.
func (s *stage) emptyShort(ctx context.Context) error {
	length, err := s.fillTable(ctx, "short", "0", 0)
	if err == nil && length > 0 {
		err = s.call(ctx, http.MethodPost, s.entityURL("short", "0")+"/clear", "{}", &struct{}{})
	}
	return errors.Join(err, s.swept(ctx, "short"))
}

// swept fails while a shard of a type has rows.
func (s *stage) swept(ctx context.Context, typ string) error {
	left, err := s.store.Keys(ctx, "shardkeel:{"+typ+":*}:order").Result()
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%v still has rows", left)
	}
	return err
}

// deleteRows deletes an entity with many rows, while another of its shard is read without a pause.
// It does so twice, and the second time kills the owner just after the delete.
func (s *stage) deleteRows(ctx context.Context) error {
	c, _, err := s.openCounters(ctx)
	if err == nil {
		err = s.timeSweep(ctx, "100,000 rows are removed", func(string) error { return nil })
	}
	if err != nil {
		return err
	}
	return s.timeSweep(ctx, "the next owner removes them", func(neighbour string) error {
		owner := c.workers[0]
		owner.Kill()
		c.forget(owner)
		if err := c.add(ctx); err != nil {
			return err
		}
		// Calls wait for a new owner whether it has rows to remove or not, which "recovery" measures.
		return await(ctx, func(ctx context.Context) error { return s.call(ctx, http.MethodGet, neighbour, "", &struct{}{}) })
	})
}

// timeSweep times a neighbour's calls, from the end of afterDelete until the rows are gone.
func (s *stage) timeSweep(ctx context.Context, while string, afterDelete func(neighbour string) error) error {
	large, neighbour := idIn(0, "large"), s.entityURL("long", idIn(0, "neighbour"))
	if err := s.call(ctx, http.MethodPost, neighbour+"/clear", "{}", &struct{}{}); err != nil {
		return err
	}
	var memory [3]int64
	var err error
	weigh := func(n int) {
		var failure error
		memory[n], failure = s.dataBytes(ctx)
		err = errors.Join(err, failure)
	}
	weigh(0)
	if _, err := s.fillTable(ctx, "long", large, deletedRows); err != nil {
		return err
	}
	weigh(1)

	req, _ := http.NewRequestWithContext(ctx, http.MethodDelete, s.entityURL("long", large), nil) // the URL is valid
	resp, failure := s.http.Do(req)
	if failure == nil {
		failure = errors.Join(resp.Body.Close(), afterDelete(neighbour))
	}
	if failure != nil {
		return failure
	}
	from, left, swept := time.Now(), s.store.ZCard(ctx, "shardkeel:{long:0}:order").Val(), make(chan error, 1)
	go func() { swept <- await(ctx, func(ctx context.Context) error { return s.swept(ctx, "long") }) }()
	var waits []time.Duration
	for len(waits) == 0 || len(swept) == 0 {
		asked := time.Now()
		if err := s.call(ctx, http.MethodGet, neighbour, "", &struct{}{}); err != nil {
			return err
		}
		waits = append(waits, time.Since(asked))
	}
	took := time.Since(from)
	weigh(2)
	if err = errors.Join(err, <-swept); err != nil {
		return err
	} else if left < deletedRows/2 {
		return fmt.Errorf("only %d rows were left when the timing began", left)
	}
	_, summary := percentiles(waits)
	s.note("a neighbour's calls while "+while, fmt.Sprintf("%s of %d, in %s for the last %d rows", summary, len(waits), millis(took), left),
		"all under "+millis(neighbourTarget), slices.Max(waits) < neighbourTarget)
	taken, kept := memory[1]-memory[0], memory[2]-memory[0]
	s.note("Redis memory that is left of them", fmt.Sprintf("%d of %d KiB", kept>>10, taken>>10), "under 2%", kept*50 < taken)
	return nil
}
