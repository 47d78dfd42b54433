package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// A page of dead letters is read a few at a time, and closes at deadPageBytes.
const (
	deadAtOnce    = 16
	deadPageBytes = 4 << 20
	// shardsAtOnce is how many shards one Peek visits.
	shardsAtOnce = 256
)

// DeadPlace is where a dead letter stands in the listing, which is by time of
// death, newest first, and then by the other fields. The zero value is before all.
type DeadPlace struct {
	Died   int64  `json:"t"`
	Prefix string `json:"p"`
	Shard  int    `json:"s"`
	Field  string `json:"f"`
}

func (p DeadPlace) compare(q DeadPlace) int {
	return cmp.Or(cmp.Compare(q.Died, p.Died), cmp.Compare(p.Prefix, q.Prefix), cmp.Compare(p.Shard, q.Shard), cmp.Compare(p.Field, q.Field))
}

// DeadLetter is one that was listed.
type DeadLetter struct {
	DeadPlace
	Sender, MessageID string
	// Message is nil if the stored value is damaged.
	Message *record.Message
}

// DeadLetters returns up to limit of those that follow a place in the spaces,
// and where to go on, which is nil at the end. It asks every shard once.
func DeadLetters(ctx context.Context, s Store, spaces []*record.Space, after DeadPlace, limit int) ([]DeadLetter, *DeadPlace, error) {
	var places []DeadPlace
	for _, space := range spaces {
		for from := 0; from < len(space.Shards); from += shardsAtOnce {
			// One more than the limit tells whether there is another page.
			found, err := deadPlaces(ctx, s, space.Prefix, from, min(from+shardsAtOnce, len(space.Shards)), after, limit+1)
			if err != nil {
				return nil, nil, fmt.Errorf("list the dead letters of %s: %w", space.Prefix, err)
			}
			places = append(places, found...)
			slices.SortFunc(places, DeadPlace.compare)
			places = places[:min(len(places), limit+1)]
		}
	}

	var letters []DeadLetter
	read, bytes := 0, 0
	for few := range slices.Chunk(places[:min(len(places), limit)], deadAtOnce) {
		looks := make([]Look, len(few))
		for i, p := range few {
			looks[i] = Look{Shard: s.ShardKey(p.Prefix, p.Shard), Gets: [][]string{{p.Field}}}
		}
		found, err := s.Peek(ctx, looks)
		if err != nil {
			return nil, nil, fmt.Errorf("read dead letters: %w", err)
		}
		for i, reads := range found {
			read++
			value := reads.Got[0].Values[0]
			if value == nil {
				continue // retried or discarded meanwhile
			}
			letter := DeadLetter{DeadPlace: few[i]}
			_, letter.Sender, letter.MessageID = record.SplitField(letter.Field)
			if m, err := record.DecodeMessage(value); err == nil {
				letter.Message = m
			}
			letters = append(letters, letter)
			bytes += len(value)
			if bytes >= deadPageBytes && read < len(places) {
				return letters, &few[i], nil
			}
		}
	}
	if read < len(places) {
		return letters, &places[read-1], nil
	}
	return letters, nil, nil
}

// deadPlaces returns at least the first count that follow a place in each of
// some shards. A dead letter's score is minus its time of death.
func deadPlaces(ctx context.Context, s Store, prefix string, from, to int, after DeadPlace, count int) ([]DeadPlace, error) {
	below := func(least int64) Range { return Range{Place: record.Due, Min: least, Max: -1, Limit: count} }
	looks := make([]Look, 0, to-from)
	for shard := from; shard < to; shard++ {
		look := Look{Shard: s.ShardKey(prefix, shard)}
		switch order := cmp.Or(cmp.Compare(prefix, after.Prefix), cmp.Compare(shard, after.Shard)); {
		case after.Died == 0:
			look.Ranges = []Range{below(math.MinInt64)}
		case order > 0:
			look.Ranges = []Range{below(-after.Died)}
		case order == 0:
			// A range cannot start at a name, so this reads all of one shard's millisecond.
			look.Ranges = []Range{{Place: record.Due, Min: -after.Died, Max: -after.Died, Limit: math.MaxInt32}, below(1 - after.Died)}
		default:
			look.Ranges = []Range{below(1 - after.Died)}
		}
		looks = append(looks, look)
	}
	found, err := s.Peek(ctx, looks)
	var places []DeadPlace
	for i, reads := range found {
		for _, r := range reads.Ranged {
			for n, field := range r.Names {
				if p := (DeadPlace{-r.Scores[n], prefix, from + i, field}); after.Died == 0 || p.compare(after) > 0 {
					places = append(places, p)
				}
			}
		}
	}
	return places, err
}

// ErrDamaged marks a stored value that cannot be decoded.
var ErrDamaged = errors.New("the stored value is damaged")

// Inspect reads an entity as it was last committed. Its Meta has the timers of all its pages.
func Inspect(ctx context.Context, s Browser, shard record.ShardKey, id string) (e record.Entity, m record.Meta, err error) {
	found, err := s.Peek(ctx, []Look{{Shard: shard, Gets: [][]string{{record.EntityField(id), record.MetaField(id)}}}})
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
