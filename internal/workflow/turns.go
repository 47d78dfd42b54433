package workflow

import (
	"cmp"
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// These are a Flow's dealings with its entity.

const (
	// A turn that is refused for now is asked for again after a pause between these.
	firstPause, lastPause = 5 * time.Millisecond, time.Second
	// smallJournal is the size up to which a replay takes no part of replayBytes.
	smallJournal = 32 << 10
)

var errMakeWay = call.Errorf(call.CodeBusy, "the run makes way")

// commit is what follows from an act. err is set before done is closed.
type commit struct {
	applied bool
	done    chan struct{}
	err     *call.Error
}

func (c *commit) durable() bool {
	<-c.done
	return c.err == nil
}

// An actHandler calls applied when its turn has been.
type actHandler func(t *entity.Turn, stored []byte, applied func()) (state []byte, _ error)

// act returns once a turn has been applied, or has ended otherwise.
func (h *host) act(a entity.Act, handler actHandler) *commit {
	c, applied := &commit{done: make(chan struct{})}, make(chan struct{})
	a.Handler = func(t *entity.Turn, stored []byte) (state, _ []byte, err error) {
		state, err = handler(t, stored, func() {
			c.applied = true
			close(applied)
		})
		return state, nil, err
	}
	h.shard.Act(a, func(err *call.Error) {
		c.err = err
		close(c.done)
	})
	select {
	case <-applied:
	case <-c.done:
	}
	return c
}

// act asks for a turn until it is applied or has failed. It returns no commit and no error if the shard is leaving.
// One that yields gives up with errMakeWay when it is refused, and a hand-off or other runs wait for this one.
func (f *Flow) act(reads, yields bool, handler actHandler) (*commit, *call.Error) {
	a := entity.Act{ID: f.id, Reads: reads}
	if f.start != nil {
		a.Trace, a.Baggage = telemetry.ReadOrigin(f.start.Trace), f.start.Baggage
	}
	var backoff *pause.Backoff
	for {
		c := f.host.act(a, handler)
		if c.applied {
			return c, nil
		}
		if c.err.Rejected || c.err.IsFailure() {
			return nil, c.err
		}
		if backoff == nil {
			backoff = new(pause.Doubling(firstPause, lastPause))
		} else if yields && f.makesWay(time.Now()) {
			return nil, errMakeWay
		}
		if f.host.working.Err() != nil || !pause.For(f.host.shard.Tenure(), backoff.NextBackOff()) {
			return nil, nil
		}
	}
}

// Replied spares a call the second message that its reply would be, which is half of its cost.
func (h *host) Replied(m *record.Message, r call.Reply) bool {
	reply := run.Reply{Key: m.MessageID(), Round: m.Round, Request: m.Input, Result: r.Body, Rejection: r.Err.Cause()}
	c := h.act(entity.Act{ID: m.From, Trace: telemetry.ReadOrigin(m.Trace)}, func(t *entity.Turn, stored []byte, applied func()) ([]byte, error) {
		_, state, err := h.change(t, stored, func(r *run.Turn) *call.Error {
			r.Replied(reply)
			return nil
		}, func(*news) { applied() })
		return state, err
	})
	return c.applied || c.err == nil
}

// load reports whether the run is one to execute. The turn that starts a run brings its whole journal along.
func (f *Flow) load(n *news) bool {
	probe := n.probe
	if n.state == nil || len(n.entries) < n.state.Entries {
		if n = f.read(); n == nil || n.state == nil {
			return false
		}
	}
	f.start, f.state = n.state, n.state
	f.probation = probe && f.state.Park != nil && f.state.Park.ByCode
	if f.state.Status != flow.Running && !f.probation {
		return false
	}
	for _, entry := range n.entries {
		f.journal.Add(entry)
	}
	if f.state.Owner == f.host.shard.Token() {
		return true
	}
	// The function may be what has ended the last owner.
	leave, final := f.host.enterSuspect(f.asking, f.state.Key, 0)
	if final != nil {
		f.parkSuspect("", f.state.Key, final)
	} else if leave != nil {
		f.onCaughtUp(leave)
	}
	return leave != nil
}

// read returns the run with its whole journal, or nil. Whatever the Flow has heard before that is in it.
func (f *Flow) read() *news {
	whole, after := new(news), ""
	for {
		var page *news
		var next string
		c, err := f.act(true, false, func(t *entity.Turn, stored []byte, applied func()) (_ []byte, err error) {
			read, more := new(news), ""
			if read.state, err = decodeState(stored); err == nil && read.state != nil {
				read.entries, more, err = readJournal(t, read.state, after, pageEntries)
			}
			t.OnApplied(func() {
				page, next = read, more
				f.host.mu.Lock()
				f.mail, f.latest = nil, &news{state: read.state}
				f.host.mu.Unlock()
				applied()
			})
			return nil, err
		})
		if err != nil {
			f.park = &flow.Park{Code: flow.ParkBug, ByCode: true, Detail: "its journal cannot be read: " + err.Detail}
		}
		if c == nil || whole.state != nil && (page.state == nil || page.state.Key != whole.state.Key) {
			return nil
		}
		first := whole.state == nil
		whole.state, whole.entries, after = page.state, append(whole.entries, page.entries...), next
		if first && whole.state != nil && whole.state.Bytes > smallJournal && !f.awaitRoom(whole.state.Bytes) {
			return nil
		} else if after == "" {
			return whole
		}
	}
}

func (f *Flow) awaitRoom(journalBytes int) bool {
	weight := int64(min(journalBytes, replayBytes))
	if f.host.replaying.Acquire(f.asking, weight) != nil {
		return false
	}
	f.onCaughtUp(func(bool) { f.host.replaying.Release(weight) })
	return true
}

func (f *Flow) onCaughtUp(do func(ran bool)) {
	earlier := f.caughtUp
	f.caughtUp = func(ran bool) {
		do(ran)
		if earlier != nil {
			earlier(ran)
		}
	}
}

// endReplay follows the function's first wait. See suspect.Watch.Enter for ran.
func (f *Flow) endReplay(ran bool) {
	if f.caughtUp != nil {
		f.caughtUp(ran)
		f.caughtUp = nil
	}
}

// parkSuspect parks a run that keeps ending its worker, and lets it have a fresh start when it is resumed.
func (f *Flow) parkSuspect(step, mark string, cause *call.Error) {
	f.halting, f.park = true, &flow.Park{Code: suspect.Code, Step: step, Detail: cause.Detail}
	f.batch.Park = f.park
	f.host.env.Suspects.Acquit(mark)
}

// flush has the entity take the batch, and starts the attempts that it allows.
func (f *Flow) flush() {
	if f.host == nil {
		f.halt()
	}
	// Many attempts can end at once. What the function waits for may have changed by the last turn, so it says that anew.
	for n := f.fitting(); n < len(f.batch.Ops); n = f.fitting() {
		first := run.Batch{Ops: f.batch.Ops[:n:n]}
		f.batch = run.Batch{Ops: f.batch.Ops[n:], Park: f.batch.Park}
		if !f.send(first) {
			return
		}
	}
	b := f.batch
	f.batch = run.Batch{}
	if len(b.Ops) > 0 || b.Park != nil || !f.halting {
		f.send(b)
	}
}

// send reports whether the entity has taken a batch. If not, the Flow is halting, and has kept what it can of the attempts' ends.
func (f *Flow) send(b run.Batch) bool {
	if f.state != nil {
		b.Key, b.Seen, b.Round = f.state.Key, f.state.Entries, f.state.Round
	}
	b.Unpark = f.probation && !f.halting
	var after *run.State
	outcomes := run.Outcomes(b.Ops)
	c, err := f.act(false, len(outcomes) < len(b.Ops), func(t *entity.Turn, stored []byte, applied func()) ([]byte, error) {
		_, state, err := f.host.change(t, stored, func(r *run.Turn) *call.Error { return r.Apply(&b) }, func(n *news) {
			after = n.state
			applied()
		})
		return state, err
	})
	switch {
	case c != nil:
		f.absorb()
		f.probation = f.probation && !b.Unpark
		f.halting = f.halting || after.Park != nil
		f.startAttempts(&allowance{after, c})
		f.clearSuspects(c)
	case err == nil || err.Rejected:
		f.lose()
	case err == errMakeWay:
		f.halting, f.batch.Ops = true, append(outcomes, run.Outcomes(f.batch.Ops)...)
		f.startAttempts(nil)
	case len(b.Ops) == 0:
		f.host.env.Log.Error("a workflow's run can neither go on nor be parked", "workflow", f.host.Name, "id", f.id, "error", err)
		f.hopeless = true
		f.lose()
	default:
		f.halting, f.park = true, cmp.Or(b.Park, &flow.Park{Code: err.Code, ByCode: true, Detail: fmt.Sprint("its next steps cannot be stored: ", err.Detail)})
		if len(outcomes) == len(b.Ops) {
			outcomes = nil // they are what cannot be stored
		}
		f.batch = run.Batch{Ops: append(outcomes, run.Outcomes(f.batch.Ops)...), Park: f.park}
		f.startAttempts(nil)
	}
	return c != nil
}

// lose drops all that the Flow has in memory, and ends its attempts.
func (f *Flow) lose() {
	f.abandon()
	f.startAttempts(nil)
	f.halting, f.park, f.batch, f.tasks = true, nil, run.Batch{}, nil
}

// absorb takes the mail.
func (f *Flow) absorb() {
	if f.host == nil {
		return
	}
	f.host.mu.Lock()
	mail := f.mail
	f.mail = nil
	f.host.mu.Unlock()
	for _, m := range mail {
		switch m := m.(type) {
		case *news:
			f.learn(m)
		case *grant:
			f.granted(m)
		case *ending:
			f.attempted(m)
		}
	}
}

func (f *Flow) learn(n *news) {
	if f.start == nil {
		return
	} else if n.state == nil || n.state.Key != f.start.Key || !flow.Going(n.state.Status) {
		f.lose()
		return
	}
	f.state = n.state
	p := f.state.Park
	f.halting = f.halting || n.restart || p != nil && (!f.probation || !p.ByCode)
	for _, entry := range n.entries {
		if !entry.Kind.IsStep() {
			continue
		}
		f.moved = time.Now()
		if fut := f.pending[entry.Name]; fut != nil {
			f.resolve(fut, f.journal.Ordered(entry))
		} else if f.marks[entry.Name] == nil {
			f.journal.Add(entry)
		}
		if f.crashes(entry.Name, true) {
			return
		}
	}
}

func (f *Flow) crashes(step string, recorded bool) bool {
	crash := f.host.env.Crash
	if crash == nil || f.attempting.Err() != nil || !crash(f.host.Name, f.id, step, recorded) {
		return false
	}
	f.lose()
	return true
}
