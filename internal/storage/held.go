package storage

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Peeker is what it takes to look into every shard of a space.
type Peeker interface {
	ShardKey(prefix string, shard int) record.ShardKey
	Peek(ctx context.Context, looks []Look) ([]Reads, error)
}

// peekAll takes the same look into each shard of a space, at so many in one request.
func peekAll(ctx context.Context, s Peeker, space *record.Space, look Look, atOnce int) (all []Reads, _ error) {
	looks := make([]Look, len(space.Shards))
	for n := range looks {
		look.Shard = s.ShardKey(space.Prefix, n)
		looks[n] = look
	}
	for some := range slices.Chunk(looks, atOnce) {
		found, err := s.Peek(ctx, some)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// rangeAll reads one range in each shard of a space.
func rangeAll(ctx context.Context, s Peeker, space *record.Space, r Range) (all []Ranged, _ error) {
	found, err := peekAll(ctx, s, space, Look{Ranges: []Range{r}}, 1024)
	for _, reads := range found {
		all = append(all, reads.Ranged[0])
	}
	return all, err
}

// Unsettled counts a space's intents and decisions. Entities of other types may depend on each.
func Unsettled(ctx context.Context, s Peeker, space *record.Space) (n int, _ error) {
	found, err := rangeAll(ctx, s, space, Range{Place: record.Due, Min: record.IntentBand, Max: record.LastBand, Limit: 1})
	for _, ranged := range found {
		n += ranged.Total
	}
	return n, err
}

// Held is an entity that a transaction holds.
type Held struct {
	ID string
	// Last is the entity whose commit decides.
	Last call.Member
	// Since is in Unix milliseconds.
	Since int64
}

// LongestHeld returns up to limit of a space's held entities, those held longest first, and how many there are.
func LongestHeld(ctx context.Context, s Peeker, space *record.Space, limit int) (held []Held, total int, _ error) {
	found, err := rangeAll(ctx, s, space, Range{Place: record.Due, Min: record.IntentBand, Max: record.DecisionBand - 1, Limit: limit})
	for _, ranged := range found {
		total += ranged.Total
		for i, name := range ranged.Names {
			id, last := record.SplitIntentPlace(name)
			held = append(held, Held{id, last, ranged.Scores[i] - record.IntentBand})
		}
	}
	slices.SortStableFunc(held, func(a, b Held) int { return cmp.Compare(a.Since, b.Since) })
	return held[:min(len(held), limit)], total, err
}
