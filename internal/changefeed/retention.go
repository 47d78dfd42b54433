package changefeed

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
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

// makeRoom halves what each space may keep whose Redis is full, so that consumers do not keep the writers out.
// It asks Redis, since those may all be in other workers.
func (f *Feeds) makeRoom(ctx context.Context, shards []*Shard) {
	ctx, cancel := context.WithTimeout(ctx, f.Cadence.Tend)
	defer cancel()
	largest, full := map[*space]*Shard{}, map[*space]bool{}
	for _, s := range shards {
		if was := largest[s.space]; was == nil || s.kept.Load() > was.kept.Load() {
			largest[s.space] = s
		}
		full[s.space] = full[s.space] || errors.Is(s.Journal.Refusal(""), storage.ErrNoMemory)
	}
	for sp, s := range largest {
		if kept := sp.kept.Load(); kept > leastRoom && (full[sp] || errors.Is(f.TryWrite(ctx, s.Journal.Shard()), storage.ErrNoMemory)) {
			sp.shortage.Store(&shortage{max(kept/2, leastRoom), time.Now().Add(shortFor)})
		}
	}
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
	defer sp.relieving.Store(false)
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
