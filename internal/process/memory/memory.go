// Package memory finds how much memory the process may use, and divides that among a worker's budgets.
package memory

import (
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Limit is how much memory the process may use. The zero Limit is none.
type Limit struct {
	Bytes int64
	// Source is "GOMEMLIMIT" or "cgroup".
	Source string
}

// Adopt returns Go's own limit, or else nine tenths of the cgroup's. It then gives that to the
// collector too, which would otherwise let garbage double what the budgets allow.
// GOMEMLIMIT=off leaves the collector alone.
func Adopt() Limit { return adopt(memlimit.FromCgroup) }

func adopt(cgroup func() (uint64, error)) Limit {
	if own := debug.SetMemoryLimit(-1); own != math.MaxInt64 {
		return Limit{own, "GOMEMLIMIT"}
	}
	bytes, err := cgroup()
	if err != nil || bytes == 0 || bytes > math.MaxInt64 {
		return Limit{} // there is no cgroup, or it has no limit
	}
	limit := Limit{int64(bytes) / 10 * 9, "cgroup"}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit.Bytes)
	}
	return limit
}

// Budgets are what the parts of a worker may hold. All but Entities are in bytes, as encoded.
type Budgets struct {
	// Entities and States cap what stays in memory.
	Entities, States int64
	// Loaded caps the entities that were loaded for a message and have yet to fall idle.
	Loaded int64
	// Turns caps the states and inputs of the large turns that run.
	Turns int64
	// Inputs caps the calls to entities, and Routees those to services.
	Inputs, Routees int64
	// Commits caps the turns that wait for Redis, and Replies the answers that wait on links.
	Commits, Replies int64
}

const (
	mib = 1 << 20
	// decoded is about how many times larger JSON of many small values is while a turn works on it.
	decoded = 32
	// leastInputs has room for the largest input, beside a few others.
	leastInputs = 40 * mib
)

// Budgets divides the limit. The parts are seldom full together, so they add up to more than it.
func (l Limit) Budgets() Budgets {
	if l.Bytes == 0 {
		return Budgets{
			Entities: 1_000_000, States: 256 * mib, Loaded: 128 * mib, Turns: 16 * mib,
			Inputs: 256 * mib, Routees: 256 * mib, Commits: 256 * mib, Replies: 512 * mib,
		}
	}
	// The runtime and the program take tens of megabytes whatever the budgets are.
	n := max(l.Bytes, 64*mib)
	return Budgets{
		Entities: n / 2048, States: n / 4, Loaded: n / 16, Turns: n / 4 / decoded,
		Inputs: max(n/8, leastInputs), Routees: max(n/8, leastInputs), Commits: n / 8,
		// An answer beyond this is lost, so one link's half of it takes all that the commits let out at once.
		Replies: max(n/4, 128*mib),
	}
}
