package outbox

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errCancelledInDoubt = call.Errorf(call.CodeOutcomeUnknown, "the request is cancelled, but an earlier attempt may have done some of its work")

// cancelGrace is how long an owner has to withdraw a cancelled message that is not due. If it fails to, or loses
// the shard, the message then enters the queue. So neither it nor a request's reply waits for a time months away.
const cancelGrace = 30 * time.Second

// Cancel adds to a turn's edit that it frees some names, and marks the claimed messages that had them.
func (o *Outbox) Cancel(edit *Edit, from string, names []string, claimed []*record.Message) {
	for _, name := range names {
		edit.Ops = append(edit.Ops, record.Delete(record.NameField(from, name)))
	}
	for _, m := range claimed {
		c := o.claims[m.ID]
		if c.concluded {
			delete(o.claims, m.ID)
			continue
		}
		c.latest = new(*cmp.Or(c.latest, m))
		c.latest.Cancelled = true
		edit.Ops, edit.Cancelled = append(edit.Ops, record.Put(m.Field(), record.Line(c.latest))), append(edit.Cancelled, c.latest)
		if soon := record.Millis(c.since.Add(cancelGrace)); m.Due > soon {
			edit.Ops = append(edit.Ops, record.Schedule(m.Entry().Delayed(), record.DelayedBand+soon))
		}
	}
}

// CancelUnsent marks a message in the very turn that made it, and has it end at once.
func CancelUnsent(m *record.Message) { m.Cancelled, m.Due, m.Order = true, 0, stampOf(m) }

// noteCancelled tells the window of a mark that is durable.
func (o *Outbox) noteCancelled(entry record.Entry) {
	p := o.find(entry)
	if p == nil {
		o.unpark(entry)
		return
	}
	if at := slices.IndexFunc(p.items, func(it *item) bool { return it.entry == entry }); at >= 0 {
		p.items[at].cancelled = true
	}
}

// current returns an attempt's message with any mark that it has had since it was read.
func (o *Outbox) current(a *Attempt) record.Message {
	m := *a.Message
	m.Failing += a.excused.Milliseconds()
	c := o.claims[m.ID]
	m.Cancelled = m.Cancelled || a.items[0].cancelled || c != nil && c.latest != nil && c.latest.Cancelled
	return m
}

// hasBegun reports whether a pool has run a message. Its work is then not left half done. An entity judges that by its receipt.
func hasBegun(m *record.Message) bool { return m.To.Service && m.Failures > 0 }

// cancelledReply is the answer to a request that was cancelled in time, as far as this owner can know.
func (o *Outbox) cancelledReply(m *record.Message) call.Reply {
	d := o.destinations[m.To.Destination()]
	if m.To.Service && (m.Since() <= o.opened && !o.sender.made(m) || d != nil && m.Since() <= d.lost) {
		return call.Reply{Err: errCancelledInDoubt}
	}
	return call.Reply{Err: ErrCancelled}
}

// CodeSenderGone is that of the refusal of a reply whose entity has been deleted.
const CodeSenderGone = "sender_gone"

// moot reports whether a refused message only told an entity that is gone of a cancel which it had asked for.
func moot(m *record.Message, refusal *call.Error) bool {
	var reply ReplyInput
	return refusal.Code == CodeSenderGone && m.Life != "" && json.Unmarshal(m.Input, &reply) == nil &&
		reply.Rejection != nil && *reply.Rejection == *ErrCancelled.Cause()
}
