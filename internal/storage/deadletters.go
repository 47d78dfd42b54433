package storage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// A page of dead letters is read up to deadAtOnce at a time, and closes at deadPageBytes.
	deadAtOnce    = 16
	deadPageBytes = 4 << 20
	// shardsAtOnce is how many shards one Peek visits.
	shardsAtOnce = 256
)

// DeadPlace is where a dead letter stands in the listing, which is by time of
// death, newest first, and then by prefix, shard and field. The zero value is before all.
type DeadPlace struct {
	Died   int64  `json:"t"`
	Prefix string `json:"p"`
	Shard  int    `json:"s"`
	Field  string `json:"f"`
	// Ties is how many letters of its shard and millisecond came before it. It only speeds up finding it.
	Ties int `json:"n,omitempty"`
}

// Valid reports whether a listing can go on from the place.
func (p DeadPlace) Valid() bool { return p.Died > 0 && p.Ties >= 0 && p.Ties <= maxTies }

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

// DeadLetters returns up to limit of those that follow a place in the spaces, and where to go on,
// which is nil at the end. With a sender's id it looks only into the shards that have that id.
func DeadLetters(ctx context.Context, s Store, spaces []*record.Space, sender string, after DeadPlace, limit int) ([]DeadLetter, *DeadPlace, error) {
	// One more than the limit tells whether there is another page.
	merge := deadMerge{store: s, sender: sender, size: limit + 1}
	if err := merge.run(ctx, spaces, after); err != nil {
		return nil, nil, fmt.Errorf("list dead letters: %w", err)
	}
	places := merge.window
	var letters []DeadLetter
	read, bytes, largest := 0, 0, 1
	for read < min(len(places), limit) && bytes < deadPageBytes {
		// Sizes are not known beforehand, so it goes by those that it has seen.
		count := min(1+read, deadAtOnce, 1+(deadPageBytes-bytes)/largest)
		few := places[read:min(read+count, len(places), limit)]
		looks := make([]Look, len(few))
		for i, p := range few {
			looks[i] = Look{Shard: s.ShardKey(p.Prefix, p.Shard), Gets: [][]string{{p.Field}}}
		}
		found, err := s.Peek(ctx, looks)
		if err != nil {
			return nil, nil, fmt.Errorf("read dead letters: %w", err)
		}
		for i := 0; i < len(few) && bytes < deadPageBytes; i++ {
			value := found[i].Got[0].Values[0]
			read, bytes, largest = read+1, bytes+len(value), max(largest, len(value))
			if value != nil { // else it was retried or discarded meanwhile
				letters = append(letters, decodeLetter(few[i].DeadPlace, value))
			}
		}
	}
	if read < len(places) {
		return letters, &places[read-1].DeadPlace, nil
	}
	return letters, nil, nil
}

func decodeLetter(p DeadPlace, value []byte) DeadLetter {
	letter := DeadLetter{DeadPlace: p}
	_, letter.Sender, letter.MessageID = record.SplitField(p.Field)
	letter.Message, _ = record.DecodeMessage(value) // nil if it is damaged
	return letter
}

// deadMerge finds the first places of many shards. It takes a few from each, and
// more only from the shards whose last so far is still among the first.
type deadMerge struct {
	store  Store
	sender string
	size   int
	// window has the first of the places that were read, in order, and at most size.
	window []deadCandidate
}

type deadCandidate struct {
	DeadPlace
	// next is set on the last that was read of a shard which may have more, and is how many to read then.
	next int
}

// deadAsk asks a shard for those that follow a place, which may be in another shard.
type deadAsk struct {
	prefix string
	shard  int
	after  DeadPlace
	count  int
}

func (m *deadMerge) run(ctx context.Context, spaces []*record.Space, after DeadPlace) error {
	shards := 0
	for _, space := range spaces {
		shards += len(space.Shards)
	}
	for _, space := range spaces {
		asks := make([]deadAsk, len(space.Shards))
		for shard := range asks {
			asks[shard] = deadAsk{space.Prefix, shard, after, min(m.size/shards+2, m.size)}
		}
		if m.sender != "" {
			asks = asks[record.ShardOf(m.sender, len(asks)):][:1]
		}
		if err := m.read(ctx, asks); err != nil {
			return err
		}
	}
	for asks := m.refills(); len(asks) > 0; asks = m.refills() {
		if err := m.read(ctx, asks); err != nil {
			return err
		}
	}
	return nil
}

// refills asks the earliest shards for about a window in all, since their answers may push the others out.
func (m *deadMerge) refills() (asks []deadAsk) {
	for i, total := 0, 0; i < len(m.window) && total < m.size; i++ {
		c := &m.window[i]
		if count := min(c.next, m.size-1-i); count > 0 {
			asks, total = append(asks, deadAsk{c.Prefix, c.Shard, c.DeadPlace, count}), total+count
			c.next = 0
		}
	}
	return asks
}

func (m *deadMerge) read(ctx context.Context, asks []deadAsk) error {
	const growth = 4
	for some := range slices.Chunk(asks, shardsAtOnce) {
		scans := make([]*scan, len(some))
		for i, a := range some {
			scans[i] = a.scan(m.store)
		}
		if err := runScans(ctx, m.store.Peek, scans...); err != nil {
			return err
		}
		for i, a := range some {
			for _, b := range scans[i].found {
				m.window = append(m.window, deadCandidate{DeadPlace: DeadPlace{-b.score, a.prefix, a.shard, b.name, b.ties}})
			}
			if scans[i].more {
				m.window[len(m.window)-1].next = growth * a.count
			}
		}
		slices.SortFunc(m.window, func(a, b deadCandidate) int { return a.compare(b.DeadPlace) })
		m.window = m.window[:min(len(m.window), m.size)]
	}
	return nil
}

// A dead letter's score is minus its time of death.
func (a deadAsk) scan(s Store) *scan {
	r := Range{Place: record.Due, Min: -a.after.Died, Max: -1, Limit: a.count}
	var after bookmark
	switch order := cmp.Or(cmp.Compare(a.prefix, a.after.Prefix), cmp.Compare(a.shard, a.after.Shard)); {
	case a.after.Died == 0:
		r.Min = math.MinInt64
	case order == 0:
		after = bookmark{-a.after.Died, a.after.Field, a.after.Ties}
	case order < 0:
		r.Min++
	}
	return newScan(s.ShardKey(a.prefix, a.shard), r, after)
}
