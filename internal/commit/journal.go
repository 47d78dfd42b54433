package commit

import (
	"errors"

	"github.com/shardkeel/shardkeel/internal/store"
)

// Outcome is what became of a turn that was handed to a Journal.
type Outcome uint8

const (
	// Applied says that Redis accepted the turn and all before it.
	Applied Outcome = iota
	// Dropped says that the turn was never sent, and never will be.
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
	shard  store.ShardKey
	onLost func()

	// The rest is guarded by c.mu.
	fence  store.Fence // as of the last acknowledged commit
	groups []*group    // only the first has been sent
	held   usage
	// scheduled says that the journal is in c.ready, in c.failed or in flight.
	scheduled, inFlight bool
	stalled, closed     bool
}

// group is what goes to Redis as one commit. Once sent it never changes, so no
// other payload is ever sent under its token and sequence.
type group struct {
	writes  []store.Write
	index   map[string]int // of writes, once there are too many to search
	waiters []Waiter
	loadIDs []string
	loads   []func(store.Loaded)
	bytes   int
	sent    bool
}

func (g *group) usage() usage { return usage{turns: len(g.waiters) + len(g.loads), bytes: g.bytes} }

// put adds a write, in place of an earlier one to its id, and returns the growth in bytes.
func (g *group) put(w store.Write) int {
	const searchUpTo = 8
	at, found := g.index[w.ID]
	for i := 0; g.index == nil && !found && i < len(g.writes); i++ {
		at, found = i, g.writes[i].ID == w.ID
	}
	if found {
		growth := len(w.State) - len(g.writes[at].State)
		g.writes[at] = w
		return growth
	}
	g.writes = append(g.writes, w)
	if g.index != nil {
		g.index[w.ID] = len(g.writes) - 1
	} else if len(g.writes) > searchUpTo {
		g.index = make(map[string]int, 4*searchUpTo)
		for i, w := range g.writes {
			g.index[w.ID] = i
		}
	}
	return len(w.ID) + len(w.State)
}

func (g *group) settle(o Outcome) {
	for _, w := range g.waiters {
		w.Settled(o)
	}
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
	case j.held.reaches(shardLimit), j.c.held.reaches(workerLimit):
		return ErrFull
	}
	return nil
}

// Submit hands in a turn. One with no write is only checked against the fence;
// replyBytes is what its waiter holds on to meanwhile. Submit returns false,
// and never calls w, if the journal is closed.
func (j *Journal) Submit(write *store.Write, replyBytes int, w Waiter) bool {
	j.c.mu.Lock()
	defer j.c.mu.Unlock()
	if j.closed {
		return false
	}
	g := j.openGroup()
	growth := replyBytes
	if write != nil {
		growth += g.put(*write)
	}
	g.bytes += growth
	g.waiters = append(g.waiters, w)
	j.hold(usage{turns: 1, bytes: growth})
	return true
}

// Check tests the fence although no turn needs it, so that a shard which Redis
// has set back is lost now and not under its next write.
func (j *Journal) Check() { j.Submit(nil, 0, nobody{}) }

type nobody struct{}

func (nobody) Settled(Outcome) {}

// Load reads an entity, behind the fence and after the turns handed in so far.
// done must not block, and once the journal is closed it is called only for a
// load that was on its way.
func (j *Journal) Load(id string, done func(store.Loaded)) {
	j.c.mu.Lock()
	defer j.c.mu.Unlock()
	if j.closed {
		return
	}
	g := j.openGroup()
	g.loadIDs, g.loads = append(g.loadIDs, id), append(g.loads, done)
	j.hold(usage{turns: 1})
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

// abandon settles groups that will not be sent again. One that was sent is
// unknown even after a mismatch, which may be the answer to a resend.
func abandon(groups []*group) {
	for _, g := range groups {
		if g.sent {
			g.settle(Unknown)
		} else {
			g.settle(Dropped)
		}
	}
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
		j.c.schedule(j)
	}
	return g
}

func (j *Journal) hold(u usage) {
	j.held.add(u)
	j.c.held.add(u)
}

func (j *Journal) release(g *group) {
	u := g.usage()
	j.hold(usage{turns: -u.turns, bytes: -u.bytes})
}
