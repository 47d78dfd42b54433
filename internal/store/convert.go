package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/entity/cron"
)

//go:embed upgrade_swap.lua
var upgradeSwapSource string

var upgradeSwapScript = redis.NewScript(upgradeSwapSource)

const (
	// One step looks at about convertScan fields' names, or changes convertBatch messages.
	convertScan  = 512
	convertBatch = 16
	// firstLife is the Asked.Life of every entity that made requests in format 1.
	firstLife = "1"
	// swapConflict is the status of upgrade_swap.lua for a field that has changed.
	swapConflict = 1
	// clockSlack keeps a run from being made again, after a worker whose clock was ahead.
	clockSlack = time.Minute
)

// ConvertImported converts what an import has written from a file of format 1. It
// takes the shard count of each prefix.
func (s *Store) ConvertImported(ctx context.Context, counts map[string]int) error {
	for prefix, count := range counts {
		for n := range count {
			shard := s.ShardKey(prefix, n)
			if err := s.convert(ctx, shard, importToken); err != nil {
				return fmt.Errorf("convert %s: %w", shard, err)
			}
		}
	}
	return nil
}

// convert brings a shard's fields from format 1 to Format, for as long as its fence
// has the token. No state changes, and a second run changes nothing.
func (s *Store) convert(ctx context.Context, shard ShardKey, token string) error {
	if err := s.convertCrons(ctx, shard, token); err != nil {
		return err
	}
	for cursor := "0"; ; {
		step, cancel := context.WithTimeout(ctx, upgradeTimeout)
		values, err := run(step, via(s).data, idsScript, []string{string(shard)}, cursor, "[md]:*", convertScan)
		cancel()
		r := reply{values, err}
		cursor = take[string](&r)
		var fields []string
		for r.more() {
			fields = append(fields, take[string](&r))
		}
		slices.Sort(fields)
		for batch := range slices.Chunk(slices.Compact(fields), convertBatch) {
			for again := true; again && r.err == nil; {
				again, r.err = s.convertMessages(ctx, shard, token, batch)
			}
		}
		if r.err != nil || cursor == "0" {
			return r.err
		}
	}
}

// convertMessages converts some messages together with their senders. It is to be
// called again if another run changed one of them meanwhile.
func (s *Store) convertMessages(ctx context.Context, shard ShardKey, token string, fields []string) (again bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, upgradeTimeout)
	defer cancel()
	pipe := via(s).data.Pipeline()
	names, exists := slices.Clone(fields), map[string]*redis.StringCmd{}
	for _, field := range fields {
		if _, sender, _ := SplitField(field); exists[sender] == nil {
			names, exists[sender] = append(names, ExtraField(sender)), pipe.HGet(ctx, string(shard), entityField(sender))
		}
	}
	read := pipe.HMGet(ctx, string(shard), names...)
	cmds, _ := pipe.Exec(ctx) // each command keeps its own error
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return false, err
		}
	}
	old := map[string]string{}
	for i, value := range read.Val() {
		old[names[i]], _ = value.(string)
	}

	args, opened := argList{token}, map[string]int{}
	for _, field := range fields {
		m, err := DecodeMessage([]byte(old[field]))
		if err != nil || !convertMessage(m) {
			continue // a damaged value stays as it is
		}
		args.add(field, old[field], Line(m), "")
		if _, sender, _ := SplitField(field); m.ReplyTo != "" && exists[sender].Err() == nil {
			opened[ExtraField(sender)]++
		}
	}
	for field, requests := range opened {
		if x, err := DecodeExtra([]byte(old[field])); err == nil {
			x.Asked = Asked{Life: firstLife, Open: x.Asked.Open + requests}
			args.add(field, old[field], x.Encode(), "")
		}
	}
	return s.swap(ctx, shard, args)
}

// swap runs upgrade_swap.lua, unless args has only the token.
func (s *Store) swap(ctx context.Context, shard ShardKey, args argList) (conflict bool, err error) {
	if len(args) == 1 {
		return false, nil
	}
	values, err := run(ctx, via(s).data, upgradeSwapScript, []string{string(shard), shard.Schedule()}, args...)
	r := reply{values, err}
	return take[int64](&r) == swapConflict, r.err
}

// convertCrons brings forward the timers whose next run release 1 skipped at a clock change.
func (s *Store) convertCrons(ctx context.Context, shard ShardKey, token string) error {
	for cursor := uint64(0); ; {
		step, cancel := context.WithTimeout(ctx, upgradeTimeout)
		pairs, next, err := via(s).data.HScan(step, string(shard), cursor, ExtraField("*"), convertScan).Result()
		args := argList{token}
		for pair := range slices.Chunk(pairs, 2) {
			if x, changed := withSkippedRuns(pair[1], time.Now()); changed {
				args.add(pair[0], pair[1], x.Encode(), x.Wake())
			}
		}
		var conflict bool
		if err == nil {
			conflict, err = s.swap(step, shard, args)
		}
		cancel()
		if err != nil || !conflict && next == 0 {
			return err
		} else if !conflict {
			cursor = next
		}
	}
}

// withSkippedRuns gives each cron timer of an entity its right next run, if that is earlier.
func withSkippedRuns(stored string, now time.Time) (x Extra, changed bool) {
	if !strings.Contains(stored, "TZ=") {
		return x, false
	}
	x, err := DecodeExtra([]byte(stored))
	if err != nil {
		return x, false // a damaged value stays as it is
	}
	for i, t := range x.Timers {
		schedule, err := cron.Parse(t.Cron)
		if err != nil || schedule.Every > 0 {
			continue
		}
		if due, ok := schedule.Next(now.Add(clockSlack)); ok && due.UnixMilli() < t.Due {
			mended := *t
			mended.Due = due.UnixMilli()
			x.Timers[i], changed = mended.Seal(), true
		}
	}
	return x, changed
}

// convertMessage gives a message what format 1 did not record, and reports whether it lacked any.
func convertMessage(m *Message) (changed bool) {
	switch {
	case m.ReplyTo != "" && m.Life == "":
		// If the sender is gone already, no entity will ever have this life.
		m.Life = firstLife
	case m.Caller != "" && !m.External:
		m.External = true
	default:
		return false
	}
	return true
}
