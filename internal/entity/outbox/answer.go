package outbox

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A message whose receiver is away or busy is tried again after a pause between these.
	firstPause = 10 * time.Millisecond
	lastPause  = 4 * time.Second
	// crowdedPause is the least pause of a pair that will make way, and so forget how long it has waited.
	crowdedPause = time.Second
	// longestRest is how long a pair keeps its room in the window without a look at whether others need it.
	longestRest = 80 * time.Second
)

func newBackoff() pause.Backoff { return pause.Doubling(firstPause, lastPause) }

func (o *Outbox) jittered(b *pause.Backoff) time.Duration {
	half := b.NextBackOff() / 2
	return half + time.Duration(o.random.Int64N(int64(half)))
}

var errUnsendable = call.Errorf(call.CodeOutcomeUnknown, "the message took effect, but its result is too large or too deep to be sent back")

// Answered ends an Attempt.
type Answered struct {
	Attempt *Attempt
	Reply   call.Reply
	// Told says that the sender has had the reply already, in an earlier turn of this shard.
	Told bool
	// Seq is the shard's sequence now.
	Seq uint64
}

func (in Answered) apply(o *Outbox) {
	a, r := in.Attempt, in.Reply
	p, m := a.pair, a.Message
	o.vacate(a)
	switch {
	case m == nil && (r.Err == nil || r.Err.Code == call.CodeUnknownType || r.Err.Code == call.CodeInvalidRequest): // nothing that keeps receipts has that name
		for _, it := range a.items {
			o.out.Edit.Ops = append(o.out.Edit.Ops, record.Delete(it.entry.Field()), record.Dequeue(it.entry))
			p.discard(it.entry)
		}
		o.advance(p)
	case m == nil:
		o.wait(p, r)
	case !slices.Contains(p.items, a.items[0]): // withdrawn meanwhile
		o.carryOn(p)
	case r.Err == nil || r.Err.Rejected || r.Receipt.Final || o.usedUp(a, r):
		entry := a.items[0].entry
		if c := o.claims[m.ID]; c != nil {
			c.concluded = true
		}
		o.out.Edit.dequeue(entry)
		concluded := o.current(a)
		if in.Told {
			concluded.ReplyTo, r = "", call.Reply{Replayed: r.Replayed}
		}
		o.conclude(concluded, r, in.Seq)
		p.discard(entry)
		p.proven = p.proven || !m.To.Service && !r.Replayed
		o.advance(p)
	case r.Receipt.Failures > 0:
		o.retry(a, r.Receipt)
	case r.Err.After > 0:
		if d := p.receiver.destination; m.To.Service && r.Err.Acted {
			d.lost = max(d.lost, m.Since())
		}
		o.putOff(a, o.current(a), r.Err.After)
	default:
		// The time of a cancelled message may be far ahead, and would put all until then in doubt.
		early := a.Cancelled && m.Due > o.now.UnixMilli()
		if d := p.receiver.destination; (r.Err.Outcome() == call.Unknown || m.To.Service && r.Err.Acted) && !early {
			p.proven, d.doubt, d.lost = false, max(d.doubt, m.Since()), max(d.lost, m.Since())
		}
		// The floor is above the sequence only if the store has set this shard back.
		o.out.Floor = r.Receipt.Floor
		o.noteBehind(p, r.Receipt.Behind)
		o.wait(p, r)
	}
}

// advance follows an attempt that the receiver took.
func (o *Outbox) advance(p *pair) {
	r := p.receiver
	r.places = min(r.places+1, o.mostPlaces(r))
	r.backoff.Reset()
	p.backoff.Reset()
	o.carryOn(p)
}

// usedUp reports whether a run at a pool was the last that the usual policy allows, where the handler has none of its own.
func (o *Outbox) usedUp(a *Attempt, r call.Reply) bool {
	usual := o.limits.Retry
	if r.Err.Code == call.CodeInvalidInput {
		usual.Attempts = o.limits.MisfitAttempts
	}
	return a.To.Service && r.Receipt.Failures > 0 && r.Receipt.Pause == 0 && usual.Ends(a.Message.Failures+1, a.FailingFor)
}

// retry follows a run that failed. An entity counts those in its receipt. A routee records nothing, so the sender counts.
func (o *Outbox) retry(a *Attempt, r call.Receipt) {
	if !a.To.Service && r.Pause <= longestRest {
		o.rest(a.pair, r.Pause)
		return
	}
	m := o.current(a)
	if a.To.Service {
		m.Failures, m.Failing = m.Failures+1, cmp.Or(m.Failing, o.now.UnixMilli())
	}
	o.putOff(a, m, cmp.Or(r.Pause, o.limits.Retry.Pause(m.ID, m.Failures)))
}

