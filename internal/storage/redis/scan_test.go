package redis

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestAScanOverLargeStatesTakesSmallSteps(t *testing.T) {
	t.Parallel()
	const entities, mostInAStep = 100, 20
	server := redistest.Real(t)
	e := newExported(open(t, server, server.URL))
	for id := range entities {
		server.MustDo("HSET", string(e.shard), fmt.Sprint("e:", id), strings.Repeat("x", 256<<10))
	}
	for name, scan := range map[string]func() int{
		"a build": func() int { return len(e.Walked(e.shard, func(int) {})) },
		"a listing": func() int {
			ids, _, err := e.IDs(t.Context(), e.View().Spaces["p"], "", storage.IDCursor{}, 2*entities)
			e.OK(err)
			return len(ids)
		},
		"an export": func() int {
			fields, err := e.export(1<<20, func(*Moment) {}, nil)
			e.OK(err)
			return len(fields)
		},
	} {
		server.MustDo("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 10_000)
		server.MustDo("SLOWLOG", "RESET")
		e.Equal("the entities of "+name, scan(), entities)
		// The log has a script's own commands, and then the script.
		steps, scanned := 0, false
		for _, entry := range server.MustDo("SLOWLOG", "GET", -1).([]any) {
			command := strings.ToLower(entry.([]any)[3].([]any)[0].(string))
			if command == "hscan" && !scanned {
				steps++
			}
			scanned = command == "hscan"
		}
		if steps < entities/mostInAStep {
			t.Errorf("%s took %d steps", name, steps)
		}
	}
}

func TestAListingThatOutlivesItsServerMissesNoID(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, redistest.AppendOnly())
	f := open(t, server, server.URL)
	c := f.Own(0, 1)
	want, space := f.Fill(&c, 1000), &record.Space{Prefix: "p", Shards: make([]record.Assignment, 1)}
	got, at, err := f.IDs(t.Context(), space, "", storage.IDCursor{}, len(want)/2)
	f.OK(err)
	server.Restart()
	f.Eventually("the server", func() bool { return f.Send(c).Err == nil })
	rest, _, err := f.IDs(t.Context(), space, "", *at, 2*len(want))
	f.OK(err)
	f.Equal("the ids", slices.Compact(slices.Sorted(slices.Values(append(got, rest...)))), want)
}

// Each run of a server hashes in its own way, so a bare cursor would skip about a quarter of the ids.
func TestAWalkThatOutlivesItsServerMissesNoID(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string][]string{"with INFO": {"+@all"}, "without INFO": {"+@all", "-info"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t, redistest.AppendOnly(), redistest.Args(append([]string{"--user", "walker", "on", ">p", "~*"}, rules...)...))
			f := open(t, server, "redis://walker:p@"+server.Addr)
			c := f.Own(0, 1)
			ids, whole := f.Fill(&c, 1000), 0
			f.Equal("an undisturbed walk", f.Walked(c.Shard, func(steps int) { whole = steps }), ids)
			if whole < 8 {
				t.Fatalf("a walk takes only %d steps", whole)
			}
			// Without INFO a walk is two scans, so the restart comes in the first and then in the second.
			for _, at := range []int{whole / 4, whole * 3 / 4} {
				f.Equal("a walk across a restart", f.Walked(c.Shard, func(steps int) {
					if steps == at {
						server.Restart()
						f.Eventually("the server", func() bool { return f.Send(c).Err == nil })
					}
				}), ids)
			}
		})
	}
}
