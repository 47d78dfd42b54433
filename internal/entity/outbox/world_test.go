package outbox

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// world is an outbox with a store, a clock and receivers, all driven by one seed and no goroutine.
type world struct {
	t      *testing.T
	random *rand.Rand
	limits Limits
	now    time.Time
	data   *memory.Data
	store  *memory.Store
	fence  record.Fence
	sender *Sender
	outbox *Outbox

	// next is the commit that is gathering, and then what follows from it, in order.
	next     storage.Commit
	then     []func(storage.Reads)
	settle   []*Edit
	attempts []*Attempt
	wake     time.Time

	// answer is the receivers. It returns false to leave an attempt unanswered for now.
	answer func(*Attempt) (call.Reply, bool)
	// trace has every output, and reads and puts count by field.
	trace       *xxhash.Digest
	reads, puts map[string]int
}

const shard = "{test:0}"

var (
	tiny  = Limits{Window: 16, Run: 2, Places: 3, FlightBytes: 16 << 10, CacheBytes: 2 << 10}
	roomy = Limits{Window: 2048, Run: 32, Places: 64, FlightBytes: 4 << 20, CacheBytes: 512 << 10}
)

func newWorld(t *testing.T, seed uint64, limits Limits) *world {
	limits.Backlog, limits.BacklogBytes, limits.KeepStatus = 100, 16<<20, time.Hour
	limits.Retry = call.Retrying{Attempts: 3, First: 2 * time.Second, Longest: time.Minute}
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 1)), limits: limits, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), data: memory.New(),
		trace: xxhash.New(), reads: map[string]int{}, puts: map[string]int{},
		answer: func(*Attempt) (call.Reply, bool) { return call.Reply{}, true },
	}
	w.store = w.data.Connect()
	w.acquire()
	return w
}

// acquire begins a tenure. What the last one had not committed is lost.
func (w *world) acquire() {
	w.fence = w.store.Acquire(w.t.Context(), "", []storage.Claim{{Shard: shard}})[0].Fence
	w.sender = NewSender("test", false, record.Fence{Token: fmt.Sprint("t", w.random.Uint32()), Seq: w.fence.Seq})
	w.outbox = New(w.limits, w.sender, w.random.Uint64())
	w.next, w.then, w.settle, w.attempts = storage.Commit{}, nil, nil, nil
	w.step(Opened{})
}

func (w *world) step(in Input) {
	w.t.Helper()
	out := w.outbox.Step(w.now, in)
	if err := w.outbox.Check(); err != nil {
		w.t.Fatalf("after %T: %v", in, err)
	}
	w.hand(&out.Edit)
	for _, list := range out.Lists {
		at := len(w.next.Ranges)
		w.next.Ranges = append(w.next.Ranges, list.Range)
		w.then = append(w.then, func(r storage.Reads) { w.step(Listed{list, r.Ranged[at].Names}) })
		fmt.Fprintln(w.trace, list.Range)
	}
	for _, fetch := range out.Fetches {
		at := len(w.next.Gets)
		w.next.Gets = append(w.next.Gets, fetch.Fields)
		w.then = append(w.then, func(r storage.Reads) { w.step(fetch.Decode(r.Got[at].Values)) })
		for _, field := range fetch.Fields {
			w.reads[field]++
		}
	}
	for _, a := range out.Attempts {
		fmt.Fprintln(w.trace, w.now, a.items[0].entry, a.Suspect)
	}
	w.attempts, w.wake = append(w.attempts, out.Attempts...), out.Wake
}

func (w *world) hand(e *Edit) {
	if len(e.Ops) == 0 {
		return
	}
	for _, op := range e.Ops {
		if op.Place == record.Fields && !op.Remove {
			w.puts[op.Name]++
		}
	}
	w.next.Ops, w.next.Floor, w.settle = append(w.next.Ops, e.Ops...), w.sender.Floor(), append(w.settle, e)
}

// commit reports whether there was anything to commit or read.
func (w *world) commit() bool {
	c, settle, then := w.next, w.settle, w.then
	w.next, w.settle, w.then = storage.Commit{}, nil, nil
	c.Shard, c.Fence = shard, w.fence
	result := w.store.Commit(w.t.Context(), []storage.Commit{c})[0]
	w.fence = c.After()
	for _, e := range settle {
		w.step(e)
	}
	for _, f := range then {
		f(result.Reads)
	}
	return len(settle)+len(then) > 0
}

// send hands in a message whose input is a number.
func (w *world) send(from string, to record.Address, n int, delay time.Duration) *record.Message {
	m, e := w.sender.Stamp(&record.Message{To: to, Method: "m", Input: []byte(strconv.Itoa(n))}, from, w.now, delay), new(Edit)
	e.Keep(m)
	w.hand(e)
	return m
}

// release does the alarm's part.
func (w *world) release() (next time.Time) {
	w.commit()
	due := w.peek(storage.Range{Place: record.Due, Min: record.DelayedBand, Max: record.DelayedBand + w.now.UnixMilli(), Limit: 50})
	e := new(Edit)
	for _, name := range due.Names {
		if name[0] == record.KindDelayed {
			e.Release(record.DelayedEntry(name))
		}
	}
	w.hand(e)
	if due.Next != 0 {
		next = time.UnixMilli(due.Next - record.DelayedBand)
	}
	return next
}

func (w *world) peek(r storage.Range) storage.Ranged {
	reads, err := w.store.Peek(w.t.Context(), []storage.Look{{Shard: shard, Ranges: []storage.Range{r}}})
	if err != nil {
		w.t.Fatal(err)
	}
	return reads[0].Ranged[0]
}

// answerOne reports whether the receivers answered the attempt at an index.
func (w *world) answerOne(at int) bool {
	a, reply, answered := w.attempts[at], call.Reply{}, true
	if a.Message != nil {
		reply, answered = w.answer(a)
	}
	if answered {
		w.attempts = slices.Delete(w.attempts, at, at+1)
		w.step(Answered{Attempt: a, Reply: reply, Seq: w.fence.Seq})
	}
	return answered
}

// run lets time pass, and does all that can be done meanwhile.
func (w *world) run(d time.Duration) {
	w.t.Helper()
	for end, rounds := w.now.Add(d), 0; ; rounds++ {
		if rounds > 200_000 {
			w.t.Fatal("the outbox never comes to rest")
		}
		busy := w.commit()
		for at := len(w.attempts) - 1; at >= 0; at-- {
			busy = w.answerOne(at) || busy
		}
		next := w.release()
		if busy || len(w.settle)+len(w.then) > 0 {
			continue
		}
		if w.now.Equal(end) {
			return
		}
		w.now = end
		for _, at := range []time.Time{w.wake, next} {
			if !at.IsZero() && at.Before(w.now) {
				w.now = at
			}
		}
		w.step(Tick{})
	}
}

func entity(id string) record.Address { return record.Address{Type: "node", ID: id} }

func number(m *record.Message) int {
	n, _ := strconv.Atoi(string(m.Input))
	return n
}

func (w *world) backlog() (n int64) {
	for _, messages := range w.outbox.Backlog() {
		n += messages
	}
	return n
}

var (
	away = call.Reply{Err: call.Errorf(call.CodeUnavailable, "away")}
	busy = call.Reply{Err: call.Errorf(call.CodeBusy, "busy")}
	lost = call.Reply{Err: call.Errorf(call.CodeOutcomeUnknown, "lost")}
)
