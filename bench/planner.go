package main

import (
	"context"
	"fmt"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/shardkeel/shardkeel/internal/shard/placement"
)

const (
	plannedWorkers, plannedTypes, plannedShards = 200, 50, 2048

	plannerRounds = 10
	plannerTarget = 100 * time.Millisecond
)

// planner times balancing rounds over all types, in this process.
func (t *trial) planner(ctx context.Context) error {
	limits := placement.Limits{Balance: true, Rate: 0.1}
	for _, start := range []struct {
		name   string
		owners int
	}{
		{"even", plannedWorkers},
		{"workers doubled", plannedWorkers / 2},
		{"half of the owners dead", plannedWorkers * 2},
		{"nothing placed", 0},
	} {
		spaces := plannedSpaces(start.owners)
		times := make([]time.Duration, plannerRounds)
		for i := range times {
			began := time.Now()
			for _, s := range spaces {
				placement.Plan(s, limits)
			}
			times[i] = time.Since(began)
		}
		t.spread("a round, "+start.name, times, plannerTarget)
	}
	return ctx.Err()
}

// plannedSpaces deals the shards out to some owners. Those beyond plannedWorkers are dead.
func plannedSpaces(owners int) []placement.Space {
	uid := func(n int) string { return fmt.Sprintf("%013d", n) }
	hosts := make([]placement.Host, plannedWorkers)
	for n := range hosts {
		hosts[n] = placement.Host{UID: uid(n), Version: semver.New(1, 0, 0, "", "")}
	}
	spaces := make([]placement.Space, plannedTypes)
	for i := range spaces {
		spaces[i] = placement.Space{Name: fmt.Sprint("type", i), Hosts: hosts, Shards: make([]placement.Shard, plannedShards)}
		for n := 0; owners > 0 && n < plannedShards; n++ {
			spaces[i].Shards[n].Owner = uid(n % owners)
		}
	}
	return spaces
}
