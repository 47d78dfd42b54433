// Package commit is the fenced group commit. It gathers the turns of all of a
// worker's shards, sends them in one script call, and tells each turn its
// outcome. No timer delays a lone write: a batch is whatever gathered while the
// one before it was on its way. Each master has a lane, with a batch of its own,
// and a second for commits that move many bytes.
package commit

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// usage counts turns and loads that wait for Redis, and their bytes.
type usage struct{ turns, bytes int }

func (u *usage) add(v usage)             { u.turns, u.bytes = u.turns+v.turns, u.bytes+v.bytes }
func (u usage) reaches(limit usage) bool { return u.turns >= limit.turns || u.bytes >= limit.bytes }

var (
	// A group or a batch that reaches batchLimit takes no more.
	batchLimit = usage{turns: 1024, bytes: 4 << 20}
	// Admit refuses new turns at workerLimit, or where one shard has its part of that.
	workerLimit = usage{turns: 65536, bytes: 256 << 20}
)

// shardPart is what one shard may hold of a worker's limit.
func shardPart(limit usage) usage { return usage{turns: limit.turns / 8, bytes: limit.bytes / 4} }

const (
	firstRetry = 5 * time.Millisecond
	lastRetry  = 200 * time.Millisecond
	// lastHeldRetry takes the place of lastRetry while only an export makes commits wait.
	lastHeldRetry = 20 * time.Millisecond
	// logEvery spaces the warnings about a lasting failure.
	logEvery = 5 * time.Second
)

// Store is where commits go.
type Store interface {
	Commit(ctx context.Context, batch []storage.Commit) []storage.Result
	TryWrite(ctx context.Context, shard record.ShardKey) error
}

// Laned is a Store with several masters, each of which gets a lane.
type Laned interface {
	// Lane names the master that has the shard now. It does not block.
	Lane(record.ShardKey) string
}

// Committer sends the commits of one worker.
type Committer struct {
	store  Store
	laneOf func(record.ShardKey) string
	tel    *telemetry.Telemetry
	log    *slog.Logger

	limit usage

	// refusing counts the masters that have a refusal, so that a turn needs no lock to learn that none has.
	refusing atomic.Int32

	mu      sync.Mutex
	lanes   map[laneName]*lane // those with an open journal
	masters map[string]*master
	stalled map[*Journal]struct{}
	start   func(func(context.Context)) // nil unless Run runs
	held    usage
}

// New returns a Committer, which sends nothing until it is run.
func New(s Store, tel *telemetry.Telemetry, log *slog.Logger) *Committer {
	c := &Committer{
		store: s, laneOf: func(record.ShardKey) string { return "" }, tel: tel, log: log, limit: workerLimit,
		lanes: map[laneName]*lane{}, masters: map[string]*master{}, stalled: map[*Journal]struct{}{},
	}
	if laned, ok := s.(Laned); ok {
		c.laneOf = laned.Lane
	}
	return c
}

// LimitBytes sets how many bytes may wait for Redis. Call it before Open.
func (c *Committer) LimitBytes(n int) { c.limit.bytes = n }

