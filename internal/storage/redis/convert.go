package redis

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
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

//go:embed upgrade_swap.lua
var upgradeSwapSource string

var upgradeSwapScript = redis.NewScript(unpackSource + applySource + upgradeSwapSource)

const (
	// One step looks at about convertScan fields' names, or changes convertBatch messages.
	convertScan  = 512
	convertBatch = 16
	// firstLife is the Asked.Life of every entity that made requests in format 1.
	firstLife = "1"
	// swapConflict is the status of upgrade_swap.lua for a field that has changed.
	swapConflict = 1
	// clockSlack keeps a timer from repeating a run that a worker whose clock was ahead has made already.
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
func (s *Store) convert(ctx context.Context, shard record.ShardKey, token string) error {
	if err := s.convertCrons(ctx, shard, token); err != nil {
		return err
	}
	for at := (storage.ScanPlace{}); ; {
		step, cancel := context.WithTimeout(ctx, upgradeTimeout)
		fields, next, err := s.scanNames(step, shard, "[md]:*", at, convertScan)
		cancel()
		for batch := range slices.Chunk(fields, convertBatch) {
			for again := true; again && err == nil; {
				again, err = s.convertMessages(ctx, shard, token, batch)
			}
		}
		if at = next; err != nil || at.At == 0 {
			return err
		}
	}
}

// convertMessages converts some messages together with their senders. It is to be
// called again if another run changed one of them meanwhile.
func (s *Store) convertMessages(ctx context.Context, shard record.ShardKey, token string, fields []string) (again bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, upgradeTimeout)
	defer cancel()
	pipe := via(s).data.Pipeline()
	names, exists := slices.Clone(fields), map[string]*redis.StringCmd{}
	for _, field := range fields {
		if _, sender, _ := record.SplitField(field); exists[sender] == nil {
			names = append(names, record.MetaField(sender))
			exists[sender] = pipe.HGet(ctx, string(shard), record.EntityField(sender))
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

	var step swap
	opened := map[string]int{}
	for _, field := range fields {
		m, err := record.DecodeMessage([]byte(old[field]))
		if err != nil {
			// A damaged value stays as it is, but format 2 never schedules a send's field.
			if field[0] == record.KindMessage {
				step.ops = append(step.ops, record.Unschedule(field))
			}
			continue
		}
		unmarked := m.ReplyTo != "" && m.Life == ""
		if convertMessage(m, time.Now()) {
			step.replace(field, old[field], record.Line(m))
		}
		if m.Died == 0 {
			// Format 1 had no queue, and kept a message's own field in the schedule.
			step.ops = append(step.ops, record.Unschedule(field), m.Index())
		}
		if _, sender, _ := record.SplitField(field); unmarked && exists[sender].Err() == nil {
			opened[record.MetaField(sender)]++
		}
	}
	for field, requests := range opened {
		if x, err := record.DecodeMeta([]byte(old[field])); err == nil {
			x.Asked = record.Asked{Life: firstLife, Open: x.Asked.Open + requests}
			step.replace(field, old[field], x.Encode())
		}
	}
	return s.swap(ctx, shard, token, step)
}

// swap is operations that hold only while some fields are as they were read.
type swap struct {
	expected []any
	ops      []record.Op
}

func (s *swap) replace(field, old string, value []byte) {
	s.expected, s.ops = append(s.expected, field, old), append(s.ops, record.Put(field, value))
}

func (s *Store) swap(ctx context.Context, shard record.ShardKey, token string, step swap) (conflict bool, err error) {
	if len(step.ops) == 0 {
		return false, nil
	}
	args := append(argList{token, len(step.expected)}, step.expected...)
	args.addOps(step.ops)
	call := scriptCall{shardKeys(shard), args}.fitted()
	values, err := run(ctx, via(s).data, upgradeSwapScript, call.keys, call.args...)
	r := reply{values, err}
	return take[int64](&r) == swapConflict, r.err
}

// convertCrons brings forward the timers whose next run release 1 skipped at a clock change.
func (s *Store) convertCrons(ctx context.Context, shard record.ShardKey, token string) error {
	for cursor := uint64(0); ; {
		step, cancel := context.WithTimeout(ctx, upgradeTimeout)
		pairs, next, err := via(s).data.HScan(step, string(shard), cursor, record.MetaField("*"), convertScan).Result()
		var mends swap
		for pair := range slices.Chunk(pairs, 2) {
			if x, changed := withSkippedRuns(pair[1], time.Now()); changed {
				// The entity's own turn then sets the right time.
				mends.replace(pair[0], pair[1], x.Encode())
				mends.ops = append(mends.ops, record.Schedule(pair[0], record.Earliest))
			}
		}
		var conflict bool
		if err == nil {
			conflict, err = s.swap(step, shard, token, mends)
		}
		cancel()
		switch {
		case err != nil:
			return err
		case conflict: // read the same fields again
		case next == 0:
			return nil
		default:
			cursor = next
		}
	}
}

// withSkippedRuns gives each cron timer of an entity its right next run, if that is earlier.
func withSkippedRuns(stored string, now time.Time) (x record.Meta, changed bool) {
	if !strings.Contains(stored, "TZ=") {
		return x, false
	}
	x, err := record.DecodeMeta([]byte(stored))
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
func convertMessage(m *record.Message, now time.Time) (changed bool) {
	if m.ReplyTo != "" && m.Life == "" {
		// If the sender is gone already, no entity will ever have this life.
		m.Life, changed = firstLife, true
	}
	if m.Caller != "" && !m.External {
		m.External, m.Async, changed = true, true, true
	}
	if m.Order != "" && m.Due == 0 {
		// An order of format 1 is a count, which sorts before every stamp and so stays.
		// It does not tell since when the message has waited, so Due does.
		m.Due, changed = now.UnixMilli(), true
	}
	return changed
}
