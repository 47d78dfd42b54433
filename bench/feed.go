package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/shardkeel/shardkeel/internal/testing/pgtest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	mirroredTarget = 0.6
	arrivalTarget  = 250 * time.Millisecond
	snapshotTarget = 2 * time.Minute
	// unfedTarget leaves room for the noise between two equal sides.
	unfedTarget = 0.95
	// mirroredType is one of the table worker's counters that have nothing beside their state.
	mirroredType = "many"
)

var feedScenarios = map[string]func(*stage, context.Context) error{
	"mirror":   (*stage).mirrorWrites,
	"unfed":    (*stage).unfedWrites,
	"snapshot": (*stage).mirrorSnapshot,
}

// changeFeed measures the mirror into PostgreSQL. It fails if a target is missed.
func changeFeed(ctx context.Context, args []string) error {
	var o effectsOptions
	flags := flag.NewFlagSet("go run ./bench feed", flag.ExitOnError)
	list := flags.String("scenario", "mirror,unfed,snapshot", "which scenarios to run, comma-separated")
	flags.IntVar(&o.rounds, "rounds", 7, "how often each side of a ratio is measured")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "the length of one measurement of writes, in whole seconds")
	flags.IntVar(&o.size, "size", 1_000_000, "how many entities the snapshot has")
	flags.StringVar(&o.baseline, "baseline", "", "a build of bench/tableworker from another commit, for unfed to compare with")
	switch err := o.parse(flags, args); {
	case err != nil:
		return err
	case o.rounds < 1 || o.size < 1:
		return errors.New("-rounds and -size must be at least 1")
	}
	return playAll(ctx, feedScenarios, *list, o)
}

// mirror is a cluster of counters beside a PostgreSQL at its default settings.
type mirror struct {
	*stage
	cluster *cluster
	wrk     wrk
	db      *pgx.Conn
	url     string
}

