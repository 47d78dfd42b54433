// Package placement decides which worker owns which shard. It is the shard
// manager's planner, and a pure function: it has no clock and no client, and
// one view always gives the same moves, in whatever order it lists the hosts.
//
// Plan evens out the counts of one space. A Meter follows the load of all spaces, period by
// period, and takes shards from a host that stays too busy. Its Scale plans as Plan does, but
// leaves out the moves that would make a host too busy again.
//
// Nothing here is needed for safety, which the fence in the store provides. A
// plan made from a stale view costs moves and nothing else.
package placement

import "github.com/Masterminds/semver/v3"

// Stance is what a host may do with shards.
type Stance int

const (
	// Accepting hosts may be given shards.
	Accepting Stance = iota
	// Holding hosts keep their shards and get none: they are unreachable for now.
	Holding
	// Leaving hosts give up all their shards, even where nobody can take them:
	// they are leaving or drained.
	Leaving
	// Relieved hosts give up their shards only where somebody can take them.
	Relieved
)

// Host is a live member that hosts the space's type.
type Host struct {
	UID string
	// Version is that of the worker's code. Nil counts as 0.0.0.
	Version *semver.Version
	// StateVersion is the version in which the host writes states, and the
	// highest that it can read.
	StateVersion int
	Stance       Stance
}

// Shard is one shard's assignment.
type Shard struct {
	// Owner is a UID, or empty for none.
	Owner string
	// Moving says that the owner was told to hand the shard to Next, and will
	// do so itself. An empty Next is nobody.
	Moving bool
	Next   string
	// Hung says that a hand-off would wait for a handler. Such a shard never
	// moves for load, and for the counts only if its owner has too few others to give.
	Hung bool
}

// Space is the view of one shard space.
type Space struct {
	Name string
	// Hosts are the live members that host the space. An Owner or a Next that
	// is not among them is dead.
	Hosts  []Host
	Shards []Shard
	// StateVersion is the highest that may have been written.
	StateVersion int
}

// Limits bound the moves that only even out the counts. Moves that restore or
// preserve service are never limited.
type Limits struct {
	// Balance makes this a balancing round.
	Balance bool
	// Rate is the share of the shards that may be in hand-off after a balancing
	// round. It always allows one.
	Rate float64
	// Mixed balances although versions differ, because the wait for a rolling
	// update to finish is over.
	Mixed bool
}

// Balances reports whether a plan for the space's hosts evens out their counts.
func (l Limits) Balances(s Space) bool { return l.Balance && (l.Mixed || !VersionsDiffer(s)) }

// Move gives a shard to a host, or to nobody where To is empty. Where the owner
// is dead or there is none, To owns the shard at once. A living owner is told to
// hand it to To, or, where it is To itself, to call its hand-off off.
type Move struct {
	Shard int
	To    string
}

// VersionsDiffer reports whether the Accepting and Holding hosts run more than
// one version, as they do during a rolling update.
func VersionsDiffer(s Space) bool {
	var first *semver.Version
	for _, h := range s.Hosts {
		switch {
		case !h.stays():
		case first == nil:
			first = h.version()
		case !first.Equal(h.version()):
			return true
		}
	}
	return false
}

// stays reports whether the host is expected to serve the space from now on.
func (h Host) stays() bool { return h.Stance == Accepting || h.Stance == Holding }

var unversioned = semver.New(0, 0, 0, "", "")

func (h Host) version() *semver.Version {
	if h.Version == nil {
		return unversioned
	}
	return h.Version
}
