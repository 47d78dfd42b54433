// Package storage is what the runtime needs of a store, as small typed interfaces.
// The packages redis and memory are its drivers, and both pass the suite in storagetest.
//
// A request whose answer is lost may have been carried out, or may be later. So each
// is safe to carry out twice, and at any later time.
package storage

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Store is one process's connection to one cluster's data.
type Store interface {
	Shards
	Views
	Leases
	Locks
	Runs
	Permits
	Browser
	Scale
	// Close ends the connection, and with it every request that is waiting.
	Close()
}

// Shards holds the entities.
type Shards interface {
	// ShardKey names one shard of a storage prefix.
	ShardKey(prefix string, shard int) record.ShardKey
	// Acquire takes shards for an owner. Each call makes new tokens: one whose
	// answer was lost is never used, and the next call replaces it.
	Acquire(ctx context.Context, owner string, claims []Claim) []Acquisition
	// Commit carries out a batch, which names no shard twice, and returns a result for each of its commits.
	Commit(ctx context.Context, batch []Commit) []Result
	// Local runs steps of different entities that no fence guards, under the generation of their space.
	Local(ctx context.Context, generation uint64, ops []LocalOp) []LocalResult
	// TryWrite makes a write beside a shard's data that leaves nothing behind, and returns why it failed.
	TryWrite(ctx context.Context, shard record.ShardKey) error
	// Refusals counts the writes of all programs that a shard's server has refused for memory. It is zero if the server hides that.
	Refusals(ctx context.Context, shard record.ShardKey) (uint64, error)
	// Lane names the server that has a shard, where there are several. It does not block.
	Lane(shard record.ShardKey) string
	// Rerouted is closed when some shard may have another Lane. It is nil where none ever will.
	Rerouted() <-chan struct{}
}

// Views holds the cluster's view.
type Views interface {
	// Snapshot reads the whole view.
	Snapshot(ctx context.Context) (*record.View, error)
	// Follow waits for changes to v, and returns the view after them. It may give up and
	// return v itself. If the store has gone back in time, it returns what is stored now.
	Follow(ctx context.Context, v *record.View) (*record.View, error)
	// Apply tries a change. Whether it applied or not, seq is the count of the view that shows why.
	Apply(ctx context.Context, c *record.ViewChange) (applied bool, seq uint64, err error)
	// Sweep removes the data of a retired space. However late it runs, it leaves
	// alone what a revived space has stored.
	Sweep(ctx context.Context, prefix string, r record.Retired) error
	// Closed tells a failure that Close caused from one worth reporting.
	Closed() bool
}

// Leases holds the members' heartbeats, and what they report of each other.
type Leases interface {
	// Beat renews a member's lease, or fails with ErrNoLease. It returns the members whose last
	// heartbeat is at least late ago, each with the time of that heartbeat on the store's clock.
	Beat(ctx context.Context, uid string, late time.Duration) (map[string]int64, error)
	// Report replaces an observer's report with one that holds for ttl.
	Report(ctx context.Context, report Report, ttl time.Duration) error
	// Reports returns the reports that still hold.
	Reports(ctx context.Context) ([]Report, error)
	// CutMasters lists the servers, of several, that have lately not answered. It does not block.
	CutMasters() []string
}

// ErrNoLease says that a member is down, or that Redis does not know it.
var ErrNoLease = errors.New("the member has no lease")

// Report is one observer's word on the members that do not answer its pings.
type Report struct {
	// Observer is a worker's UID, or an id that a gateway made up.
	Observer string   `json:"-"`
	Gateway  bool     `json:"gateway,omitempty"`
	Failing  []string `json:"failing,omitempty"`
	// Cut lists the Redis Cluster masters that do not answer a worker.
	Cut []string `json:"cut,omitempty"`
	// Load is set in a report of its own, whose Observer is a worker's UID and "/load".
	Load *Load `json:"load,omitempty"`
}

// Load is the calls that a worker's shards have had in one period. With only Seq, it says that the worker has become idle.
type Load struct {
	// Seq numbers the member's periods, and Millis is the length of this one.
	Seq    uint64 `json:"seq"`
	Millis int64  `json:"ms,omitempty"`
	// Spaces has the busiest, by prefix. Fixed sums the others, and the singletons.
	Spaces map[string]SpaceLoad `json:"spaces,omitempty"`
	Fixed  uint64               `json:"fixed,omitempty"`
}

// SpaceLoad has the calls of a space's busiest shards, by number, and the sum of the rest.
type SpaceLoad struct {
	Shards map[int]uint64 `json:"shards,omitempty"`
	Rest   uint64         `json:"rest,omitempty"`
	// Hung lists shards in which a handler hangs.
	Hung []int `json:"hung,omitempty"`
}