// withMirror runs a scenario on a worker that does not mirror yet.
func (s *stage) withMirror(ctx context.Context, scenario func(*mirror) error) error {
	server, err := pgtest.New(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	m := &mirror{stage: s, url: server.URL("admin", "postgres")}
	if m.db, err = pgx.Connect(ctx, m.url); err != nil {
		return err
	}
	defer func() { _ = m.db.Close(ctx) }()
	if m.cluster, m.wrk, err = s.openCounters(ctx); err != nil {
		return err
	}
	return scenario(m)
}

// switchOn replaces the worker with one that mirrors.
func (m *mirror) switchOn(ctx context.Context) error {
	c := m.cluster
	c.workerSpec.Env = append(c.workerSpec.Env, "SHARDKEEL_POSTGRES_URL="+m.url, "SHARDKEEL_POSTGRES_TYPES="+mirroredType)
	return errors.Join(c.stopOldest(ctx), c.resize(ctx, 1))
}

func (m *mirror) caughtUp(ctx context.Context) error {
	var list struct{ Consumers []admin.Consumer }
	err := m.call(ctx, http.MethodGet, m.gateway.AdminURL+"/v1/cluster/consumers", "", &list)
	if err == nil && (len(list.Consumers) != 1 || list.Consumers[0].Status != admin.ConsumerLive || list.Consumers[0].Behind > 0) {
		err = fmt.Errorf("the consumers are %+v", list.Consumers)
	}
	return err
}

// wantSum holds the table to the counters with a number as their id.
func (m *mirror) wantSum(ctx context.Context, want int64) error {
	var sum int64
	err := m.db.QueryRow(ctx, `SELECT sum((state->'value')::bigint) FROM shardkeel.many WHERE id ~ '^\d+$'`).Scan(&sum)
	if err == nil && sum != want {
		err = fmt.Errorf("the table adds up to %d, and the counters to %d", sum, want)
	}
	return err
}

func (s *stage) mirrorWrites(ctx context.Context) error {
	return s.withMirror(ctx, func(m *mirror) error {
		fed, plain := &target{name: "mirrored", typ: mirroredType, url: s.gateway.URL}, &target{name: "plain", typ: "plain", url: s.gateway.URL}
		if err := errors.Join(m.switchOn(ctx), fed.seed(ctx, manyIDs), plain.seed(ctx, manyIDs)); err != nil {
			return err
		}
		var rates []float64
		var drain time.Duration
		err := s.noteRatio(ctx, "writes to a mirrored type, to plain writes", mirroredTarget, [2]contender{
			{fed.name, func(ctx context.Context) (sample, error) {
				result, err := fed.measure(ctx, m.wrk, scenarios[0], s.options.duration)
				ended := time.Now()
				// A backlog would flatter this side, and burden the other.
				err = cmp.Or(err, await(ctx, m.caughtUp))
				rates, drain = append(rates, result.rate()), max(drain, time.Since(ended))
				return result, err
			}},
			{plain.name, func(ctx context.Context) (sample, error) {
				return plain.measure(ctx, m.wrk, scenarios[0], s.options.duration)
			}},
		}, fed, plain)
		if err != nil {
			return err
		}
		s.tell("from the end of that load until nothing is listed as behind", "at most "+millis(drain))
		if err := m.timeArrivals(ctx, fed, median(rates)/2); err != nil {
			return err
		}
		sum, err := fed.sum(ctx, http.MethodGet, "", "")
		return cmp.Or(err, await(ctx, m.caughtUp), m.wantSum(ctx, sum))
	})
}

// timeArrivals makes a hundred new entities a second beside a steady load, and looks for them in the table. A time runs from before the write.
func (m *mirror) timeArrivals(ctx context.Context, fed *target, perSecond float64) error {
	const probes, probeEvery, lookEvery = 2000, 10 * time.Millisecond, 5 * time.Millisecond
	var mu sync.Mutex
	var times []time.Duration
	sent := map[string]time.Time{}
	jobs, ctx := errgroup.WithContext(ctx)
	jobs.Go(func() error {
		_, err := fed.addAtRate(ctx, scenarios[0], perSecond, probes*probeEvery)
		return err
	})
	jobs.Go(func() error {
		tick := time.Tick(probeEvery)
		for n := 0; n < probes && ctx.Err() == nil; n++ {
			id := "probe" + strconv.Itoa(n)
			<-tick
			mu.Lock()
			sent[id] = time.Now()
			mu.Unlock()
			jobs.Go(func() error {
				return m.call(ctx, http.MethodPost, m.entityURL(mirroredType, id)+"/add", `{"by":1}`, &struct{}{})
			})
		}
		return nil
	})
	jobs.Go(func() error {
		for giveUp := time.Now().Add(probes*probeEvery + patience); len(times) < probes && pause(ctx, lookEvery); {
			mu.Lock()
			awaited := slices.Collect(maps.Keys(sent))
			mu.Unlock()
			rows, _ := m.db.Query(ctx, `SELECT id FROM shardkeel.many WHERE id = ANY ($1)`, awaited) // its error is that of the rows
			arrived, err := pgx.CollectRows(rows, pgx.RowTo[string])
			if err != nil || time.Now().After(giveUp) {
				return cmp.Or(err, fmt.Errorf("only %d of %d changes have arrived", len(times), probes))
			}
			mu.Lock()
			for _, id := range arrived {
				times = append(times, time.Since(sent[id]))
				delete(sent, id)
			}
			mu.Unlock()
		}
		return ctx.Err()
	})
	if err := jobs.Wait(); err != nil {
		return err
	}
	p99, summary := percentiles(times)
	m.note(fmt.Sprintf("from a write to its row, at %.0f writes a second", perSecond), summary, "p99 under "+millis(arrivalTarget), p99 < arrivalTarget)
	return nil
}

// unfedWrites compares a type with no consumer, on a worker that mirrors another, with the same in a cluster that has no consumer at all.
func (s *stage) unfedWrites(ctx context.Context) error {
	return s.withMirror(ctx, func(m *mirror) error {
		other, err := newClusterOf(ctx, s.rig, tablePackage, "SHARDKEEL_CLUSTER_NAME=alone")
		if err != nil {
			return err
		}
		other.workerSpec.Path = cmp.Or(s.options.baseline, other.workerSpec.Path)
		if err := errors.Join(other.resize(ctx, 1), m.switchOn(ctx), await(ctx, m.caughtUp)); err != nil {
			return err
		}
		var sides [2]contender
		targets := []*target{{name: "beside a consumer", typ: "plain", url: s.gateway.URL}, {name: "alone", typ: "plain", url: other.gateway.URL}}
		for i, t := range targets {
			if err := t.seed(ctx, manyIDs); err != nil {
				return err
			}
			sides[i] = contender{t.name, func(ctx context.Context) (sample, error) {
				return t.measure(ctx, m.wrk, scenarios[0], s.options.duration)
			}}
		}
		return s.noteRatio(ctx, "writes to a type with no consumer, to those in a cluster with none", unfedTarget, sides, targets...)
	})
}

func (s *stage) mirrorSnapshot(ctx context.Context) error {
	return s.withMirror(ctx, func(m *mirror) error {
		progress("storing %d entities", s.options.size)
		if err := each(ctx, s.options.size, func(ctx context.Context, id int) error {
			return s.call(ctx, http.MethodPost, s.entityURL(mirroredType, strconv.Itoa(id))+"/add", `{"by":1}`, &struct{}{})
		}); err != nil {
			return err
		}
		// The worker that has them all in memory takes long to stop.
		if err := errors.Join(m.cluster.stopOldest(ctx), m.cluster.resize(ctx, 1)); err != nil {
			return err
		}
		idle, err := m.cluster.workers[0].ResidentBytes()
		began := time.Now()
		if err = cmp.Or(err, m.switchOn(ctx)); err != nil {
			return err
		}
		var most int64
		waiting, cancel := context.WithTimeout(ctx, 5*snapshotTarget)
		defer cancel()
		if err := proc.Until(waiting, func() error {
			pause(ctx, 200*time.Millisecond)
			resident, err := m.cluster.workers[0].ResidentBytes()
			most = max(most, resident)
			return cmp.Or(err, m.caughtUp(ctx))
		}); err != nil {
			return err
		}
		took := time.Since(began)
		s.note(fmt.Sprintf("a snapshot of %d entities", s.options.size), took.Round(100*time.Millisecond).String(), snapshotTarget.String(), took < snapshotTarget)
		s.tell("the worker's resident memory meanwhile", fmt.Sprintf("at most %d MiB, and %d MiB when idle", most>>20, idle>>20))
		return m.wantSum(ctx, int64(s.options.size))
	})
}
