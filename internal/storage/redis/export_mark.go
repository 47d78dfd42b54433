package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed export_shared.lua
	exportSharedSource string
	//go:embed export_mark.lua
	exportMarkSource string
	//go:embed export_lease.lua
	exportLeaseSource string

	exportMarkScript  = redis.NewScript(exportSharedSource + scanSource + exportMarkSource)
	exportLeaseScript = redis.NewScript(exportLeaseSource)
)

const (
	// markLife is how long the lease and a copying mark outlast their last renewal.
	markLife   = 6 * time.Second
	renewEvery = markLife / 4
	// marksAtOnce is how many shards one pipeline marks.
	marksAtOnce = 4 * shardsAtOnce
	purgeFields = 512
	// tidyEvery is how often a worker looks for the remains of a dead export.
	tidyEvery = 2 * time.Second
)

// The reasons for which an export cannot be of one moment.
var (
	errLapsed = errors.New("the export stood still for so long that its marks lapsed; run it again")
	errPassed = errors.New("a commit did not heed the export, so a worker of another version is running; stop it, and export again")
	errGone   = errors.New("the export's mark is gone: the type was deleted, Redis went back in time, or the export stood still for too long; run it again")
	errServer = errors.New("Redis restarted, failed over or moved a slot during the export; run it again") //nolint:staticcheck // a name
	// ErrOverflow says that the values saved for an export have reached their limit.
	ErrOverflow = errors.New("the workers changed more data during the export than Redis may keep for it")
)

func markFault(why string) error {
	switch why {
	case "":
		return nil
	case "lapsed":
		return errLapsed
	case "passed":
		return errPassed
	case "overflowed":
		return ErrOverflow
	}
	return errGone
}

func (k keys) export() string { return k.cluster + ":{control}:export" }

// marker is one run that sets and removes marks: an export, or the tidying after one.
type marker struct {
	s   *Store
	run string
}

// lease takes, renews or releases the right to mark shards.
func (m marker) lease(ctx context.Context, op string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	values, err := run(ctx, via(m.s).control, exportLeaseScript, []string{m.s.keys.export()}, op, m.run, markLife.Milliseconds())
	r := reply{values, err}
	had := take[int64](&r) == 1
	if r.err != nil {
		return false, fmt.Errorf("%s the export's lease: %w", op, r.err)
	}
	return had, nil
}

// markState is what a step found in one shard.
type markState struct {
	// server names one run of one Redis server, and is empty if that does not say.
	server string
	fault  error
	saved  int64
}

func readMarkState(r *reply, server string) markState {
	return markState{server, markFault(take[string](r)), take[int64](r)}
}

// each takes a step in every shard, and returns their states in order.
func (m marker) each(ctx context.Context, shards []record.ShardKey, step string, args ...any) ([]markState, error) {
	perCall, common := m.s.perCall(shardsAtOnce), append([]any{step, m.run}, args...)
	states := make([]markState, 0, len(shards))
	for some := range slices.Chunk(shards, marksAtOnce) {
		var calls []scriptCall
		for i, shard := range some {
			if i%perCall == 0 {
				calls = append(calls, scriptCall{args: common})
			}
			calls[i/perCall].keys = append(calls[i/perCall].keys, string(shard))
		}
		attempt, cancel := context.WithTimeout(ctx, transferTimeout)
		cmds := runAll(attempt, via(m.s).data, exportMarkScript, calls)
		cancel()
		if perCall > 1 && m.s.mustSlice(cmds) {
			return m.each(ctx, shards, step, args...)
		}
		for i, cmd := range cmds {
			values, err := cmd.Slice()
			r := reply{values, err}
			server := take[string](&r)
			for range calls[i].keys {
				states = append(states, readMarkState(&r, server))
			}
			if r.err != nil {
				return nil, fmt.Errorf("mark %s: %w", calls[i].keys[0], r.err)
			}
		}
	}
	return states, nil
}

// one takes a step in one shard, and returns the rest of the reply too.
func (m marker) one(ctx context.Context, shard record.ShardKey, step string, args ...any) (markState, reply) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	values, err := run(ctx, via(m.s).data, exportMarkScript, []string{string(shard)}, append([]any{step, m.run}, args...)...)
	r := reply{values, err}
	state := readMarkState(&r, take[string](&r))
	return state, r
}

// Whose marks unmark removes.
const (
	ownMarks = ""
	anyMarks = "any"
)

// unmark ends the marks first, so that commits go on at once, and then removes what they saved.
func (m marker) unmark(ctx context.Context, shards []record.ShardKey, whose string) error {
	states, err := m.each(ctx, shards, "end", whose)
	for i, state := range states {
		for cursor := "0"; state.saved > 0; {
			_, r := m.one(ctx, shards[i], "purge", cursor, purgeFields)
			cursor = take[string](&r)
			if r.err != nil {
				return fmt.Errorf("remove the values saved in %s: %w", shards[i], r.err)
			} else if cursor == "0" {
				break
			}
		}
	}
	return err
}

// keep renews the lease, after whatever else must be, until stop is called or
// either fails. The context that it returns ends then, with the failure as its cause.
func (m marker) keep(ctx context.Context, also func(context.Context) error) (kept context.Context, stop func()) {
	kept, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for pause.For(kept, renewEvery) {
			if err := also(kept); err != nil {
				cancel(err)
			} else if had, err := m.lease(kept, "renew"); err != nil {
				cancel(err)
			} else if !had {
				cancel(errGone)
			}
		}
	}()
	return kept, func() {
		cancel(nil)
		<-done
	}
}

// shardsOf lists every shard of a view, whether or not it was ever used.
func (s *Store) shardsOf(v *record.View) (shards []record.ShardKey) {
	for _, prefix := range slices.Sorted(maps.Keys(v.Spaces)) {
		for shard := range v.Spaces[prefix].Shards {
			shards = append(shards, s.ShardKey(prefix, shard))
		}
	}
	return shards
}

// TidyExports removes the marks and saved values of exports that have died, until ctx ends.
func (s *Store) TidyExports(ctx context.Context) {
	for pause.For(ctx, tidyEvery) {
		// The lease stays until all is gone, so a failure is made up for in a later round.
		_ = s.tidyExport(ctx)
	}
}

func (s *Store) tidyExport(ctx context.Context) error {
	look, cancel := context.WithTimeout(ctx, s.Patience(tidyEvery))
	defer cancel()
	if err := via(s).control.HGet(look, s.keys.export(), "lease").Err(); err != nil {
		return err
	}
	m := marker{s, record.NewID()}
	if dead, err := m.lease(ctx, "take"); !dead {
		return err
	}
	ctx, stop := m.keep(ctx, func(context.Context) error { return nil })
	defer stop()
	v, err := s.Snapshot(ctx)
	if err != nil {
		return err
	}
	if err := m.unmark(ctx, s.shardsOf(v), anyMarks); err != nil {
		return err
	}
	_, err = m.lease(ctx, "release")
	return err
}
