package commit

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// group is what goes to Redis as one commit. Once sent it never changes, so no
// other payload is ever sent under its token and sequence.
type group struct {
	storage.Commit
	// Where each id and field stands, once there are too many to search.
	writeAt map[string]int
	opAt    map[opName]int

	waiters []Waiter
	loads   []func(storage.Loaded)
	gets    []func([][]byte)
	sized   []func(storage.Got)
	ranges  []func(storage.Ranged)
	swept   func(rows int)
	// bytes includes replyBytes, which wait here and do not travel, and the sizedBytes that are to be read.
	bytes, replyBytes, sizedBytes int
	// grows says that some part's changes are not forced.
	grows bool
	// ended says that it takes no more parts.
	ended bool
	sent  bool
	// unsure says that some attempt may have been applied, or may be later.
	unsure bool
	// misses counts the attempts that ran out of time.
	misses int
	// refusedAt is set while the group is being voided, and is when Redis refused it.
	refusedAt time.Time
}

// seal fixes what a group is sent as.
func (g *group) seal(j *Journal) {
	g.sent, g.Shard, g.Fence = true, j.shard, j.fence
	if g.After() != g.Fence {
		g.Forced, g.Floor = !g.grows, max(g.Floor, j.floor)
	}
}

// moved is how many bytes an attempt is known to send and receive.
func (g *group) moved() int { return g.bytes - g.replyBytes }

func (g *group) hasUnsizedReads() bool { return len(g.loads)+len(g.gets) > 0 && !g.voiding() }

func (g *group) usage() usage {
	return usage{turns: len(g.waiters) + len(g.loads) + len(g.gets) + len(g.sized) + len(g.ranges), bytes: g.bytes}
}

// put adds an item to a list, in place of an earlier one of its name, and returns
// the growth in bytes.
func put[T any, Name comparable](list *[]T, index *map[Name]int, item T, describe func(*T) (name Name, size int)) int {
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
		*index = make(map[Name]int, 4*searchUpTo)
		for i := range *list {
			other, _ := describe(&(*list)[i])
			(*index)[other] = i
		}
	}
	return size
}

func describeWrite(w *record.Write) (string, int) { return w.ID, len(w.ID) + len(w.State) }

type opName struct {
	place record.Place
	name  string
}

// An operation counts for more than its bytes, so that no batch is a great many small ones.
func describeOp(op *record.Op) (opName, int) {
	return opName{op.Place, op.Name}, storage.Weight(op.Name) + len(op.Value)
}

func (g *group) settle(o Outcome) {
	for _, w := range g.waiters {
		if w != nil {
			w.Settled(o)
		}
	}
}

// abandon settles groups that will not be sent again. A group that was sent is Unknown even if the
// fence refused it, since an earlier attempt may have passed. It is Dropped if an export held every attempt, or it is void.
func abandon(groups []*group) {
	for _, g := range groups {
		if g.unsure {
			g.settle(Unknown)
		} else {
			g.settle(Dropped)
		}
	}
}
