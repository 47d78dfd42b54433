package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	errNoAnswer = errors.New("the store did not answer")
	errDamaged  = errors.New("the stored state is damaged")
)

// connection is the store as one process sees it. What it does not replace, only an operator asks for.
type connection struct {
	*memory.Store
	*process
}

func (p *process) connect() storage.Store { return &connection{p.world.data.Connect(), p} }

// reachable is called under the lock.
func (c *connection) reachable() bool { return c.cutOff+c.world.away == 0 && !c.dead() }

// travel takes as long as a request or its answer does, and reports whether that arrives.
func (c *connection) travel(ctx context.Context) (arrives bool) {
	w := c.world
	w.pass(c.alive, func() bool { return c.paused == 0 })
	latency := w.roll(100*time.Microsecond, 2*time.Millisecond)
	w.locked(func() { arrives = c.reachable() && !c.Closed() })
	if !arrives {
		latency *= 200
	}
	return sleep(ctx, latency) && arrives
}

// A fate is what becomes of a request.
type fate string

const (
	answered    fate = ""
	lost        fate = "lost"
	unanswered  fate = "unanswered"
	late        fate = "late"
	doubled     fate = "doubled"
	doubledLate fate = "doubled late"
)

// request carries out do, under the lock, as often and as late as the weather has it.
func request[T any](ctx context.Context, c *connection, do func(*memory.Store) (T, error)) (result T, err error) {
	w := c.world
	var none T
	if !c.travel(ctx) {
		return none, errNoAnswer
	}
	f := answered
	w.locked(func() {
		if w.unsteady > 0 && w.dice.IntN(3) == 0 {
			f = oneOf(w.dice, lost, unanswered, late, doubled, doubledLate)
			w.result.Counts["request "+string(f)]++
		}
		if f == doubled {
			_, _ = do(w.store) // the second copy's answer is the one that arrives
		}
		if f != lost && f != late {
			result, err = do(w.store)
		}
	})
	if f == late || f == doubledLate {
		// It outlives its process, too.
		w.locked(func() { w.lateCopies++ })
		time.AfterFunc(w.roll(0, 2*leaseTTL), func() {
			w.locked(func() {
				_, _ = do(w.store)
				w.lateCopies--
			})
		})
	}
	if !c.travel(ctx) || f == lost || f == unanswered || f == late {
		return none, errNoAnswer
	}
	return result, err
}

// each is request for a batch, which gives each of its items the failure.
func each[In, Out any](ctx context.Context, c *connection, items []In, do func(*memory.Store, In) Out, failed func(error) Out) []Out {
	items = slices.Clone(items)
	results, err := request(ctx, c, func(s *memory.Store) (results []Out, _ error) {
		for _, item := range items {
			results = append(results, do(s, item))
		}
		return results, nil
	})
	if err != nil {
		return slices.Repeat([]Out{failed(err)}, len(items))
	}
	return results
}

func (c *connection) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	w := c.world
	return each(ctx, c, batch, func(s *memory.Store, commit storage.Commit) storage.Result {
		// The store looks at the fence first, so a repeat of a commit that has landed is never refused.
		if err := w.refusal(commit.Forced); err != nil && commit.After() != commit.Fence && stands(ctx, s, commit) {
			return storage.Result{Err: err}
		}
		result := s.Commit(ctx, []storage.Commit{commit})[0]
		if result.Fenced && w.Unfenced {
			commit.Fence = result.Found
			result = s.Commit(ctx, []storage.Commit{commit})[0]
		}
		if !result.Fenced {
			w.passed(&commit)
		}
		if c.unheard > 0 {
			return storage.Result{Err: errNoAnswer}
		}
		for i := range result.Loaded {
			if e := w.entities[address{typeOf(commit.Shard), commit.Loads[i]}]; e != nil && e.spoil != nil {
				e.spoil(&result.Loaded[i])
			}
		}
		return result
	}, func(err error) storage.Result { return storage.Result{Err: err} })
}

// refusal is what the store says to a write. The caller holds the lock.
func (w *world) refusal(forced bool) error {
	switch {
	case w.refusing > 0:
		return storage.ErrNoWrites
	case w.full > 0 && !forced:
		return storage.ErrNoMemory
	}
	return nil
}

// stands reports whether a commit's fence is the shard's.
func stands(ctx context.Context, s *memory.Store, c storage.Commit) bool {
	return !s.Commit(ctx, []storage.Commit{{Shard: c.Shard, Fence: c.Fence}})[0].Fenced
}

func (c *connection) TryWrite(ctx context.Context, _ record.ShardKey) error {
	_, err := request(ctx, c, func(*memory.Store) (struct{}, error) { return struct{}{}, c.world.refusal(false) })
	return err
}

func (c *connection) Local(ctx context.Context, generation uint64, ops []storage.LocalOp) []storage.LocalResult {
	return each(ctx, c, ops, func(s *memory.Store, op storage.LocalOp) storage.LocalResult {
		if err := c.world.refusal(op.Write != nil && op.Write.Version == ""); err != nil && op.Write != nil {
			return storage.LocalResult{Err: err}
		}
		result := s.Local(ctx, generation, []storage.LocalOp{op})[0]
		if op.Write != nil && result.Err == nil && !result.Conflict && !result.Reshaped {
			c.world.written(address{typeOf(op.Shard), op.ID}, op.Write)
		}
		return result
	}, func(err error) storage.LocalResult { return storage.LocalResult{Err: err} })
}

