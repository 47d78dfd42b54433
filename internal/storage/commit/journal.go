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
	shard  store.ShardKey
	onLost func()

	// The rest is guarded by c.mu.
	lane   *lane
	fence  store.Fence // as of the last acknowledged commit
	groups []*group    // only the first has been sent
	held   usage
	// scheduled says that the journal is ready, failed or in flight in its lane, or on its way to another.
	scheduled, inFlight bool
	stalled, closed     bool
}

// group is what goes to Redis as one commit. Once sent it never changes, so no
// other payload is ever sent under its token and sequence.
type group struct {
	store.Commit
	// Where each id and field stands, once there are too many to search.
	writeAt, editAt map[string]int

	waiters []Waiter
	loads   []func(store.Loaded)
	fetches []func([][]byte)
	scans   []func(store.Scanned)
	bytes   int
	sent    bool
	// unsure says that some attempt may have been applied, or may be later.
	unsure bool
}

func (g *group) usage() usage {
	return usage{turns: len(g.waiters) + len(g.loads) + len(g.fetches) + len(g.scans), bytes: g.bytes}
}

// put adds an item to a list, in place of an earlier one of its name, and returns
// the growth in bytes.
func put[T any](list *[]T, index *map[string]int, item T, describe func(*T) (name string, size int)) int {
	const searchUpTo = 8
	*list = append(*list, item)
	last := len(*list) - 1
	name, size := describe(&(*list)[last])
	at, found := (*index)[name]
	for i := 0; *index == nil && !found && i < last; i++ {
		other, _ := describe(&(*list)[i])
		at, found = i, other == name
	}
	switch {
	case found:
		_, before := describe(&(*list)[at])
		(*list)[at], *list = item, (*list)[:last]
		return size - before
	case *index != nil:
		(*index)[name] = last
	case last >= searchUpTo:
		*index = make(map[string]int, 4*searchUpTo)
		for i := range *list {
			other, _ := describe(&(*list)[i])
			(*index)[other] = i
		}
	}
	return size
}

func describeWrite(w *store.Write) (string, int) { return w.ID, len(w.ID) + len(w.State) }

// An edit counts for more than its bytes, so that no batch is a great many small ones.
func describeEdit(e *store.Edit) (string, int) { return e.Field, len(e.Field) + len(e.Value) + 256 }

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
	case j.held.reaches(shardLimit), j.c.held.reaches(workerLimit), j.c.crowds(j.lane):
		return ErrFull
	}
	return nil
}

// Submit hands in a turn. One with no write is only checked against the fence;
// replyBytes is what its waiter holds on to meanwhile. Submit returns false,
// and never calls w, if the journal is closed.
func (j *Journal) Submit(write *store.Write, replyBytes int, w Waiter) bool {
	return j.Edit(write, nil, replyBytes, w)
}

// Edit is Submit for a turn that changes other fields too. The waiter may be nil.
func (j *Journal) Edit(write *store.Write, edits []store.Edit, replyBytes int, w Waiter) bool {
	if w == nil {
		w = nobody{}
	}
	return j.join(func(g *group) {
		g.bytes += replyBytes
		if write != nil {
			g.bytes += put(&g.Writes, &g.writeAt, *write, describeWrite)
		}
		for _, e := range edits {
			g.bytes += put(&g.Edits, &g.editAt, e, describeEdit)
		}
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

// Advance makes the shard's sequence at least seq.
func (j *Journal) Advance(seq uint64) { j.join(func(g *group) { g.Floor = max(g.Floor, seq) }) }

// Check tests the fence although no turn needs it, so that a shard which Redis
// has set back is lost now and not under its next write.
func (j *Journal) Check() { j.Submit(nil, 0, nobody{}) }

type nobody struct{}

func (nobody) Settled(Outcome) {}

// Load reads an entity, behind the fence and after the turns handed in so far.
// done must not block, and once the journal is closed it is called only for a
// load that was on its way.
func (j *Journal) Load(id string, done func(store.Loaded)) {
	j.join(func(g *group) { g.Loads, g.loads = append(g.Loads, id), append(g.loads, done) })
}

// Fetch is Load for fields, whose values are nil where they are absent.
func (j *Journal) Fetch(fields []string, done func([][]byte)) {
	j.join(func(g *group) { g.Fetches, g.fetches = append(g.Fetches, fields), append(g.fetches, done) })
}

// Scan is Load for a part of the schedule.
func (j *Journal) Scan(scan store.Scan, done func(store.Scanned)) {
	j.join(func(g *group) { g.Scans, g.scans = append(g.Scans, scan), append(g.scans, done) })
}

// answer passes on what a group has read, after its turns have settled.
func (j *Journal) answer(g *group, result store.Result) {
	for i, loaded := range result.Loaded {
		if loaded.Deferred {
			j.Load(g.Loads[i], g.loads[i])
		} else {
			g.loads[i](loaded)
		}
	}
	for i, fetched := range result.Fetched {
		if fetched.Deferred {
			j.Fetch(g.Fetches[i], g.fetches[i])
		} else {
			g.fetches[i](fetched.Values)
		}
	}
	for i, scanned := range result.Scanned {
		g.scans[i](scanned)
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

// abandon settles groups that will not be sent again. One that was sent is
// unknown even after a mismatch, which may be the answer to a resend, unless an
// export held every attempt.
func abandon(groups []*group) {
	for _, g := range groups {
		if g.unsure {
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
