package commit

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
)

// A batch that runs out of time must not be sent again as it was, or on a slow link it never would pass.
// So after each miss the lane's batches are smaller, and the commits that missed get longer for their bytes.
const (
	// A batch gets attemptTimeout, and a second more for each slowBytes that it moves.
	attemptTimeout = 2 * time.Second
	slowBytes      = 2 << 20
	mostMisses     = 4
	// bulkBytes sends a commit to the bulk lane.
	bulkBytes = 1 << 20
	// The commits of a batch share batchReads for the reads whose size is not known, and each gets leastReads.
	batchReads = 2 << 20
	leastReads = 1 << 10
)

// Paced is a Store that knows how late its answers have lately been.
type Paced interface {
	// Patience is the time to allow for a request that needs at most usual while they are prompt.
	Patience(usual time.Duration) time.Duration
}

// Patience is how long to wait for a request that moves so many bytes, and has run out of time so often.
func (c *Committer) Patience(bytes, misses int) time.Duration {
	usual := attemptTimeout
	if paced, ok := c.store.(Paced); ok {
		usual = paced.Patience(usual)
	}
	return usual + time.Second*time.Duration(bytes)/slowBytes<<min(misses, mostMisses)
}

// pace is how far a lane has slowed down. Each step makes its batches a quarter of the size.
type pace struct{ steps int }

// shift goes by a commit's own misses too, since the small batches between its attempts speed the lane up again.
func (p pace) shift(misses int) int { return 2 * min(max(p.steps, misses), mostMisses) }

func (p pace) batchLimit(misses int) usage {
	return usage{turns: batchLimit.turns >> p.shift(misses), bytes: batchLimit.bytes >> p.shift(misses)}
}

func (p pace) readBudget(readers, misses int) int {
	return max(min(batchReads/readers, largeRead)>>p.shift(misses), leastReads)
}

// after takes the end of a batch, and reports whether that ran out of time.
func (p *pace) after(deadline time.Time, results []storage.Result) (missed bool) {
	if !slices.ContainsFunc(results, func(r storage.Result) bool { return r.Err != nil }) {
		p.steps = max(p.steps-1, 0)
	} else if missed = !time.Now().Before(deadline); missed {
		p.steps = min(p.steps+1, mostMisses)
	}
	return missed
}