func (c *connection) Acquire(ctx context.Context, owner string, claims []storage.Claim) []storage.Acquisition {
	return each(ctx, c, claims, func(s *memory.Store, claim storage.Claim) storage.Acquisition {
		if err := c.world.refusal(true); err != nil {
			return storage.Acquisition{Err: err}
		}
		return s.Acquire(ctx, owner, []storage.Claim{claim})[0]
	}, func(err error) storage.Acquisition { return storage.Acquisition{Err: err} })
}

func (c *connection) Walk(ctx context.Context, shard record.ShardKey, kinds, cursor string) ([]string, string, error) {
	type step struct {
		fields []string
		next   string
	}
	taken, err := request(ctx, c, func(s *memory.Store) (taken step, err error) {
		taken.fields, taken.next, err = s.Walk(ctx, shard, kinds, cursor)
		return taken, err
	})
	return taken.fields, taken.next, err
}

// Peek reads each shard at a moment of its own, as Redis Cluster does.
func (c *connection) Peek(ctx context.Context, looks []storage.Look) (all []storage.Reads, _ error) {
	for look := range slices.Chunk(looks, 1) {
		found, err := request(ctx, c, func(s *memory.Store) ([]storage.Reads, error) { return s.Peek(ctx, look) })
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// ReadIndex reads each shard at a moment of its own, as Redis Cluster does.
func (c *connection) ReadIndex(ctx context.Context, index string, looks []storage.IndexLook) (reads []storage.IndexRead, _ error) {
	for _, look := range looks {
		for shard := range slices.Chunk(look.Shards, 1) {
			read, err := request(ctx, c, func(s *memory.Store) ([]storage.IndexRead, error) {
				return s.ReadIndex(ctx, index, []storage.IndexLook{{Shards: shard, Range: look.Range}})
			})
			if err != nil {
				return nil, err
			}
			reads = append(reads, read...)
		}
	}
	return reads, nil
}

// hears waits while the process is deaf.
func (c *connection) hears(ctx context.Context) bool {
	return c.world.pass(ctx, func() bool { return c.deaf == 0 || c.dead() })
}

func (c *connection) Snapshot(ctx context.Context) (*record.View, error) {
	c.hears(ctx)
	return request(ctx, c, func(s *memory.Store) (*record.View, error) { return s.Snapshot(ctx) })
}

// Follow fails as soon as the store is out of reach, as a broken connection does.
func (c *connection) Follow(ctx context.Context, v *record.View) (*record.View, error) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		c.world.pass(following, func() bool { return !c.reachable() })
	}()
	next, err := c.Store.Follow(following, v)
	if err != nil || !c.hears(ctx) || !c.travel(ctx) {
		return nil, errNoAnswer
	}
	return next, nil
}

func (c *connection) Apply(ctx context.Context, change *record.ViewChange) (bool, uint64, error) {
	type outcome struct {
		applied bool
		seq     uint64
	}
	sent := *change
	o, err := request(ctx, c, func(s *memory.Store) (o outcome, err error) {
		o.applied, o.seq, err = s.Apply(ctx, &sent)
		return o, err
	})
	return o.applied, o.seq, err
}

func (c *connection) Beat(ctx context.Context, uid string, after time.Duration) (map[string]int64, error) {
	defer c.hears(ctx)
	return request(ctx, c, func(s *memory.Store) (map[string]int64, error) { return s.Beat(ctx, uid, after) })
}

func (c *connection) Report(ctx context.Context, report storage.Report, ttl time.Duration) error {
	_, err := request(ctx, c, func(s *memory.Store) (struct{}, error) { return struct{}{}, s.Report(ctx, report, ttl) })
	return err
}

func (c *connection) Reports(ctx context.Context) ([]storage.Report, error) {
	return request(ctx, c, func(s *memory.Store) ([]storage.Report, error) { return s.Reports(ctx) })
}

func (c *connection) Timed(ctx context.Context, step storage.LockStep, claim storage.TimedClaim) (bool, error) {
	return request(ctx, c, func(s *memory.Store) (bool, error) { return s.Timed(ctx, step, claim) })
}

func (c *connection) MarkRuns(ctx context.Context, process string, steps []storage.RunStep) ([]int, error) {
	return request(ctx, c, func(s *memory.Store) ([]int, error) {
		others, err := s.MarkRuns(ctx, process, steps)
		c.world.log.Info("marks", "process", c.name, "steps", steps, "others", others)
		for i, step := range steps {
			if step.Verb == storage.BeginRun || step.Verb == storage.TryRun && others[i] == 0 {
				c.marked[step.Message] = true
			}
			for _, p := range c.world.processes {
				if step.Verb == storage.EndRun && p.marked[step.Message] {
					p.marked[step.Message] = false
				}
			}
		}
		return others, err
	})
}

func (c *connection) StepPermits(ctx context.Context, steps []storage.PermitStep) ([]int, error) {
	c.world.locked(func() { c.world.lastPermit = time.Now() })
	return request(ctx, c, func(s *memory.Store) ([]int, error) { return s.StepPermits(ctx, steps) })
}
