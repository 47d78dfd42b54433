// Package txn is the protocol by which several entities change together or not at all. It has no lock, goroutine or clock.
//
// The entities of an attempt are taken in one order. Each but the last stores its effects as an intent, and is held.
// The last one's ordinary commit also stores the decision, which names those intents. That commit is the transaction.
//
// An attempt lives only in the memory of the owner that began it, so no other can commit it. Once it has left
// that memory, a read behind the shard's fence is final: an intent that no decision names is aborted. So an abort needs no
// record. A decision is removed only when each intent that it names is durably gone, so nobody can still ask about one.
package txn

import (
	"fmt"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Coordinator has the attempts and the decisions of one shard, for one tenure. The zero value has none.
type Coordinator struct {
	// attempts has those that can still commit, by name.
	attempts map[string]*Attempt
	// decisions has, by field, those that some holder has yet to confirm. Each lists only such holders.
	decisions map[string]*record.Decision
	// recovered says that decisions has those of former owners too.
	recovered bool
}

// Attempt is one try at a transaction.
type Attempt struct {
	Name string
	// last is the id of the entity whose commit decides.
	last  string
	began time.Time
	Patience
	// Next is the entity that it waits for, as its owner has last set it.
	Next call.Member

	// Only the intents of writers are named in the decision. Applying any other is the same as dropping it.
	writers, readers []record.Holder
	// decision is the field of the one that it has made, if any.
	decision string
}

// Patience is how old an attempt may get while it keeps others waiting.
type Patience struct{ ForHandlers, ForMessages time.Duration }

// Tell takes a ruling to an entity.
type Tell struct {
	To call.Member
	call.Ruling
	// Decision is the field of the one that commits it. Such a Tell is repeated until it is Confirmed. Any other may be lost.
	Decision string
}

// Begin starts an attempt under a name that is never used twice.
func (c *Coordinator) Begin(now time.Time, name, last string, p Patience) *Attempt {
	if c.attempts == nil {
		c.attempts = map[string]*Attempt{}
	}
	a := &Attempt{Name: name, last: last, began: now, Patience: p}
	c.attempts[name] = a
	return a
}

// Open reports whether an attempt can still commit. It takes nil.
func (c *Coordinator) Open(a *Attempt) bool { return a != nil && c.attempts[a.Name] == a }

// Find returns an attempt that is Open, or nil.
func (c *Coordinator) Find(name string) *Attempt { return c.attempts[name] }

// Voted notes that an entity is held, durably.
func (c *Coordinator) Voted(a *Attempt, from call.Member, v *call.Vote) []Tell {
	h := record.Holder{Member: from, Intent: v.Intent, Indexed: v.Indexed}
	switch {
	case !c.Open(a):
		return a.drop(nil, h)
	case v.Writes:
		a.writers = append(a.writers, h)
	default:
		a.readers = append(a.readers, h)
	}
	return nil
}

// Lost gives up an attempt that has had no answer from an entity, which may so be held.
func (c *Coordinator) Lost(a *Attempt, from call.Member) []Tell {
	return a.drop(c.GiveUp(a), record.Holder{Member: from})
}

// GiveUp ends an attempt, unless it has been decided or has ended. It takes nil.
func (c *Coordinator) GiveUp(a *Attempt) []Tell {
	if !c.Open(a) {
		return nil
	}
	delete(c.attempts, a.Name)
	return a.drop(a.drop(nil, a.writers...), a.readers...)
}

func (a *Attempt) drop(tells []Tell, holders ...record.Holder) []Tell {
	for _, h := range holders {
		tells = append(tells, Tell{To: h.Member, Ruling: call.Ruling{Attempt: a.Name, Intent: h.Intent, Verdict: call.Aborted}})
	}
	return tells
}

// Writes reports whether deciding the attempt would store anything.
func (a *Attempt) Writes() bool { return len(a.writers) > 0 }

// Decide returns what the last entity's commit must store too, for an attempt that is Open and has all its votes.
// answer is the field in which that commit records the transaction's answer, if any.
func (c *Coordinator) Decide(now time.Time, a *Attempt, answer string) []record.Op {
	delete(c.attempts, a.Name)
	if !a.Writes() {
		return nil
	}
	d := &record.Decision{Holders: a.writers, Since: now.UnixMilli()}
	if slices.ContainsFunc(d.Holders, indexed) {
		d.Answer = answer
	}
	a.decision, a.writers = record.DecisionField(a.last, a.Name), nil
	c.keep(a.decision, d)
	return []record.Op{record.Put(a.decision, record.Line(d)), d.Place(a.decision)}
}

func indexed(h record.Holder) bool { return h.Indexed }

func (c *Coordinator) keep(field string, d *record.Decision) {
	if c.decisions == nil {
		c.decisions = map[string]*record.Decision{}
	}
	c.decisions[field] = d
}

// Durable follows the commit of an attempt that was decided.
func (c *Coordinator) Durable(a *Attempt) []Tell { return a.drop(c.announce(a.decision), a.readers...) }

func (c *Coordinator) announce(field string) (tells []Tell) {
	if d := c.decisions[field]; d != nil {
		_, _, attempt := record.SplitField(field)
		for _, h := range d.Holders {
			tells = append(tells, Tell{To: h.Member, Ruling: call.Ruling{Attempt: attempt, Intent: h.Intent, Verdict: call.Committed}, Decision: field})
		}
	}
	return tells
}

// Inherit takes a decision that a former owner has left.
func (c *Coordinator) Inherit(field string, d *record.Decision) []Tell {
	c.keep(field, d)
	return c.announce(field)
}

// Recovered notes that all of those have been inherited.
func (c *Coordinator) Recovered() { c.recovered = true }

// Confirmed notes that a holder has said, behind its fence, that its intent is gone. It returns
// what removes the decision after the last of them. That can be committed at any later time.
func (c *Coordinator) Confirmed(t Tell) []record.Op {
	d := c.decisions[t.Decision]
	if d == nil {
		return nil
	}
	d.Holders = slices.DeleteFunc(d.Holders, func(h record.Holder) bool { return h.Member == t.To })
	if len(d.Holders) > 0 {
		return nil
	}
	delete(c.decisions, t.Decision)
	return []record.Op{record.Delete(t.Decision), record.Unschedule(t.Decision)}
}

// Awaits reports whether the answer to an attempt that has committed must wait for some holder's indexes.
func (c *Coordinator) Awaits(a *Attempt) bool {
	d := c.decisions[a.decision]
	return d != nil && slices.ContainsFunc(d.Holders, indexed)
}

// ReplayAwaits is Awaits for an answer that is recorded in a field.
func (c *Coordinator) ReplayAwaits(answer string) bool {
	for _, d := range c.decisions {
		if d.Answer == answer && slices.ContainsFunc(d.Holders, indexed) {
			return true
		}
	}
	return !c.recovered
}

// Inquired takes a holder's question. Unless the attempt goes on, it has left this memory
// now, and Judge gives the answer from a read that follows all the shard's commits.
func (c *Coordinator) Inquired(now time.Time, q call.Ruling) (goesOn bool, tells []Tell) {
	a := c.attempts[q.Attempt]
	if a == nil {
		return false, nil
	}
	age := now.Sub(a.began)
	if q.Urgency == call.HandOffWaits || q.Urgency == call.HandlerWaits && age >= a.ForHandlers || q.Urgency == call.MessageWaits && age >= a.ForMessages {
		return false, c.GiveUp(a)
	}
	return true, nil
}

// Judge rules on an intent by the stored decision on its attempt, which is nil for none.
func Judge(stored []byte, intent string) (call.Verdict, error) {
	if stored == nil {
		return call.Aborted, nil
	}
	d, err := record.DecodeDecision(stored)
	if err != nil {
		return call.Undecided, err
	} else if slices.ContainsFunc(d.Holders, func(h record.Holder) bool { return h.Intent == intent }) {
		return call.Committed, nil
	}
	return call.Aborted, nil
}

// Check returns an invariant that does not hold, or nil.
func (c *Coordinator) Check() error {
	for name, a := range c.attempts {
		if a.decision != "" || c.decisions[record.DecisionField(a.last, name)] != nil {
			return fmt.Errorf("the attempt %q is decided, and can still be given up", name)
		}
	}
	for field, d := range c.decisions {
		if len(d.Holders) == 0 {
			return fmt.Errorf("the decision %q waits for nobody", field)
		}
	}
	return nil
}
