package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// ErrDamaged marks a stored value that cannot be decoded.
var ErrDamaged = errors.New("the stored value is damaged")

// Inspect reads an entity as it was last committed. Its Meta has the timers of all its pages.
func Inspect(ctx context.Context, s Browser, shard record.ShardKey, id string) (e record.Entity, m record.Meta, err error) {
	fields := record.LoadFields(id)
	found, err := s.Peek(ctx, []Look{{Shard: shard, Gets: [][]string{fields[:]}}})
	if err != nil {
		return e, m, err
	}
	loaded := found[0].Got[0].Loaded()
	m, err = record.DecodeMeta(loaded.Meta)
	damage := cmp.Or(loaded.Err, err)
	found, err = s.Peek(ctx, []Look{{Shard: shard, Gets: pagesOf(id, &m)}})
	if err != nil {
		return e, m, err
	}
	damage = cmp.Or(damage, addPages(&m, found[0]))
	if damage != nil {
		return e, m, fmt.Errorf("read from %s: %w: %w", shard, ErrDamaged, damage)
	}
	return loaded.Entity, m, nil
}

// pagesOf is what to read for the timers that an entity has beside those in its Meta.
func pagesOf(id string, m *record.Meta) [][]string {
	return slices.Collect(slices.Chunk(m.PageFields(id), MaxGet))
}

// addPages adds the timers that were read so, and returns the error of the first page that is damaged.
func addPages(m *record.Meta, pages Reads) (damage error) {
	for _, got := range pages.Got {
		for _, page := range got.Values {
			timers, err := record.DecodeTimers(page)
			m.Timers, damage = append(m.Timers, timers...), cmp.Or(damage, err)
		}
	}
	return damage
}
