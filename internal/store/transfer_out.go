package store

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed transfer_read.lua
var transferReadSource string

var transferReadScript = redis.NewScript(transferReadSource)

const (
	transferTimeout = 30 * time.Second
	// One step of an export looks at about this many fields, and stops reading
	// after the entity that takes it past this many bytes.
	transferFields = 128
	transferBytes  = 4 << 20
	// transferEvents is above any type's event history.
	transferEvents = 1 << 16
	// repeatWindow is how many names a walk remembers at least. HSCAN repeats
	// only when the hash shrinks, and then only the buckets that it visited last.
	repeatWindow = 1 << 16
)

// Portable reads the view, and with it the fields that belong in an export, as
// they are stored. The secret, members, offers and assignments are not among them.
func (s *Store) Portable(ctx context.Context) (*View, map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	fields, err := via(s).control.HGetAll(ctx, s.keys.view()).Result()
	if err != nil {
		return nil, nil, fmt.Errorf("read the cluster's view: %w", err)
	}
	v, err := decodeView(fields)
	if err != nil {
		return nil, nil, err
	}
	for field := range fields {
		if !portable(field) {
			delete(fields, field)
		}
	}
	for prefix, r := range v.Retired {
		// A deleted type's data is not exported, so there is none to sweep.
		fields[sectionRetired+"/"+prefix] = encode(Retired{Generation: r.Generation})
	}
	return v, fields, nil
}

func portable(field string) bool {
	switch section, name, _ := strings.Cut(field, "/"); section {
	case sectionType, sectionSpace, sectionService, sectionAPI, sectionDeleted, sectionRetired:
		return name != ""
	}
	return false
}

// Mark is how far a shard has come.
type Mark struct {
	// Used says that the shard has a fence.
	Used       bool
	Seq, Epoch uint64
}

// Marks returns those of a prefix's shards, in order.
func (s *Store) Marks(ctx context.Context, prefix string, shards int) ([]Mark, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	marks := make([]Mark, 0, shards)
	for from := 0; from < shards; from += shardsAtOnce {
		pipe := via(s).data.Pipeline()
		var cmds []*redis.SliceCmd
		for shard := from; shard < min(from+shardsAtOnce, shards); shard++ {
			cmds = append(cmds, pipe.HMGet(ctx, string(s.ShardKey(prefix, shard)), "#fence", "#epoch"))
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, fmt.Errorf("read the fences of %s: %w", prefix, err)
		}
		for _, cmd := range cmds {
			fence, used := cmd.Val()[0].(string)
			text, _ := cmd.Val()[1].(string)
			epoch, _ := strconv.ParseUint(text, 10, 64) // absent is 0
			marks = append(marks, Mark{used, decodeFence(fence).Seq, epoch})
		}
	}
	return marks, nil
}

// Walk visits a shard's fields, other than its own record and its floors. An
// entity is followed by its Extra and its events, as they were at that moment.
func (s *Store) Walk(ctx context.Context, shard ShardKey, visit func(field, value string) error) error {
	var seen recent
	for cursor := "0"; ; {
		r := s.transferStep(ctx, idsScript, shard, cursor, "*", transferFields)
		cursor = take[string](&r)
		var fields []any
		for r.more() {
			field := take[string](&r)
			kind, _, _ := SplitField(field)
			if kind != 0 && kind != KindFloor && kind != KindExtra && kind != KindEvent && seen.add(field) {
				fields = append(fields, field)
			}
		}
		for len(fields) > 0 && r.err == nil {
			r = s.transferStep(ctx, transferReadScript, shard, append([]any{transferBytes, transferEvents}, fields...)...)
			fields = fields[take[int64](&r):]
			for r.more() {
				if field, value := take[string](&r), take[string](&r); r.err == nil {
					if err := visit(field, value); err != nil {
						return err
					}
				}
			}
		}
		if r.err != nil {
			return fmt.Errorf("read %s: %w", shard, r.err)
		}
		if cursor == "0" {
			return nil
		}
	}
}

func (s *Store) transferStep(ctx context.Context, script *redis.Script, shard ShardKey, args ...any) reply {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	values, err := run(ctx, via(s).data, script, []string{string(shard)}, args...)
	return reply{values, err}
}

// recent is a set that forgets all but its last repeatWindow names, or twice that.
type recent struct{ young, old map[string]bool }

// add reports whether the name is new.
func (r *recent) add(name string) bool {
	if r.young[name] || r.old[name] {
		return false
	}
	if r.young == nil || len(r.young) == repeatWindow {
		r.young, r.old = map[string]bool{}, r.young
	}
	r.young[name] = true
	return true
}
