// Package history records what concurrent clients were told, and judges it
// against Shardkeel's guarantees. It knows no transport.
//
// Each entity is a list that starts empty. A write appends a value that no
// other write has, and both a write and a read answer with the whole list. So
// every answer names the writes behind it and their order, and a write with an
// unknown outcome needs no search: it is either in a list or not.
//
// A transaction is one such call on each of several entities.
//
// On the stock worker a document serves: put [] once, append with the patch
// [{"op":"add","path":"/-","value":N}], and read its view.
//
// End a run with a read of every entity, or a loss at the very end goes unseen.
package history

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Outcome is what a client was told of its call.
type Outcome string

// The outcomes. A call that got no answer at all is Unknown.
const (
	OK         Outcome = "ok"
	NotApplied Outcome = "not_applied"
	Unknown    Outcome = "unknown"
)

// Result is the end of one call.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// List is the entity as an OK call left or found it.
	List []int64 `json:"list,omitempty"`
	// Discarded says that the call is NotApplied because its handler rejected it or failed.
	Discarded bool `json:"discarded,omitempty"`
	// Detail is for whoever reads a failure.
	Detail string `json:"detail,omitempty"`
}

// Op is one call. Times count from the start of the recording.
type Op struct {
	Client int    `json:"client"`
	Entity string `json:"entity"`
	// Value is what a write appends. It is zero for a read.
	Value  int64         `json:"value,omitempty"`
	Call   time.Duration `json:"call_ns"`
	Return time.Duration `json:"return_ns"`
	Result
	// Transaction is the same for the calls that make up one, and zero for any other.
	Transaction int64 `json:"transaction,omitempty"`
}

// IsWrite reports whether the call was an append.
func (o Op) IsWrite() bool { return o.Value != 0 }

func (o Op) String() string {
	what := "read"
	if o.IsWrite() {
		what = fmt.Sprint("append of ", o.Value)
	}
	return fmt.Sprintf("client %d's %s (%v to %v, %s)", o.Client, what,
		o.Call.Round(time.Microsecond), o.Return.Round(time.Microsecond), o.Outcome)
}

// Event is something that the test did, such as a fault.
type Event struct {
	At   time.Duration `json:"at_ns"`
	What string        `json:"what"`
}

// Recorder collects a history. It is safe on any goroutine.
type Recorder struct {
	seed   uint64
	start  time.Time
	values atomic.Int64

	mu     sync.Mutex
	ops    []Op
	events []Event
}

// NewRecorder starts a history. The seed is only kept, to be saved with it.
func NewRecorder(seed uint64) *Recorder { return &Recorder{seed: seed, start: time.Now()} }

// Now is the time on the history's clock.
func (r *Recorder) Now() time.Duration { return time.Since(r.start) }

// Append records a call that appends the value which it is given.
func (r *Recorder) Append(client int, entity string, call func(value int64) Result) Op {
	value := r.values.Add(1)
	return r.record(Op{Client: client, Entity: entity, Value: value}, func() Result { return call(value) })
}

// Read records a call that reads the list. An absent entity is OK and empty.
func (r *Recorder) Read(client int, entity string, call func() Result) Op {
	return r.record(Op{Client: client, Entity: entity}, call)
}

// Transact records a transaction that reads each of the entities, or appends one value to each.
// One that is OK gives their lists, in the same order.
func (r *Recorder) Transact(client int, entities []string, writes bool, call func(value int64) (Result, [][]int64)) Result {
	op := Op{Client: client, Transaction: r.values.Add(1), Call: r.Now()}
	if writes {
		op.Value = op.Transaction
	}
	result, lists := call(op.Value)
	op.Result, op.Return = result, r.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, entity := range entities {
		if op.Entity = entity; result.Outcome == OK {
			op.List = lists[i]
		}
		r.ops = append(r.ops, op)
	}
	return result
}

func (r *Recorder) record(op Op, call func() Result) Op {
	op.Call = r.Now()
	op.Result = call()
	op.Return = r.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ops = append(r.ops, op)
	return op
}

// Note records an event, to be saved with the history.
func (r *Recorder) Note(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, Event{r.Now(), what})
}

// Ops returns the calls that have ended. Judge them only once all have.
func (r *Recorder) Ops() []Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ops)
}
