// Package commit is the fenced group commit. It gathers the turns of all of a
// worker's shards, sends them in one script call, and tells each turn its
// outcome. No timer delays a lone write: a batch is whatever gathered while the
// one before it was on its way. On a Redis Cluster each master has a lane, with
// a batch of its own.
package commit

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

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
	// At these two, Admit refuses new turns.
	shardLimit  = usage{turns: 8192, bytes: 64 << 20}
	workerLimit = usage{turns: 65536, bytes: 256 << 20}
)

const (
	// A batch is sent again after attemptTimeout, and a second more for each
	// slowBytes that it writes.
	attemptTimeout = 2 * time.Second
	slowBytes      = 4 << 20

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

	mu    sync.Mutex
	lanes map[string]*lane // those with an open journal
	start func(*lane)      // nil unless Run runs
	held  usage
}

// New returns a Committer, which sends nothing until it is run.
func New(s Store, tel *telemetry.Telemetry, log *slog.Logger) *Committer {
	c := &Committer{store: s, laneOf: func(record.ShardKey) string { return "" }, tel: tel, log: log, lanes: map[string]*lane{}}
	if laned, ok := s.(Laned); ok {
		c.laneOf = laned.Lane
	}
	return c
}

// Open starts the journal of a shard just acquired under fence. If the fence
// ever refuses it, the journal closes and calls onLost, which must not block.
func (c *Committer) Open(shard record.ShardKey, fence record.Fence, onLost func()) *Journal {
	j, name := &Journal{c: c, shard: shard, fence: fence, onLost: onLost}, c.laneOf(shard)
	c.mu.Lock()
	defer c.mu.Unlock()
	j.enter(name)
	return j
}

// Run sends batches until ctx ends. Close the journals first.
func (c *Committer) Run(ctx context.Context) {
	var lanes sync.WaitGroup
	c.mu.Lock()
	c.start = func(l *lane) { lanes.Go(func() { c.runLane(ctx, l) }) }
	for _, l := range c.lanes {
		c.start(l)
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
	journals, batch, size := c.take(l)
	if len(batch) > 0 {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout+time.Duration(size.bytes/slowBytes)*time.Second)
		began := time.Now()
		results := c.store.Commit(ctx, batch)
		cancel()
		c.tel.Batch(size.turns, time.Since(began))
		for i, j := range journals {
			c.finish(l, j, results[i])
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case len(l.failed) == 0:
		return 0
	case slices.ContainsFunc(l.failed, func(j *Journal) bool { return j.stalled }):
		return lastRetry
	}
	return lastHeldRetry
}

// take makes a batch of the first group of each journal that is ready.
func (c *Committer) take(l *lane) (journals []*Journal, batch []storage.Commit, size usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := l.ready
	l.ready = make([]*Journal, 0, len(waiting))
	journals, batch = waiting[:0], make([]storage.Commit, 0, len(waiting))
	for _, j := range waiting {
		switch {
		case j.closed:
		case size.reaches(batchLimit):
			j.schedule()
		default:
			g := j.groups[0]
			g.sent, j.inFlight = true, true
			size.add(g.usage())
			journals = append(journals, j)
			g.Shard, g.Fence = j.shard, j.fence
			batch = append(batch, g.Commit)
		}
	}
	return journals, batch, size
}

// finish acts on the answer to a journal's first group.
func (c *Committer) finish(l *lane, j *Journal, result storage.Result) {
	name := c.laneOf(j.shard)
	c.mu.Lock()
	j.inFlight = false
	fence, wasClosed := j.fence, j.closed
	if !result.Held || result.Repeated {
		j.groups[0].unsure = true
	}
	switch {
	case result.Err == nil && !result.Fenced && !result.Held:
		g, stays := j.pop(), name == l.name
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
	case result.Fenced || wasClosed:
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
		// A held shard goes on taking turns, which wait behind this commit.
		j.stalled = !result.Held
		j.moveTo(name)
		j.lane.failed = append(j.lane.failed, j)
		if j.lane != l {
			j.lane.signal()
		}
		c.mu.Unlock()
		if !result.Held && time.Since(l.warnedAt) >= logEvery {
			l.warnedAt = time.Now()
			c.log.Warn("a commit failed and will be sent again", "error", result.Err)
		}
	}
}

// pop removes the first group, which Redis has accepted.
func (j *Journal) pop() *group {
	g := j.groups[0]
	j.groups = slices.Delete(j.groups, 0, 1)
	j.release(g)
	j.fence = g.After()
	j.stalled = false
	return g
}

// resume is called after pop. It moves the journal to the named lane, and schedules its next group there.
func (j *Journal) resume(name string) {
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
