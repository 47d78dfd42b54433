package commit

import (
	"errors"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Outcome is what became of a turn that was handed to a Journal.
type Outcome uint8

const (
	// Applied says that Redis accepted the turn and all before it.
	Applied Outcome = iota
	// Dropped says that the turn was not applied, and never will be.
	Dropped
	// Unknown says that the turn was sent and may have been applied.
	Unknown
	// Conflict says that another worker had written the entity, so the turn was
	// not applied. Only a local region, which has no fence, can meet one.
	Conflict
)

// Waiter is told a turn's outcome, once. It must not block.
type Waiter interface{ Settled(Outcome) }

// The reasons for which a Journal takes no more turns.
var (
	ErrClosed  = errors.New("the shard is no longer owned")
	ErrStalled = errors.New("the shard's commits are failing")
	ErrFull    = errors.New("too many turns are waiting for their commit")
)

// Journal is the way from one owned shard to Redis. Turns settle in the order
// in which they were handed in, except that Close drops the unsent ones at once.
type Journal struct {
	c      *Committer
	shard  record.ShardKey
	onLost func()

	// The rest is guarded by c.mu.
	lane   *lane
	fence  record.Fence // as of the last acknowledged commit
	groups []*group     // only the first has been sent
	held   usage
	// scheduled says that the journal is ready, failed or in flight in its lane, or on its way to another.
	scheduled, inFlight bool
	stalled, closed     bool
}

// Admit returns the reason why no new turn should start now, or nil.
func (j *Journal) Admit() error {
	j.c.mu.Lock()
	defer j.c.mu.Unlock()
	switch {
	case j.closed:
		return ErrClosed
	case j.stalled:
		return ErrStalled
	case j.held.reaches(shardLimit), j.c.held.reaches(workerLimit), j.c.crowds(j.lane):
		return ErrFull
	}
	return nil
}

// Part is one turn's part of a commit. With no changes it is only checked against the fence.
type Part struct {
	// ID is the entity, and Base the version that its turn began from, for a journal that guards each entity by itself.
	ID, Base string
	Write    *record.Write
	Ops      []record.Op
	// Floor makes the shard's sequence at least this.
	Floor uint64
	// ReplyBytes is what the waiter holds on to meanwhile.
	ReplyBytes int
}

// Submit hands in a part, whose waiter may be nil. It returns false, and never calls w, if the journal is closed.
func (j *Journal) Submit(p Part, w Waiter) bool {
	return j.join(func(g *group) {
		g.bytes += p.ReplyBytes
		if p.Write != nil {
			g.bytes += put(&g.Writes, &g.writeAt, *p.Write, describeWrite)
		}
		for _, op := range p.Ops {
			g.bytes += put(&g.Ops, &g.opAt, op, describeOp)
		}
		g.Floor = max(g.Floor, p.Floor)
		g.waiters = append(g.waiters, w)
	})
}

// join adds to the next commit, unless the journal is closed.
func (j *Journal) join(add func(*group)) bool {
	j.c.mu.Lock()
	defer j.c.mu.Unlock()
	if j.closed {
		return false
	}
	g := j.openGroup()
	before := g.usage()
	add(g)
	after := g.usage()
	j.hold(usage{turns: after.turns - before.turns, bytes: after.bytes - before.bytes})
	return true
}

// Name tells the shard from all others of its cluster.
func (j *Journal) Name() string { return j.shard.Name() }

// Seq returns the shard's sequence as of its last acknowledged commit.
func (j *Journal) Seq() uint64 {
	j.c.mu.Lock()
	defer j.c.mu.Unlock()
	return j.fence.Seq
}

// Check tests the fence although no turn needs it, so that a shard which Redis
// has set back is lost now and not under its next write.
func (j *Journal) Check() { j.Submit(Part{}, nil) }

// Load reads an entity in the shard's next commit, so it sees the turns handed in so far.
// done must not block. After Close it is called only if that commit had been sent.
func (j *Journal) Load(id string, done func(storage.Loaded)) {
	j.join(func(g *group) { g.Loads, g.loads = append(g.Loads, id), append(g.loads, done) })
}

// Get is Load for fields, whose values are nil where they are absent.
func (j *Journal) Get(fields []string, done func([][]byte)) {
	j.join(func(g *group) { g.Gets, g.gets = append(g.Gets, fields), append(g.gets, done) })
}

// Range is Load for a part of the schedule or the queue. It is never put off to a later commit.
func (j *Journal) Range(r storage.Range, done func(storage.Ranged)) {
	j.join(func(g *group) { g.Ranges, g.ranges = append(g.Ranges, r), append(g.ranges, done) })
}

// answer passes on what a group has read, after its turns have settled.
func (j *Journal) answer(g *group, result storage.Result) {
	for i, loaded := range result.Loaded {
		if loaded.Deferred {
			j.Load(g.Loads[i], g.loads[i])
		} else {
			g.loads[i](loaded)
		}
	}
	for i, got := range result.Got {
		if got.Deferred {
			j.Get(g.Gets[i], g.gets[i])
		} else {
			g.gets[i](got.Values)
		}
	}
	for i, ranged := range result.Ranged {
		g.ranges[i](ranged)
	}
}

// Close drops the turns that were never sent and stops resending. An attempt
// that is on its way still gets its answer.
func (j *Journal) Close() {
	j.c.mu.Lock()
	ended := j.close()
	j.c.mu.Unlock()
	abandon(ended)
}

// close returns the groups that the caller must abandon, outside the lock.
func (j *Journal) close() []*group {
	if !j.closed {
		j.leave()
	}
	j.closed = true
	keep := 0
	if j.inFlight {
		keep = 1
	}
	ended := j.groups[keep:]
	j.groups = j.groups[:keep:keep]
	for _, g := range ended {
		j.release(g)
	}
	return ended
}

// openGroup returns the group that takes the next turn, and sees to its sending.
func (j *Journal) openGroup() *group {
	if n := len(j.groups); n > 0 {
		if g := j.groups[n-1]; !g.sent && !g.usage().reaches(batchLimit) {
			return g
		}
	}
	g := new(group)
	j.groups = append(j.groups, g)
	if !j.scheduled {
		j.schedule()
	}
	return g
}

func (j *Journal) hold(u usage) {
	j.held.add(u)
	j.c.held.add(u)
	if !j.closed {
		j.lane.held.add(u)
	}
}

func (j *Journal) release(g *group) {
	u := g.usage()
	j.hold(usage{turns: -u.turns, bytes: -u.bytes})
}
