package changefeed

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/changefeed/progress"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// drainPatience is how long a hand-off waits for a batch that is on its way.
const drainPatience = 500 * time.Millisecond

// Journal is the way to a shard's part of Redis; commit.Journal says how.
type Journal interface {
	Admit() error
	Refusal(id string) error
	Submit(p commit.Part, w commit.Waiter) bool
	Get(fields []string, done func([][]byte))
	Shard() record.ShardKey
}

// Tenure is one owner's time with one shard.
type Tenure struct {
	Token   string
	Journal Journal
	// KeyOf returns the form of a table's keys, or nil if the type does not declare that.
	KeyOf func(table string) key.Shape
}

// Shard is the feed of one Tenure.
type Shard struct {
	Tenure
	feeds  *Feeds
	space  *space
	number int
	ctx    context.Context // ends when it closes
	cancel context.CancelFunc
	// known says that log is set, and used that it has had a subscription. kept is the log's.
	known, used atomic.Bool
	kept        atomic.Int64

	mu  sync.Mutex
	log *progress.Log
	// early is what waits until the log is known.
	early []func()
	lanes []*lane
	cache cache
	// confirmed is when the fence was last seen to stand.
	confirmed time.Time
	// saveBy is when timer stores the positions, or zero. saving says that a commit of the feed's own is on its way.
	saveBy time.Time
	timer  *time.Timer
	saving bool
	// stopped ends the deliveries.
	stopped bool
}

// Open reads a shard's feed. Nothing may be submitted before WhenKnown has let it.
func (f *Feeds) Open(t Tenure) *Shard {
	prefix, number := t.Journal.Shard().Split()
	s := &Shard{Tenure: t, feeds: f, number: number, cache: cache{total: &f.cached, limit: f.CacheBytes}}
	s.ctx, s.cancel = context.WithCancel(f.life)
	f.enter(s, prefix)
	t.Journal.Get(record.FeedFields(), s.opened)
	return s
}

func (s *Shard) opened(stored [][]byte) {
	head, subscriptions, err := record.DecodeFeed(stored)
	if err != nil {
		s.feeds.Log.Error("a shard's change feed cannot be read, so its consumers get a snapshot", "shard", s.Journal.Shard().Name(), "error", err)
	}
	s.mu.Lock()
	s.log, s.confirmed = progress.Open(s.Token, head, subscriptions), time.Now()
	s.used.Store(stored[0] != nil)
	s.subscribe(err != nil)
	s.mu.Unlock()
	// A refused turn may have undone a lapse, and the next would do so again if it came first.
	s.feeds.relieve(s.space)
	s.mu.Lock()
	s.known.Store(true)
	early := s.early
	s.early = nil
	s.mu.Unlock()
	for _, f := range early {
		f()
	}
}

// Known reports whether the stored feed has been read. No turn can begin before that, since its change needs a number.
func (s *Shard) Known() bool { return s.known.Load() }

// WhenKnown calls f once the shard is Known.
func (s *Shard) WhenKnown(f func()) {
	s.mu.Lock()
	known := s.Known()
	if !known {
		s.early = append(s.early, f)
	}
	s.mu.Unlock()
	if known {
		f()
	}
}

// Submit hands the journal a turn's part, with what the feed stores of it.
func (s *Shard) Submit(p commit.Part, t *Turn, w commit.Waiter) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.log.Subs) == 0 {
		return s.Journal.Submit(p, w)
	}
	now := time.Now()
	p.Ops = append(make([]record.Op, 0, len(p.Ops)+2), p.Ops...)
	for _, change := range t.changes(now) {
		encoded := feed.Encode(change)
		op, kept := s.log.Append(encoded)
		if kept {
			p.Ops = append(p.Ops, op)
		}
		if kept && slices.ContainsFunc(s.lanes, (*lane).keepsUp) {
			s.cache.add(entry{s.log.Head.Point, op.Value[len(op.Value)-len(encoded):]})
		}
	}
	// A position that has waited half its time goes with this commit, which saves one of its own.
	all := !s.saveBy.IsZero() && s.saveBy.Sub(now) < s.feeds.Cadence.Save/2
	return s.commit(p, all, w)
}

// receipt is the waiter of a commit that has a part of the feed.
type receipt struct {
	shard *Shard
	progress.Receipt
	next commit.Waiter
}

func (r *receipt) Settled(o commit.Outcome) {
	if s := r.shard; o == commit.Applied {
		s.mu.Lock()
		s.log.Committed(r.Receipt)
		s.confirmed = time.Now()
		s.review()
		s.mu.Unlock()
	}
	if r.next != nil {
		r.next.Settled(o)
	}
}