// Open starts the journal of a shard just acquired under fence. If the fence ever refuses it,
// or Redis one of its writes, the journal closes and calls onLost, which must not block.
func (c *Committer) Open(shard record.ShardKey, fence record.Fence, onLost func()) *Journal {
	j, name := &Journal{c: c, shard: shard, fence: fence, onLost: onLost, large: semaphore.NewWeighted(largeOfOne)}, c.laneOf(shard)
	j.open, j.end = context.WithCancel(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	j.enter(laneName{master: name})
	return j
}

// Run sends batches until ctx ends. Close the journals first.
func (c *Committer) Run(ctx context.Context) {
	var lanes sync.WaitGroup
	c.mu.Lock()
	c.start = func(loop func(context.Context)) { lanes.Go(func() { loop(ctx) }) }
	for _, l := range c.lanes {
		c.start(l.run)
	}
	c.mu.Unlock()
	<-ctx.Done()
	c.mu.Lock()
	c.start = nil
	c.mu.Unlock()
	lanes.Wait()
}

// send sends one batch, and returns the longest pause for the journals that
// now wait to try again, or zero if none does.
func (c *Committer) send(ctx context.Context, l *lane) (longestPause time.Duration) {
	journals, batch, load := c.take(l)
	if len(batch) > 0 {
		began := time.Now()
		deadline := began.Add(c.Patience(load.moved, load.misses))
		ctx, cancel := context.WithDeadline(ctx, deadline)
		results := c.store.Commit(ctx, batch)
		cancel()
		took := time.Since(began)
		c.tel.Batch(load.turns, took)
		if results[0].Err == nil {
			c.mu.Lock()
			l.master.distance = min(cmp.Or(l.master.distance, took), took)
			c.mu.Unlock()
		}
		missed := l.pace.after(deadline, results)
		for i, j := range journals {
			c.finish(l, j, results[i], missed)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case len(l.failed) == 0:
		return 0
	case slices.ContainsFunc(l.failed, func(j *Journal) bool { return j.stalled() }):
		return lastRetry
	}
	return lastHeldRetry
}

// batchLoad is what a batch asks of Redis.
type batchLoad struct {
	usage
	// moved is the bytes that are known to travel, and misses the most attempts that any of its commits has run out of time in.
	moved, misses int
}

// take makes a batch of the first group of each journal that is ready.
func (c *Committer) take(l *lane) (journals []*Journal, batch []storage.Commit, load batchLoad) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting, readers := l.ready, 0
	l.ready = make([]*Journal, 0, len(waiting))
	journals, batch = waiting[:0], make([]storage.Commit, 0, len(waiting))
	for _, j := range waiting {
		switch {
		case j.closed:
		case !l.name.bulk && j.groups[0].moved() >= bulkBytes:
			j.moveTo(laneName{l.name.master, true})
			j.schedule()
		case load.reaches(l.pace.batchLimit(max(load.misses, j.groups[0].misses))):
			j.schedule()
		default:
			g := j.groups[0]
			if !g.sent {
				g.seal(j)
			}
			j.inFlight = true
			load.add(g.usage())
			load.moved, load.misses = load.moved+g.moved(), max(load.misses, g.misses)
			journals, batch = append(journals, j), append(batch, g.attempt())
			if g.hasUnsizedReads() {
				readers++
			}
		}
	}
	for i, j := range journals {
		if j.groups[0].hasUnsizedReads() {
			batch[i].Budget = l.pace.readBudget(readers, load.misses)
		}
	}
	return journals, batch, load
}

// finish acts on the answer to a journal's first group. missed says that its batch ran out of time.
func (c *Committer) finish(l *lane, j *Journal, result storage.Result, missed bool) {
	name := laneName{master: c.laneOf(j.shard)}
	if storage.IsRefusal(result.Err) {
		c.Refused(j.shard, result.Err)
	}
	c.mu.Lock()
	j.inFlight = false
	g, fence, wasClosed := j.groups[0], j.fence, j.closed
	g.unsure = g.unsure || !result.Held || result.Repeated
	passed := result.Err == nil && !result.Fenced && !result.Held
	switch {
	case passed && !g.voiding():
		c.accept(l, j, name, result)
	case !wasClosed && g.afterRefusal(result):
		j.stall(cmp.Or(result.Err, j.failure))
		j.resume(name)
		c.mu.Unlock()
	case passed || result.Fenced || wasClosed || g.cannotVoid(result):
		if !wasClosed && !result.Fenced {
			j.bequeath(g, passed)
		}
		g.unsure = g.unsure && !passed
		ended := j.close()
		c.mu.Unlock()
		if result.Fenced {
			c.reportFenced(j.shard, fence, result.Found)
		}
		if !wasClosed {
			j.onLost()
		}
		abandon(ended)
	default:
		if missed {
			g.misses++
		}
		hopeless := j.shedSized(g)
		// A held shard goes on taking turns, which wait behind this commit.
		j.stall(result.Err)
		// It waits in the lane that sends it, whose pauses grow with the failures.
		j.moveTo(laneName{name.master, l.name.bulk})
		j.lane.failed = append(j.lane.failed, j)
		if j.lane != l {
			j.lane.signal()
		}
		warns := !result.Held && !g.voiding() && j.lane.master.mayWarn()
		c.mu.Unlock()
		if warns {
			c.log.Warn("a commit failed and will be sent again", "error", result.Err)
		}
		for _, done := range hopeless {
			done(storage.Got{Deferral: storage.Deferral{Deferred: true}})
		}
	}
}

// accept settles a journal's first group, which has passed. It is called under the lock, and releases it.
func (c *Committer) accept(l *lane, j *Journal, name laneName, result storage.Result) {
	g, stays := j.groups[0], name == l.name
	j.groups = slices.Delete(j.groups, 0, 1)
	j.release(g)
	j.fence = g.After()
	j.stall(nil)
	if stays {
		j.resume(name)
	}
	c.mu.Unlock()
	g.settle(Applied)
	j.answer(g, result)
	if !stays {
		// No sooner, or the other lane's goroutine could settle the next group before this one.
		c.mu.Lock()
		j.resume(name)
		c.mu.Unlock()
	}
}

// resume moves a journal whose attempt has ended to the named lane, and schedules its first group there.
func (j *Journal) resume(name laneName) {
	j.moveTo(name)
	j.scheduled = false
	if len(j.groups) > 0 {
		j.schedule()
	}
}

func (c *Committer) reportFenced(shard record.ShardKey, expected, found record.Fence) {
	c.tel.Fenced()
	if found.Seq < expected.Seq {
		c.tel.Rollback()
		c.log.Error("Redis went back in time and lost acknowledged commits; dropping the shard's memory",
			"shard", shard, "acknowledged", expected.Seq, "found", found.Seq)
		return
	}
	c.log.Info("the fence refused a commit; dropping the shard's memory", "shard", shard)
}
