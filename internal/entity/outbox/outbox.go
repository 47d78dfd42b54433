// Package outbox decides which of a shard's sends travel, and what follows from
// their answers. It is a state machine with no lock, goroutine or clock.
//
// The store is the queue, and memory holds a window of it: a tree of destinations,
// their receivers, and for each receiver the pairs that it forms with its senders. Only
// the first message of a pair travels. Whatever does not fit in the window stays in
// the store, and is found again by a sweep over the queue's entries.
//
// Its owner must give it inputs in the order of the shard's commits: a commit's
// Edit first, and then what that commit has read.
package outbox

import (
	"container/heap"
	"math/rand/v2"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Limits bound one shard's outbox. All but the last three are for each destination type.
type Limits struct {
	// Backlog and BacklogBytes are the due sends beyond which new work is refused; see Admit.
	Backlog, BacklogBytes int64
	// Window is how many receivers, pairs and messages memory holds. One receiver gets
	// a quarter of it, and one pair up to Run messages.
	Window, Run int
	// Places is how many messages are on their way at once. FlightBytes stops more
	// from leaving, and CacheBytes bounds the inputs of those that wait in memory.
	Places, FlightBytes, CacheBytes int

	// Retry is the policy of a send to a service whose handler has none of its own.
	Retry call.Retrying
	// MisfitAttempts takes its place where the message itself is at fault, as its input is after a rename.
	MisfitAttempts int
	// KeepStatus is how long the end of an async command is kept.
	KeepStatus time.Duration
}

// Outbox is the sends of one shard, for one tenure.
type Outbox struct {
	limits Limits
	sender *Sender
	random *rand.Rand
	// opened is a time, in milliseconds, that no message due under an earlier owner is after.
	opened int64

	destinations map[string]*destination
	// The census reads the whole queue once, to count it. It has counted the entries before census.
	census  string
	counted bool

	paused Paused
	pauses pauses
	claims map[string]*claim    // by message id
	cuts   map[string]time.Time // by entity: until when a cycle through it is being ended

	// These belong to the step under way.
	now     time.Time
	out     Output
	touched []*destination
}

// New returns an outbox that has read nothing. Its first input is Opened.
func New(limits Limits, sender *Sender, seed uint64) *Outbox {
	return &Outbox{
		limits: limits, sender: sender, random: rand.New(rand.NewPCG(seed, 0)),
		destinations: map[string]*destination{}, claims: map[string]*claim{}, cuts: map[string]time.Time{},
	}
}

// Input is something that has happened.
type Input interface{ apply(*Outbox) }

// Output is what the owner must do after a step.
type Output struct {
	// Edit is to be committed before the reads are made, and given back once it is durable.
	Edit Edit
	// Floor, if set, is the least that the shard's sequence must become.
	Floor    uint64
	Lists    []*List
	Fetches  []*Fetch
	Attempts []*Attempt
	// Wake is when the next Tick is due, or zero.
	Wake time.Time
}

// Step takes one input.
func (o *Outbox) Step(now time.Time, in Input) Output {
	o.now = now
	in.apply(o)
	for _, d := range o.touched {
		// Launching can empty a pair, so the sweeps come after it.
		o.launch(d)
		o.sweep(d)
		o.welcome(d)
		d.touched = false
	}
	out := o.out
	o.out, o.touched = Output{}, o.touched[:0]
	if len(o.pauses) > 0 {
		out.Wake = o.pauses[0].until
	}
	return out
}

// touch has a destination looked at when the step ends.
func (o *Outbox) touch(d *destination) {
	if !d.touched {
		d.touched = true
		o.touched = append(o.touched, d)
	}
}

// Opened begins the tenure.
type Opened struct{}

func (Opened) apply(o *Outbox) {
	// The last owner's clock may have been ahead, and the stamps are not behind it.
	o.opened = max(o.now.UnixMilli(), int64(o.sender.Floor()/1000))
	o.listCensus()
}

// Tick says that Output.Wake has come.
type Tick struct{}

func (Tick) apply(o *Outbox) {
	for len(o.pauses) > 0 && !o.pauses[0].until.After(o.now) {
		heap.Pop(&o.pauses).(paused).resume()
	}
}

// Backlog returns how many sends are due, by destination type.
func (o *Outbox) Backlog() map[string]int64 {
	backlog := map[string]int64{}
	for name, d := range o.destinations {
		if e := record.Entry(name); !e.Done() {
			backlog[e.To().Type] += d.shares.total.messages
		}
	}
	return backlog
}

// paused is something that goes on at a time.
type paused struct {
	until  time.Time
	resume func()
	// resting is the pair that waits, after an attempt at its first message.
	resting *pair
	// parking is set instead for one that has left the window.
	parking *parking
}

func (o *Outbox) after(d time.Duration, resume func()) {
	heap.Push(&o.pauses, paused{until: o.now.Add(d), resume: resume})
}

// pauses is a heap, with the one that ends first on top.
type pauses []paused

func (h pauses) Len() int           { return len(h) }
func (h pauses) Less(i, j int) bool { return h[i].until.Before(h[j].until) }
func (h pauses) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *pauses) Push(x any)        { *h = append(*h, x.(paused)) }

func (h *pauses) Pop() any {
	n := len(*h) - 1
	last := (*h)[n]
	(*h)[n], *h = paused{}, (*h)[:n]
	return last
}
