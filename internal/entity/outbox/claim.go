package outbox

import (
	"cmp"
	"container/heap"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A message is withdrawn, by its caller or an operator, in three steps. Its owner claims
// it, which stops new attempts. It has the receiver record a refusal, unless that has taken
// the message. Then it gives the outbox the receiver's answer, as for any attempt.

// The answers with which a message is withdrawn.
var (
	ErrCancelled = &call.Error{Status: http.StatusGone, Code: "cancelled", Detail: "the command was cancelled before it ran"}
	ErrGivenUp   = &call.Error{Status: http.StatusGone, Code: "given_up", Detail: "an operator gave the message up"}
	ErrErased    = &call.Error{Status: http.StatusGone, Code: call.CodeErased, Detail: "the message was dropped, as an entity that it concerns was erased"}
)

func cancelled(err *call.Error) bool {
	return err != nil && !err.Rejected && err.Code == ErrCancelled.Code
}

func erased(err *call.Error) bool { return err != nil && !err.Rejected && err.Code == ErrErased.Code }

// Refusal returns the one of those answers that has a code.
func Refusal(code string) *call.Error {
	return cmp.Or(map[string]*call.Error{ErrCancelled.Code: ErrCancelled, ErrErased.Code: ErrErased}[code], ErrGivenUp)
}

// Withdrew reports whether an answer says that its message was withdrawn.
func Withdrew(r call.Reply) bool {
	return r.Err != nil && !r.Err.Rejected && r.Err.Code == Refusal(r.Err.Code).Code
}

type claim struct {
	since time.Time
	// queued says that the message's entry is in the queue, and concluded that an attempt has ended the message.
	queued, concluded bool
	// latest is the message, if it has been stored anew under the claim.
	latest *record.Message
}

func (o *Outbox) claimed(e record.Entry) bool {
	return len(o.claims) > 0 && !e.Done() && o.claims[e.ID()] != nil
}

// Claim stops new attempts at a message until a Released or a Withdrawn input. It
// fails if the message is claimed already.
func (o *Outbox) Claim(now time.Time, id string) bool {
	if o.claims[id] != nil {
		return false
	}
	o.claims[id] = &claim{since: now}
	return true
}

// OnItsWay reports whether an attempt at a claimed message is under way, or has ended it.
func (o *Outbox) OnItsWay(m *record.Message) bool {
	entry := m.Entry()
	p := o.find(entry)
	return o.claims[m.ID].concluded || p != nil && p.state == inFlight && len(p.items) > 0 && p.items[0].entry == entry
}

func (o *Outbox) find(e record.Entry) *pair {
	if d := o.destinations[e.Part(0)]; d != nil && d.receivers[e.Part(1)] != nil {
		return d.receivers[e.Part(1)].pairs[e.From()]
	}
	return nil
}

// Released ends a claim, and leaves the message as it is.
type Released struct{ ID string }

func (in Released) apply(o *Outbox) { delete(o.claims, in.ID) }

// Withdrawn concludes a claimed message with a last answer.
type Withdrawn struct {
	// Message and Queued were read from the store after the claim was made.
	Message *record.Message
	Queued  bool
	Reply   call.Reply
	// Seq is the shard's sequence now.
	Seq uint64
}

func (in Withdrawn) apply(o *Outbox) {
	c, entry := o.claims[in.Message.ID], in.Message.Entry()
	m := cmp.Or(c.latest, in.Message)
	// A run at a pool may have begun while the cancel waited for an attempt to end.
	if c.concluded || hasBegun(m) && cancelled(in.Reply.Err) {
		delete(o.claims, in.Message.ID)
		return
	}
	c.queued = c.queued || in.Queued
	if p := o.find(entry); p != nil {
		if len(p.items) > 0 && p.items[0].entry == entry {
			o.endRest(p)
		}
		p.discard(entry)
		o.review(p.receiver)
	}
	o.unpark(entry)
	edit := &o.out.Edit
	edit.Ops = append(edit.Ops, record.Dequeue(entry), record.Unschedule(entry.Delayed()))
	edit.withdrawn = append(edit.withdrawn, entry)
	o.conclude(*m, in.Reply, in.Seq)
}

// endRest spares a pair's next message the pause that a withdrawn one has earned.
func (o *Outbox) endRest(p *pair) {
	if i := slices.IndexFunc(o.pauses, func(other paused) bool { return other.resting == p }); i >= 0 {
		o.pauses[i].until = o.now
		heap.Fix(&o.pauses, i)
	}
}

// Claims counts the messages that are claimed.
func (o *Outbox) Claims() int { return len(o.claims) }
