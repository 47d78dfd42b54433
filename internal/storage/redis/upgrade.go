package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// This file and convert.go are all that knows format 1. Every step is conditional on
// what it read, so any number of workers may take them, and any may die or wake late.

//go:embed upgrade_fence.lua
var upgradeFenceSource string

var upgradeFenceScript = redis.NewScript(upgradeFenceSource)

const (
	// upgradeToken is in a shard's fence from then until its first acquisition.
	upgradeToken = "upgraded"
	// upgradeShards is how many shards one step converts.
	upgradeShards  = 64
	upgradeTimeout = 5 * time.Second
)

// ErrOldImport says that release 1 left an import unfinished, so there is nothing whole to upgrade.
var ErrOldImport = fmt.Errorf("%w: an import by release 1 into this cluster has not finished; finish it with that release, or import the file under another SHARDKEEL_CLUSTER_NAME", storage.ErrNoUpgrade)

// Upgrade takes a cluster from format 1 to Format.
type Upgrade struct {
	s *Store
	// heard has the last heartbeat of each member of release 1, and when that was first seen.
	heard map[string]heartbeat
}

type heartbeat struct {
	score float64
	seen  time.Time
}

// Upgrade returns one that has taken no step.
func (s *Store) Upgrade() *Upgrade { return &Upgrade{s: s, heard: map[string]heartbeat{}} }

// Step does a bounded part of what is left, if anything is. It does nothing while
// members of release 1 have a lease, and then returns their names.
func (u *Upgrade) Step(ctx context.Context) (waitingFor []string, err error) {
	defer func() {
		if err != nil {
			clear(u.heard) // no heartbeat can be told from an outage
		}
	}()
	reading, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	fields, err := via(u.s).control.HGetAll(reading, u.s.keys.view()).Result()
	if err != nil {
		return nil, fmt.Errorf("read the cluster's view: %w", err)
	}
	old, progress := fields[record.FieldFormat] == "1", fields[record.FieldUpgrade]
	if !old && progress == "" {
		return nil, nil
	}
	// The other records of the view are the same in both formats.
	delete(fields, record.FieldFormat)
	delete(fields, record.FieldUpgrade)
	v, err := record.DecodeView(fields)
	switch {
	case err != nil:
		return nil, err
	case v.Import != "":
		return nil, ErrOldImport
	case old:
		// There is no way back to release 1, so first make sure that this release can run.
		if err := u.s.tryCommands(reading); errors.Is(err, ErrDenied) {
			return nil, fmt.Errorf("%w: %w", storage.ErrNoUpgrade, err)
		} else if err != nil {
			return nil, fmt.Errorf("check the Redis user's commands: %w", err)
		}
		return u.raise(ctx, v)
	}
	return nil, u.convertNext(ctx, v, progress)
}

// raise marks the silent members down, and once none is left raises the format's
// number, at which every program of release 1 exits.
func (u *Upgrade) raise(ctx context.Context, v *record.View) (waitingFor []string, err error) {
	for _, m := range v.Members {
		if !m.Live() {
			continue
		}
		ended, err := u.endIfSilent(ctx, m)
		if err != nil {
			return nil, err
		} else if !ended {
			waitingFor = append(waitingFor, m.Name+" ("+m.UID+")")
		}
	}
	if len(waitingFor) > 0 {
		slices.Sort(waitingFor)
		return waitingFor, nil
	}
	// After a member's end the head has moved, and the next step gets here again.
	var c record.ViewChange
	c.Expect(record.FieldHead, v.Head)
	c.Set(record.FieldFormat, strconv.Itoa(record.Format))
	c.Set(record.FieldUpgrade, "0/"+strconv.Itoa(len(u.shards(v))))
	for _, space := range v.Spaces {
		if stores(space) {
			c.Reshape(space, record.Type{Shape: space.Shape}, len(space.Shards))
		}
	}
	// A shard manager that was frozen writes nothing without its lock.
	for name, lock := range v.Locks {
		if lock.Holder != "" {
			c.PassLock(name, lock, "")
		}
	}
	_, _, err = u.s.Apply(ctx, &c)
	return nil, err
}

func (u *Upgrade) endIfSilent(ctx context.Context, m *record.Member) (ended bool, err error) {
	reading, cancel := context.WithTimeout(ctx, livenessTimeout)
	defer cancel()
	score, err := via(u.s).control.ZScore(reading, u.s.keys.beats(), m.UID).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return false, fmt.Errorf("read the heartbeats: %w", err)
	}
	last, known := u.heard[m.UID]
	if !known || last.score != score {
		last = heartbeat{score, time.Now()}
		u.heard[m.UID] = last
	}
	if time.Since(last.seen) < m.Lease {
		return false, nil
	}
	var c record.ViewChange
	c.DownSilent(m, int64(score))
	ended, _, err = u.s.Apply(ctx, &c)
	return ended, err
}

// stores reports whether a space can have anything in Redis.
func stores(s *record.Space) bool { return s.Shape != record.Local || s.Generation > 0 }

// shards lists the shards to convert, with their spaces' generations, always in one order.
func (u *Upgrade) shards(v *record.View) (all []storage.Claim) {
	for _, prefix := range slices.Sorted(maps.Keys(v.Spaces)) {
		space := v.Spaces[prefix]
		for shard := 0; stores(space) && shard < len(space.Shards); shard++ {
			all = append(all, storage.Claim{Shard: u.s.ShardKey(prefix, shard), Generation: space.Generation})
		}
	}
	return all
}

// convertNext fences and converts the shards that follow those done.
func (u *Upgrade) convertNext(ctx context.Context, v *record.View, progress string) error {
	all := u.shards(v)
	count, _, _ := strings.Cut(progress, "/")
	done, err := strconv.Atoi(count)
	if err != nil || done < 0 || done > len(all) {
		done = 0 // converting a shard again changes nothing
	}
	next := all[done:min(done+upgradeShards, len(all))]
	calls := make([]scriptCall, len(next))
	for i, claim := range next {
		calls[i] = scriptCall{[]string{string(claim.Shard)}, []any{claim.Generation, upgradeToken}}
	}
	fencing, cancel := context.WithTimeout(ctx, upgradeTimeout)
	defer cancel()
	for i, cmd := range runAll(fencing, via(u.s).data, upgradeFenceScript, calls) {
		values, err := cmd.Slice()
		r := reply{values, err}
		if take[int64](&r) == 1 {
			r.err = u.s.convert(ctx, next[i].Shard, upgradeToken)
		}
		if r.err != nil {
			return fmt.Errorf("convert %s: %w", next[i].Shard, r.err)
		}
	}

	var after string
	done += len(next)
	if done < len(all) {
		after = fmt.Sprintf("%d/%d", done, len(all))
	}
	var c record.ViewChange
	c.Swap(record.FieldUpgrade, progress, after)
	_, _, err = u.s.Apply(ctx, &c)
	return err
}
