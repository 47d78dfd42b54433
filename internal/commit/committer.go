// Package commit is the fenced group commit. It gathers the turns of all of a
// worker's shards, sends them in one script call, and tells each turn its
// outcome. No timer delays a lone write: a batch is whatever gathered while the
// one before it was on its way.
package commit

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/telemetry"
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
	// logEvery spaces the warnings about a lasting failure.
	logEvery = 5 * time.Second
)

// Store is where commits go.
type Store interface {
	Commit(ctx context.Context, batch []store.Commit) []store.Result
}

// Committer sends the commits of one worker.
type Committer struct {
	store Store
	tel   *telemetry.Telemetry
	log   *slog.Logger
	wake  chan struct{}

	mu     sync.Mutex
	ready  []*Journal // with a group to send, oldest first
	failed []*Journal // with a group to send again, after a pause
	held   usage

	warnedAt time.Time // used by Run alone
}

// New returns a Committer, which sends nothing until it is run.
func New(s Store, tel *telemetry.Telemetry, log *slog.Logger) *Committer {
	return &Committer{store: s, tel: tel, log: log, wake: make(chan struct{}, 1)}
}

// Open starts the journal of a shard just acquired under fence. If the fence
// ever refuses it, the journal closes and calls onLost, which must not block.
func (c *Committer) Open(shard store.ShardKey, fence store.Fence, onLost func()) *Journal {
	return &Journal{c: c, shard: shard, fence: fence, onLost: onLost}
}

func (c *Committer) schedule(j *Journal) {
	j.scheduled = true
	c.ready = append(c.ready, j)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Run sends batches until ctx ends. Close the journals first.
func (c *Committer) Run(ctx context.Context) {
	var retry <-chan time.Time
	pause := firstRetry
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
			// Turns that are about to finish get into this batch.
			runtime.Gosched()
		case <-retry:
			retry = nil
			c.mu.Lock()
			for _, j := range c.failed {
				c.schedule(j)
			}
			c.failed = nil
			c.mu.Unlock()
		}
		failing := c.send(ctx)
		if !failing {
			pause = firstRetry
		} else if retry == nil {
			retry = time.After(pause)
			pause = min(2*pause, lastRetry)
		}
	}
}

// send sends one batch, and reports whether any journal now waits to try again.
func (c *Committer) send(ctx context.Context) (failing bool) {
	journals, batch, size := c.take()
	if len(batch) > 0 {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout+time.Duration(size.bytes/slowBytes)*time.Second)
		began := time.Now()
		results := c.store.Commit(ctx, batch)
		cancel()
		c.tel.Batch(size.turns, time.Since(began))
		for i, j := range journals {
			c.finish(j, results[i])
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.failed) > 0
}

// take makes a batch of the first group of each journal that is ready.
func (c *Committer) take() (journals []*Journal, batch []store.Commit, size usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.ready
	c.ready = make([]*Journal, 0, len(waiting))
	journals, batch = waiting[:0], make([]store.Commit, 0, len(waiting))
	for _, j := range waiting {
		switch {
		case j.closed:
		case size.reaches(batchLimit):
			c.schedule(j)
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
func (c *Committer) finish(j *Journal, result store.Result) {
	c.mu.Lock()
	j.inFlight = false
	fence, wasClosed := j.fence, j.closed
	switch {
	case result.Err == nil && !result.Fenced:
		g := j.pop()
		c.mu.Unlock()
		g.settle(Applied)
		j.answer(g, result)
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
		j.stalled = true
		c.failed = append(c.failed, j)
		c.mu.Unlock()
		if time.Since(c.warnedAt) >= logEvery {
			c.warnedAt = time.Now()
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
	j.stalled, j.scheduled = false, false
	if len(j.groups) > 0 {
		j.c.schedule(j)
	}
	return g
}

func (c *Committer) reportFenced(shard store.ShardKey, expected, found store.Fence) {
	c.tel.Fenced()
	if found.Seq < expected.Seq {
		c.tel.Rollback()
		c.log.Error("Redis went back in time and lost acknowledged commits; dropping the shard's memory",
			"shard", shard, "acknowledged", expected.Seq, "found", found.Seq)
		return
	}
	c.log.Info("the fence refused a commit; dropping the shard's memory", "shard", shard)
}