// Drain ends the deliveries, and stores the positions, so that the next owner repeats nothing.
func (s *Shard) Drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	var sent []chan struct{}
	s.mu.Lock()
	s.stopped = true
	for _, l := range s.lanes {
		if l.answered != nil {
			sent = append(sent, l.answered)
		}
	}
	s.mu.Unlock()
	wait := func(c chan struct{}) {
		select {
		case <-c:
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	}
	for _, answered := range sent {
		wait(answered)
	}
	saved := make(chan struct{})
	s.mu.Lock()
	saves := s.used.Load() && s.mayWrite() && s.commit(commit.Part{Forced: true}, true, commit.WaiterFunc(func(commit.Outcome) { close(saved) }))
	s.mu.Unlock()
	if saves {
		wait(saved)
	}
}

// Close is safe at any moment.
func (s *Shard) Close() {
	s.cancel()
	s.feeds.leave(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	if s.timer != nil {
		s.timer.Stop()
	}
	for _, l := range s.lanes {
		l.end()
	}
	s.lanes = nil
	s.cache.dropUpTo(everything)
	s.space.kept.Add(-s.kept.Swap(0))
}

func (s *Shard) follow() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log != nil {
		s.subscribe(false)
	}
}

// tend does what no event brings about. With probe it asks each consumer for its position, which finds one that has gone back.
func (s *Shard) tend(probe bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		l.probe = l.probe || probe
	}
	s.subscribe(false)
}

func (s *Shard) stats() (stats []telemetry.FeedStats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log == nil {
		for _, w := range s.space.terms.Load().List {
			stats = append(stats, telemetry.FeedStats{Consumer: w.Consumer, Type: w.Type, Behind: 1})
		}
	}
	for _, l := range s.lanes {
		stats = append(stats, telemetry.FeedStats{Consumer: l.Consumer, Type: l.Type, Behind: l.Behind(s.log.Durable), Bytes: s.log.KeptFor(l.Sub)})
	}
	return stats
}

// The functions below are called under the lock.

// subscribe makes the lanes those that the view wants.
func (s *Shard) subscribe(lost bool) {
	if s.ctx.Err() != nil {
		return
	}
	s.log.Follow(s.space.terms.Load().Wants, lost)
	s.lanes = slices.DeleteFunc(s.lanes, func(l *lane) bool {
		gone := !slices.Contains(s.log.Subs, l.Sub)
		if gone {
			l.end()
		}
		return gone
	})
	for _, sub := range s.log.Subs {
		if !slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.Sub == sub }) {
			s.lanes = append(s.lanes, &lane{Sub: sub, shard: s, pump: s.feeds.pump(route{sub.Consumer, sub.Type}), probe: true})
			s.used.Store(true)
		}
	}
	s.review()
}

// review goes by levels: it starts whatever the feed needs now.
func (s *Shard) review() {
	if s.ctx.Err() != nil {
		return
	}
	s.account()
	switch now, patience := time.Now(), s.feeds.Cadence.Save; {
	case s.saving || s.stopped || !s.log.Unsaved() || !s.mayWrite():
	case s.log.Urgent() || patience == 0 || !s.saveBy.IsZero() && !now.Before(s.saveBy):
		s.saving = s.commit(commit.Part{Forced: true, Last: true}, true, commit.WaiterFunc(s.saved))
	case s.saveBy.IsZero():
		if s.saveBy = now.Add(patience); s.timer == nil {
			s.timer = time.AfterFunc(patience, s.ring)
		} else {
			s.timer.Reset(patience)
		}
	}
	taken := everything
	for _, l := range s.lanes {
		if l.review(); l.keepsUp() {
			taken = min(taken, l.N)
		}
	}
	s.cache.dropUpTo(taken)
}

// mayWrite is false while a commit of the feed's own would be refused, which would end the shard's memory.
func (s *Shard) mayWrite() bool {
	err := s.Journal.Refusal("")
	return err == nil || errors.Is(err, storage.ErrNoMemory)
}

func (s *Shard) commit(p commit.Part, all bool, w commit.Waiter) bool {
	r := &receipt{shard: s, next: w}
	p.Ops, r.Receipt = s.log.Commit(p.Ops, all)
	if all || !s.log.Unsaved() {
		s.saveBy = time.Time{}
	}
	s.account()
	return s.Journal.Submit(p, r)
}

// account holds the space to its share.
func (s *Shard) account() {
	if s.feeds.Broken != nil {
		if err := s.log.Check(); err != nil {
			s.feeds.Broken(err)
		}
	}
	if s.ctx.Err() != nil {
		return
	}
	kept := s.log.Kept()
	s.space.kept.Add(kept - s.kept.Swap(kept))
	if s.space.excess() != "" && s.space.relieving.CompareAndSwap(false, true) {
		go func() {
			defer s.space.relieving.Store(false)
			s.feeds.relieve(s.space)
		}()
	}
}

// These two take the lock.

func (s *Shard) saved(o commit.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.saving = o != commit.Applied; !s.saving { // after any other outcome the shard closes
		s.review()
	}
}

func (s *Shard) ring() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.review()
}