// putOff stores a message with the time of its next attempt, which so outlasts its place in the window, and this owner.
func (o *Outbox) putOff(a *Attempt, m record.Message, d time.Duration) {
	m.Retry = record.Millis(o.now.Add(d))
	o.out.Edit.Ops = append(o.out.Edit.Ops, record.Put(m.Field(), record.Line(&m)))
	if it := a.items[0]; it.message != nil {
		it.message = &m
	}
	if c := o.claims[m.ID]; c != nil {
		c.latest = &m
	}
	if m.Cancelled && !hasBegun(&m) {
		d = 0
	}
	o.doze(a.pair, d)
}

// wait follows an attempt that was not run. That is never a failure. The receiver keeps
// the places that it is using, and one that is busy with others' messages is asked seldom.
func (o *Outbox) wait(p *pair, refusal call.Reply) {
	r, alone := p.receiver, refusal.Receipt.Pause > 0
	if !alone {
		r.places = max(1, r.inFlight)
	}
	if refusal.Err.Code == call.CodeBusy && !alone && refusal.Receipt.Behind == nil && r.inFlight == 0 && !r.paused {
		r.paused = true
		o.after(o.jittered(&r.backoff), func() {
			r.paused = false
			o.rotate(r)
		})
	}
	d := max(o.jittered(&p.backoff), min(refusal.Receipt.Pause, longestRest))
	if o.makesWay(r) {
		d = max(d, crowdedPause)
	}
	o.rest(p, d)
}

// rest pauses a pair. It makes way only afterwards, so that no rotation shortens a pause.
func (o *Outbox) rest(p *pair, d time.Duration) {
	p.state = pausing
	heap.Push(&o.pauses, paused{until: o.now.Add(d), resting: p, resume: func() {
		if p.guest || o.makesWay(p.receiver) {
			o.evict(p)
		} else {
			o.carryOn(p)
		}
	}})
}

// conclude replaces a message that has had its last answer by what follows from that.
func (o *Outbox) conclude(m record.Message, r call.Reply, seq uint64) {
	edit := &o.out.Edit
	switch {
	case m.To.Service:
		m.Failures += r.Receipt.Failures
	case Withdrew(r):
		m.Failures = r.Receipt.Failures - 1 // a receipt counts the withdrawal too
	default:
		m.Failures = r.Receipt.Failures
	}
	m.Failures = max(m.Failures, 0)
	if m.ReplyTo != "" && (len(r.Body) > MaxResultBytes || call.TooDeep(r.Body)) {
		r = call.Reply{Err: errUnsendable}
	}
	switch {
	case m.ReplyTo != "" && (r.Err == nil || r.Err.Rejected):
		edit.Keep(o.sender.reply(o.now, &m, r))
	case m.ReplyTo != "" && cancelled(r.Err):
		edit.Keep(o.sender.reply(o.now, &m, o.cancelledReply(&m)))
	case m.ReplyTo != "" && erased(r.Err):
		edit.Keep(o.sender.reply(o.now, &m, r))
	case m.ReplyTo != "":
		letter := Letter(o.now, m, r.Err)
		letter.Replied = true
		edit.Keep(letter)
		edit.Keep(o.sender.reply(o.now, letter, givenUp(letter)))
	case r.Err != nil && !cancelled(r.Err) && !erased(r.Err) && !moot(&m, r.Err):
		edit.Keep(Letter(o.now, m, r.Err))
	}
	if erased(r.Err) {
		edit.Erased = append(edit.Erased, &m)
		if end := o.sender.endOfUnstarted(o.now, &m); end != nil {
			edit.Keep(end)
		}
	}
	if m.HoldsName() {
		edit.Ops = append(edit.Ops, record.Delete(record.NameField(m.From, m.Name)))
	}
	if m.Async {
		o.keepStatus(&m, r)
	}
	if m.To.Service {
		edit.Ops = append(edit.Ops, record.Delete(m.Field()))
	} else {
		// This commit takes the sequence past every delivery that was made.
		edit.Keep(&record.Message{ID: m.ID, From: m.From, To: m.To, Done: true, Age: seq + 1})
	}
}

func (o *Outbox) keepStatus(m *record.Message, r call.Reply) {
	status := record.Progress{External: m.External, Caller: m.Caller, Expires: record.Millis(o.now.Add(o.limits.KeepStatus))}
	switch {
	case r.Err == nil:
		status.Progress = call.Progress{Status: call.Done, Result: r.Body}
	case r.Err.Rejected:
		status.Progress = call.Progress{Status: call.Rejected, Problem: r.Err.Cause()}
	case cancelled(r.Err):
		status.Status = call.Cancelled
	default:
		status.Progress = call.Progress{Status: call.Failed, Problem: r.Err.Cause()}
	}
	edit, field := &o.out.Edit, record.StatusField(m.From, m.MessageID())
	edit.Ops = append(edit.Ops, record.Put(field, record.Line(status)), record.Schedule(field, status.Expires))
	edit.Ended = append(edit.Ended, field)
}
