// Package changefeed appends each turn of a subscribed type to its shard's feed, and delivers that to consumers.
//
// It is the shell round package progress. A Shard has the lock and the commits of one feed, and a lane for each
// subscription. A pump gathers the lanes of one consumer and one type into batches. Locks are taken in that order.
package changefeed

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/changefeed/progress"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// Cadence has the waits that save work. With the zero one all is done at once, and nothing by the clock.
type Cadence struct {
	// Gather is the least time between two batches of a pump, unless somebody waits or more is ready than fits.
	Gather time.Duration
	// Save is how long a position waits to be stored with a turn's commit.
	Save time.Duration
	// Tend spaces the looks at every feed. At every tendsPerProbe of them each consumer is asked for its position.
	Tend time.Duration
}

const tendsPerProbe = 3

// UsualCadence suits a real clock.
func UsualCadence() Cadence {
	return Cadence{Gather: 80 * time.Millisecond, Save: 500 * time.Millisecond, Tend: time.Second}
}

// Deps is what the feeds of a worker work with.
type Deps struct {
	// View returns the latest, or nil.
	View    func() *record.View
	Browser storage.Browser
	Store   Store
	// Ask gives an encoded batch to a host of a consumer. With nearby that is this worker, if it is one.
	Ask func(ctx context.Context, consumer, typ string, nearby bool, batch []byte) call.Reply
	// Claim lays the claims of a batch's parts in all hosts of a consumer, and says for which shards that has failed, and why.
	Claim func(ctx context.Context, consumer, typ string, b *feed.Batch, patience time.Duration) map[int32]string
	// Retention is the most bytes that Redis keeps for the consumers of one type.
	Retention int64
	// CacheBytes is the most that the worker holds of the latest changes, which spares reading them back.
	CacheBytes int64
	Cadence    Cadence
	Telemetry  *telemetry.Telemetry
	Log        *slog.Logger
	// Broken, if set, gets the invariants that do not hold.
	Broken func(error)
}

// Feeds is what the feeds of one worker's shards share.
type Feeds struct {
	Deps
	life context.Context
	end  context.CancelFunc
	// pumps has a *pump for each route.
	pumps           sync.Map
	cached, waiters atomic.Int64
	// refusals has the count of each master that had room at the last look. Only Run uses it.
	refusals map[string]uint64

	mu     sync.Mutex
	view   *record.View
	spaces map[string]*space // by prefix
}

// space is a worker's shards of one prefix.
type space struct {
	// shards is guarded by the lock of the Feeds.
	shards map[*Shard]struct{}
	terms  atomic.Pointer[terms]
	// kept sums progress.Log.Kept.
	kept      atomic.Int64
	relieving atomic.Bool
	// shortage is the last, if Redis has ever been full.
	shortage atomic.Pointer[shortage]
}

// terms are what a view says of a space.
type terms struct {
	progress.Wants
	shards int
	// share is this worker's part of the retention. Its shards draw on that together, so a hot one has nearly all of it.
	share int64
}

// New returns the feeds of a worker, which must be run.
func New(deps Deps) *Feeds {
	f := &Feeds{Deps: deps, spaces: map[string]*space{}}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// Run tends the feeds until ctx ends.
func (f *Feeds) Run(ctx context.Context) {
	defer f.end()
	for n := 1; f.Cadence.Tend > 0 && pause.For(ctx, f.Cadence.Tend); n++ {
		shards := f.subscribed()
		f.makeRoom(ctx, shards)
		for _, s := range shards {
			s.tend(n%tendsPerProbe == 0)
		}
	}
	<-ctx.Done()
}

// subscribed returns the shards that have a feed.
func (f *Feeds) subscribed() (shards []*Shard) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, sp := range f.spaces {
		for s := range sp.shards {
			if s.used.Load() {
				shards = append(shards, s)
			}
		}
	}
	return shards
}

// Follow brings every shard up to the latest view. Call it whenever that has changed.
func (f *Feeds) Follow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.follow()
}

func (f *Feeds) follow() {
	v := f.View()
	if v == f.view {
		return
	}
	f.view = v
	for prefix, sp := range f.spaces {
		now := f.termsOf(prefix)
		if was := sp.terms.Swap(now); slices.Equal(was.List, now.List) && was.Generation == now.Generation {
			continue
		}
		for s := range sp.shards {
			s.follow()
		}
	}
}

func (f *Feeds) termsOf(prefix string) *terms {
	v := f.view
	if v == nil || v.Spaces[prefix] == nil {
		return &terms{share: f.Retention}
	}
	t := &terms{Wants: progress.Wants{Generation: v.Spaces[prefix].Generation, Seq: v.Seq}, shards: len(v.Spaces[prefix].Shards), share: f.Retention}
	for _, name := range slices.Sorted(maps.Keys(v.Consumers)) {
		c := v.Consumers[name]
		for _, typ := range c.Types() {
			if known := v.Types[typ]; known != nil && known.Prefix == prefix {
				t.List = append(t.List, progress.Want{
					Consumer: name, Type: typ, Run: c.RunOf(typ), FromNow: c.StartsNow(v, typ), Waits: c.Paused || !hosted(v, name, typ),
				})
			}
		}
	}
	if len(t.List) > 0 {
		t.share /= int64(min(max(hostsOf(v, prefix), 1), t.shards))
	}
	return t
}

// hosted reports whether a batch would find a host, and come to the same place in each.
func hosted(v *record.View, consumer, typ string) bool {
	for _, m := range v.Members {
		if m.Takes(consumer, typ) && m.Is(record.Up) && !m.Unreachable {
			return len(v.Places(consumer, typ)) == 1
		}
	}
	return false
}

func hostsOf(v *record.View, prefix string) (n int) {
	for _, m := range v.Members {
		if m.Live() && m.Hosted(prefix) != nil {
			n++
		}
	}
	return n
}

func (f *Feeds) enter(s *Shard, prefix string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.follow()
	if s.space = f.spaces[prefix]; s.space == nil {
		s.space = &space{shards: map[*Shard]struct{}{}}
		s.space.terms.Store(f.termsOf(prefix))
		f.spaces[prefix] = s.space
	}
	s.space.shards[s] = struct{}{}
}

func (f *Feeds) leave(s *Shard) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(s.space.shards, s)
}

// Stats has an entry for each subscription of each open shard.
func (f *Feeds) Stats() (stats []telemetry.FeedStats) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, sp := range f.spaces {
		for s := range sp.shards {
			stats = append(stats, s.stats()...)
		}
	}
	return stats
}
