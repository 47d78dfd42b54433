package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// A master that has refused a write is tried after firstTry, and then every nextTry. The first
	// pause is longer, since a Redis at its limit takes a few writes and refuses again.
	firstTry = 200 * time.Millisecond
	nextTry  = 50 * time.Millisecond
	// TroubleAfter is how long a shard's commits fail before that counts as trouble.
	TroubleAfter = time.Second
)

// master is what a Committer knows of one Redis master.
type master struct {
	name  string
	large *semaphore.Weighted

	// These are guarded by the Committer's mu.
	refusal  error
	warnedAt time.Time
	// distance is the shortest round trip of a commit that it has answered, or zero before the first.
	distance time.Duration
}

// master is called under the lock.
func (c *Committer) master(name string) *master {
	if c.masters[name] == nil {
		c.masters[name] = &master{name: name, large: semaphore.NewWeighted(largeAtOnce)}
	}
	return c.masters[name]
}

// mayWarn spaces the warnings about a lasting failure. It is called under the lock.
func (m *master) mayWarn() bool {
	if time.Since(m.warnedAt) < logEvery {
		return false
	}
	m.warnedAt = time.Now()
	return true
}

// Refusal returns how the master of a shard has lately refused writes, or nil. A write that would meet
// that is best refused before it is made, since nothing must then be undone and its outcome is known.
func (c *Committer) Refusal(shard record.ShardKey) error {
	if c.refusing.Load() == 0 {
		return nil
	}
	name := c.laneOf(shard)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.master(name).refusal
}

// Refused notes that the master of a shard has refused a write. That stands until it takes one again.
func (c *Committer) Refused(shard record.ShardKey, refusal error) {
	name := c.laneOf(shard)
	c.mu.Lock()
	m := c.master(name)
	if c.start == nil {
		c.mu.Unlock()
		return
	}
	first := m.refusal == nil
	m.refusal = refusal
	if first {
		c.refusing.Add(1)
		c.start(func(ctx context.Context) { c.awaitWrites(ctx, m, shard) })
	}
	warns := first && m.mayWarn()
	c.mu.Unlock()
	if warns {
		c.log.Error("Redis has refused a write, so this worker refuses writes until Redis takes one again", "error", refusal)
	}
}

// awaitWrites lifts a master's refusal once it takes a write, or no longer has the shard.
func (c *Committer) awaitWrites(ctx context.Context, m *master, shard record.ShardKey) {
	for wait := firstTry; pause.For(ctx, wait) && c.laneOf(shard) == m.name; wait = nextTry {
		trying, cancel := context.WithTimeout(ctx, c.Patience(0, 0))
		err := c.store.TryWrite(trying, shard)
		cancel()
		if !storage.IsRefusal(err) {
			// After any other failure commits wait, as they do for a Redis that is away.
			break
		}
		c.mu.Lock()
		m.refusal = err
		c.mu.Unlock()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.refusal = nil
	c.refusing.Add(-1)
}

// Trouble returns why some of the worker's shards cannot commit, as far as their own commits have shown, or nil.
func (c *Committer) Trouble() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.masters {
		if m.refusal != nil {
			return m.refusal
		}
	}
	for j := range c.stalled {
		if lasted := time.Since(j.failingSince); lasted >= TroubleAfter {
			return fmt.Errorf("the commits of %s have failed for %s: %w", j.Name(), lasted.Round(time.Second), j.failure)
		}
	}
	return nil
}

// TryWrites finds the trouble that no commit has met yet, by a write on each master that has one of the worker's shards,
// or of those that it writes without a journal.
func (c *Committer) TryWrites(ctx context.Context, unowned []record.ShardKey) error {
	shards := map[string]record.ShardKey{}
	for _, shard := range unowned {
		shards[c.laneOf(shard)] = shard
	}
	c.mu.Lock()
	for _, l := range c.lanes {
		shards[l.name.master] = l.shard
	}
	c.mu.Unlock()
	failures := make(chan error, len(shards))
	for _, shard := range shards {
		go func() { failures <- c.store.TryWrite(ctx, shard) }()
	}
	var all error
	for range shards {
		all = errors.Join(all, <-failures)
	}
	return all
}
