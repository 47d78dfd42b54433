package commit

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// A commit that Redis has refused is not applied, but another copy of it may still land. So the
// journal voids it, by taking the sequence past it with a commit that changes nothing else. Then it
// closes, which undoes every turn that was built on the refused ones, and the shard goes on from
// what is stored, in a new journal under the same fence. Where Redis refuses that commit too, the
// refused turns end as Unknown. Reads are safe all the same, since a copy that lands moves the fence.

// voidPatience is how long a journal tries to void a commit, so that a short refusal makes no outcome unknown.
const voidPatience = 500 * time.Millisecond

func (g *group) voiding() bool { return !g.refusedAt.IsZero() }

// attempt is what to send for a group that is sealed.
func (g *group) attempt() storage.Commit {
	if g.voiding() {
		return g.void()
	}
	return g.Commit
}

// void ends at a sequence that is not the group's, so the store cannot take the one for a repeat of the other.
func (g *group) void() storage.Commit {
	return storage.Commit{Shard: g.Shard, Fence: g.Fence, Floor: g.After().Seq + 1, Forced: true}
}

// afterRefusal begins or ends the voiding, and reports whether another attempt is to follow at once.
func (g *group) afterRefusal(result storage.Result) bool {
	switch {
	case !g.voiding() && storage.IsRefusal(result.Err):
		g.refusedAt = time.Now()
	case g.voiding() && result.Fenced && result.Found == g.After():
		// A copy has landed. Sent once more, the group passes as a repeat and gets its reads.
		g.refusedAt = time.Time{}
	default:
		return false
	}
	return true
}

func (g *group) cannotVoid(result storage.Result) bool {
	return g.voiding() && storage.IsRefusal(result.Err) && time.Since(g.refusedAt) >= voidPatience
}

// heir is what the next journal of a shard starts from.
type heir struct {
	fence record.Fence
	floor uint64
}

func (j *Journal) bequeath(refused *group, voided bool) {
	void := refused.void()
	j.heir = &heir{fence: j.fence, floor: void.Floor + 1}
	if voided {
		j.heir.fence = void.After()
	}
}

// Reopen returns the successor of a journal that a refusal has closed, and nil for any other. It needs
// no acquisition, which Redis might refuse. Its user must forget all that the old journal did not apply.
func (j *Journal) Reopen(onLost func()) *Journal {
	j.c.mu.Lock()
	h := j.heir
	j.heir = nil
	j.c.mu.Unlock()
	if h == nil {
		return nil
	}
	next := j.c.Open(j.shard, h.fence, onLost)
	next.floor = h.floor
	return next
}

// Refusal is Committer.Refusal for the journal's shard.
func (j *Journal) Refusal(string) error { return j.c.Refusal(j.shard) }
