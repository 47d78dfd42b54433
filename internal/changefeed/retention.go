package changefeed

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// After Redis was full a space keeps less for so long, or it would soon fill Redis again. It may always keep leastRoom.
	shortFor  = 10 * time.Minute
	leastRoom = 1 << 20
)

// shortage lowers a space's share for a while.
type shortage struct {
	room  int64
	until time.Time
}

// Store is the part of storage.Shards that tells whether Redis is full.
type Store interface {
	Lane(record.ShardKey) string
	TryWrite(context.Context, record.ShardKey) error
	Refusals(context.Context, record.ShardKey) (uint64, error)
}

// makeRoom halves what each space may keep whose Redis is full, so that consumers do not keep the writers out.
func (f *Feeds) makeRoom(ctx context.Context, shards []*Shard) {
	ctx, cancel := context.WithTimeout(ctx, f.Cadence.Tend)
	defer cancel()
	byMaster := map[string][]*Shard{}
	for _, s := range shards {
		if s.kept.Load() > 0 && s.space.kept.Load() > leastRoom {
			master := f.Store.Lane(s.Journal.Shard())
			byMaster[master] = append(byMaster[master], s)
		}
	}
	var mu sync.Mutex
	var looks sync.WaitGroup
	refusals, short := map[string]uint64{}, map[*space]bool{}
	for master, shards := range byMaster {
		looks.Go(func() {
			count, full := f.look(ctx, master, shards[0].Journal)
			mu.Lock()
			defer mu.Unlock()
			if !full {
				refusals[master] = count
				return
			}
			// Its count is forgotten, or what it refuses until the room is made would halve that again.
			for _, s := range shards {
				short[s.space] = true
			}
		})
	}
	looks.Wait()
	f.refusals = refusals
	for sp := range short {
		sp.shortage.Store(&shortage{max(sp.kept.Load()/2, leastRoom), time.Now().Add(shortFor)})
	}
}

// look asks Redis whether a master is full, since the writers may all be in other workers. One that has room for
// the trial write may have none for theirs, so it is also full if it has refused a write since the last look.
func (f *Feeds) look(ctx context.Context, master string, j Journal) (refusals uint64, full bool) {
	if errors.Is(j.Refusal(""), storage.ErrNoMemory) || errors.Is(f.Store.TryWrite(ctx, j.Shard()), storage.ErrNoMemory) {
		return 0, true
	}
	before, known := f.refusals[master]
	refusals, err := f.Store.Refusals(ctx, j.Shard())
	if err != nil {
		return math.MaxUint64, false // which no later count is above
	}
	return refusals, known && refusals > before
}

// excess says why the space must keep less, and is empty if it need not.
func (sp *space) excess() string {
	switch kept, short := sp.kept.Load(), sp.shortage.Load(); {
	case kept > sp.terms.Load().share:
		return "it is further behind than SHARDKEEL_FEED_RETENTION"
	case short != nil && kept > short.room && time.Now().Before(short.until):
		return "Redis is full, or has lately been"
	}
	return ""
}

// debt is the bytes that are kept for a lane.
type debt struct {
	*lane
	bytes int64
}

// relieve lapses the consumer that is furthest behind, in the shards that keep the most for it, until a space has no excess.
func (f *Feeds) relieve(sp *space) {
	for sp.excess() != "" {
		debts := f.largestDebts(sp)
		if len(debts) == 0 {
			return
		}
		for _, d := range debts {
			why, s := sp.excess(), d.shard
			if why == "" {
				return
			}
			s.mu.Lock()
			if !d.ended && s.log.KeptFor(d.Sub) > 0 {
				d.lapse(why)
				s.review()
			}
			s.mu.Unlock()
		}
	}
}

// largestDebts returns those of the consumer for which a space keeps the most, the largest first.
func (f *Feeds) largestDebts(sp *space) []debt {
	f.mu.Lock()
	shards := slices.SortedFunc(maps.Keys(sp.shards), func(a, b *Shard) int { return a.number - b.number })
	f.mu.Unlock()
	var worst *pump
	debts, sums := map[*pump][]debt{}, map[*pump]int64{}
	for _, s := range shards {
		s.mu.Lock()
		for _, l := range s.lanes {
			if bytes := s.log.KeptFor(l.Sub); bytes > 0 {
				debts[l.pump] = append(debts[l.pump], debt{l, bytes})
				if sums[l.pump] += bytes; sums[l.pump] > sums[worst] {
					worst = l.pump
				}
			}
		}
		s.mu.Unlock()
	}
	slices.SortStableFunc(debts[worst], func(a, b debt) int { return cmp.Compare(b.bytes, a.bytes) })
	return debts[worst]
}