// ErrNoReplica says that the master has run a script, and no replica has confirmed it.
var ErrNoReplica = errors.New("no Redis replica confirmed it")

// Locks holds the timed locks. Each goes with a Lock of the view, which passes on when its
// holder is marked down. A timed lock passes on only when it is released or its time is up.
type Locks interface {
	// Timed takes a step, and reports whether the claim holds the lock afterwards.
	Timed(ctx context.Context, step LockStep, claim TimedClaim) (bool, error)
}

// LockStep is what to do with a timed lock.
type LockStep string

const (
	// Take succeeds if the timed lock is free and the view's lock still stands.
	Take LockStep = "take"
	// Renew succeeds if nobody else has taken the lock since. Neither step shortens the time that a run has.
	Renew LockStep = "renew"
	// Release frees the lock, if the claim has it.
	Release LockStep = "release"
)

// TimedClaim is one run's claim on a timed lock.
type TimedClaim struct {
	Name, Run string
	Under     record.Lock
	TTL       time.Duration
}

// Runs remembers which processes have begun to handle a message and have not reported
// its end. Marks that pile up on one message show that it kills its worker's process.
type Runs interface {
	// MarkRuns takes steps in order. For each it returns how many other processes had a mark.
	MarkRuns(ctx context.Context, process string, steps []RunStep) ([]int, error)
}

// RunMarkLife is how long a message's marks outlast the latest of them.
const RunMarkLife = 24 * time.Hour

// RunStep is one change to a message's marks.
type RunStep struct {
	Verb    RunVerb
	Message string
}

// RunVerb says what a RunStep does.
type RunVerb string

const (
	// TryRun adds the process's mark unless another process has one.
	TryRun RunVerb = "try"
	// BeginRun adds it in any case.
	BeginRun RunVerb = "begin"
	// UndoRun removes the process's own.
	UndoRun RunVerb = "undo"
	// EndRun removes the marks of all processes.
	EndRun RunVerb = "end"
)

// Browser reads what was last committed, past the owners and their fences.
type Browser interface {
	// Peek returns an answer for each Look, with Scores. The reads are not of one moment.
	Peek(ctx context.Context, looks []Look) ([]Reads, error)
	// IDs returns up to limit stored ids that start with prefix, and where to go on,
	// which is nil at the end. An id that is stored throughout comes at least once.
	IDs(ctx context.Context, space *record.Space, prefix string, at IDCursor, limit int) ([]string, *IDCursor, error)
	// Walk takes one step over a shard's fields of some kinds, by their letters. It begins and ends with an empty cursor.
	// A field that is stored throughout comes at least once, even if the cursor outlives the server that gave it.
	Walk(ctx context.Context, shard record.ShardKey, kinds, cursor string) (fields []string, next string, err error)
	// ReadIndex answers for each shard of each look, in their order. An answer is of one moment.
	ReadIndex(ctx context.Context, index string, looks []IndexLook) ([]IndexRead, error)
}

// IndexLook is one range of the order, to read in several shards.
type IndexLook struct {
	Shards []record.ShardKey
	Range  Range
}

// IndexRead is what one shard has of an index.
type IndexRead struct {
	// Whole says that all its entities have their entries. Otherwise nothing was read.
	Whole bool
	// Unacquired says that the shard has never had an owner.
	Unacquired bool
	Ranged
}

// Look is what to read in one shard.
type Look struct {
	Shard  record.ShardKey
	Gets   [][]string
	Ranges []Range
}

// IDCursor is a place in the listing of a space's ids. The zero value is its start.
type IDCursor struct {
	Shard int       `json:"s,omitempty"`
	Scan  ScanPlace `json:"c,omitzero"`
	// A step can give more ids than a page has room for. It is then taken again,
	// and the ids up to After are left out if it still ends at End. If it does
	// not, it covers other ids than before, and a repeat is better than a gap.
	After string    `json:"a,omitempty"`
	End   ScanPlace `json:"e,omitzero"`
}

// ScanPlace is a place in a scan of one shard. It holds only on the run of the server that gave it.
type ScanPlace struct {
	At     uint64 `json:"at,omitempty"`
	Server string `json:"server,omitempty"`
}

// ErrWrongAddress says that no wait will make the store usable by the address that was given.
var ErrWrongAddress = errors.New("SHARDKEEL_REDIS_URL cannot be used")

// ServerError is an error that the store itself has answered with.
type ServerError struct {
	// Code is its first word, and Fix, if known, what to do. Neither names an address or a key.
	Code, Fix string
	Err       error
}

func (e *ServerError) Error() string { return e.Err.Error() }
func (e *ServerError) Unwrap() error { return e.Err }

// ErrNoUpgrade says that the stored format cannot be converted until an operator has acted.
var ErrNoUpgrade = errors.New("the stored format cannot be upgraded")
