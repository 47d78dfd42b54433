package commit

import (
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// The size of a read is not known beforehand. So each commit has a small budget for its reads, and Redis gives
// only the size of one that does not fit. That one is asked for again, and then counts as so many bytes of its batch.
const (
	// largeRead is the most that a commit's budget is. A larger read waits outside its journal, where it holds up no turn.
	largeRead = 256 << 10
	// largeAtOnce is how many bytes of those have entered the journals of one master.
	largeAtOnce = 8 << 20
	// largeOfOne is one journal's share of that. No read counts for more than half of the
	// whole, so a journal that is stuck leaves room for any read of another.
	largeOfOne = largeAtOnce / 4
)

// Load reads an entity in the shard's next commit, so it sees the turns handed in so far.
// done must not block. After Close it is called only if that commit had been sent.
func (j *Journal) Load(id string, done func(storage.Loaded)) {
	j.join(func(g *group) { g.Loads, g.loads = append(g.Loads, id), append(g.loads, done) })
}

// Get is Load for fields, whose values are nil where they are absent.
func (j *Journal) Get(fields []string, done func([][]byte)) {
	j.join(func(g *group) {
		g.Gets, g.gets = append(g.Gets, fields), append(g.gets, done)
		for _, field := range fields {
			g.bytes += len(field)
		}
	})
}

// Range is Load for a part of a sorted set. Only one of the order is ever put off to a later commit.
// That counts for the most that its names can have, since Redis cannot tell their size beforehand.
func (j *Journal) Range(r storage.Range, done func(storage.Ranged)) {
	size := 0
	if r.Place == record.Order {
		size = r.Limit * (len(r.From) + key.MaxBytes)
	}
	j.inTurn(size, func() bool { return true }, func(answered func()) {
		j.join(func(g *group) {
			g.bytes, g.Ranges = g.bytes+min(size, batchLimit.bytes), append(g.Ranges, r)
			g.ranges = append(g.ranges, func(found storage.Ranged) {
				answered()
				done(found)
			})
		})
	})
}

// AskBeforeLarge has a large load given up, and never answered, unless wanted says that somebody
// waits for it: once its size is known, and again when its turn comes. Call it before the first Load.
func (j *Journal) AskBeforeLarge(wanted func(id string, size int) bool) { j.wanted = wanted }

// answer passes on what a group has read, after its turns have settled.
func (j *Journal) answer(g *group, result storage.Result) {
	if result.Swept > 0 {
		g.swept(result.Swept)
	}
	for i, got := range result.Sized {
		g.sized[i](got)
	}
	for i, loaded := range result.Loaded {
		if loaded.Deferred {
			j.loadAgain(g.Loads[i], loaded.Size, g.loads[i])
		} else {
			g.loads[i](loaded)
		}
	}
	for i, got := range result.Got {
		if got.Deferred {
			j.getAgain(g.Gets[i], got.Size, g.gets[i])
		} else {
			g.gets[i](got.Values)
		}
	}
	for i, ranged := range result.Ranged {
		g.ranges[i](ranged)
	}
}

func (j *Journal) loadAgain(id string, size int, done func(storage.Loaded)) {
	if size == 0 {
		j.Load(id, done)
		return
	}
	wanted := func() bool { return j.wanted == nil || j.wanted(id, size) }
	if size > largeRead && !wanted() {
		return
	}
	fields := record.LoadFields(id)
	j.readSized(sizedRead{
		fields: fields[:], size: size,
		done:   func(got storage.Got) { done(got.Loaded()) },
		wanted: wanted,
	})
}

func (j *Journal) getAgain(fields []string, size int, done func([][]byte)) {
	if size == 0 {
		j.Get(fields, done)
		return
	}
	j.readSized(sizedRead{fields: fields, size: size, done: func(got storage.Got) { done(got.Values) }, wanted: func() bool { return true }})
}

type sizedRead struct {
	fields []string
	size   int
	done   func(storage.Got)
	wanted func() bool
}

func (j *Journal) readSized(r sizedRead) {
	j.inTurn(r.size, r.wanted, func(answered func()) { j.joinSized(r, answered) })
}

// inTurn has a read of some size join the journal: a small one at once, and a large one when its turn comes, if it is still wanted.
func (j *Journal) inTurn(size int, wanted func() bool, join func(answered func())) {
	if size <= largeRead {
		join(func() {})
		return
	}
	j.c.mu.Lock()
	defer j.c.mu.Unlock()
	// It counts as a turn meanwhile, so Admit bounds these goroutines.
	j.hold(usage{turns: 1})
	go j.readLarge(j.lane.master, int64(min(size, largeAtOnce/2)), wanted, join)
}

func (j *Journal) readLarge(m *master, weight int64, wanted func() bool, join func(answered func())) {
	own := min(weight, largeOfOne)
	err := j.large.Acquire(j.open, own)
	if err == nil {
		defer j.large.Release(own)
		err = m.large.Acquire(j.open, weight)
	}
	j.c.mu.Lock()
	j.hold(usage{turns: -1})
	j.c.mu.Unlock()
	if err != nil {
		return
	}
	defer m.large.Release(weight)
	if !wanted() {
		return
	}
	answered := make(chan struct{})
	join(func() { close(answered) })
	select {
	case <-answered:
	case <-j.open.Done():
	}
}

func (j *Journal) joinSized(r sizedRead, answered func()) {
	j.join(func(g *group) {
		g.bytes, g.sizedBytes = g.bytes+r.size, g.sizedBytes+r.size
		g.Sized = append(g.Sized, r.fields)
		g.sized = append(g.sized, func(got storage.Got) {
			answered()
			if got.Deferred {
				j.readSized(r)
			} else {
				r.done(got)
			}
		})
	})
}

// shedSized takes the sized reads out of a group that has run out of time with all the patience there is.
// Deferred, they wait again if they are still wanted, and the shard goes on. The caller holds the lock.
func (j *Journal) shedSized(g *group) (shed []func(storage.Got)) {
	if g.misses <= mostMisses || len(g.sized) == 0 {
		return nil
	}
	j.hold(usage{turns: -len(g.sized), bytes: -g.sizedBytes})
	shed, g.bytes = g.sized, g.bytes-g.sizedBytes
	g.Sized, g.sized, g.sizedBytes = nil, nil, 0
	return shed
}
