package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// registry is the ledger of the customers and the shops. All of this file runs under the world's lock.
type registry struct {
	// notes and visits have each at its number. There is none at zero.
	notes     []*note
	visits    []*visit
	customers map[address]*customer
	secrets   map[string]*secret
}

func newRegistry() registry {
	return registry{notes: []*note{nil}, visits: []*visit{nil}, customers: map[address]*customer{}, secrets: map[string]*secret{}}
}

// note is a job among customers and shops. Unlike a job, it may be dropped.
type note struct {
	number int
	scene  *scene
	// from is empty for a call, and to for an order.
	from, to     address
	via          via
	does         behaviour
	delay, takes time.Duration
	// secret is set if it is for a customer.
	secret string
	// erases says that its handler erases its entity, and forced how.
	erases, forced bool
	children       []*note
	// A request and an order have a reply, which has them as its request. An order has steps, which have it as their order.
	reply, request, order *note
	steps                 []*note

	// The rest is what has become of it.

	// stored is when it was accepted as a message.
	stored  time.Time
	effects int
	// ticks has the message ids of its effects.
	ticks []string
	// dead says that it has become a dead letter since it was last sent, and round is that of its last retry.
	dead  bool
	round uint32
	// droppable says that some erasure has had the right to drop it.
	droppable bool
	// promised says that a reply has told of its effect, and barred is why it may have none.
	promised bool
	barred   string
}

// visit is one run of a note's handler.
type visit struct {
	number int
	note   *note
	// base is nil for an absent entity.
	base      *visit
	messageID string
	// refusal is what a reply has said.
	refusal   *sk.Rejection
	committed bool
}

func (n *note) name() string { return fmt.Sprint("note", n.number) }

func (n *note) String() string {
	return fmt.Sprintf("the %s %s from %v to %v", n.via.name, n.name(), n.from, n.receivers())
}

func (n *note) blame(g Guarantee, format string, args ...any) {
	n.scene.blame(g, "%v %s", n, fmt.Sprintf(format, args...))
}

// parts returns the notes whose handlers run for it.
func (n *note) parts() []*note {
	if n.via == viaOrder {
		return n.steps
	}
	return []*note{n}
}

func (n *note) receivers() (all []address) {
	for _, part := range n.parts() {
		all = append(all, part.to)
	}
	return all
}

// behaviour is mended by a retry.
func (n *note) behaviour() behaviour {
	if n.round > 0 || n.scene.over {
		return succeeds
	}
	return n.does
}

func (n *note) isRejected() bool { return n.does == rejects }

// firstStep returns the input of that of a transaction.
func firstStep(request []byte) memo { return decode[memo](decode[call.Steps](request).Steps[0].Input) }

// passedRegistry takes a commit to a shard of customers or shops. An erasure's first commit has
// no earlier turn of its entity, and the sends that it has are spared, so marks come before turns.
func (w *world) passedRegistry(c *storage.Commit) {
	w.passedSecrets(c)
	for _, op := range c.Ops {
		if kind, id, _ := record.SplitField(op.Name); op.Place == record.Fields && kind == record.KindMeta && typeOf(c.Shard) == customers {
			w.customers[address{customers, id}].followMark()
		}
	}
	for _, write := range c.Writes {
		if write.Version != "" {
			w.committedVisit(w.visits[decode[file](write.State).Visit])
		}
	}
	for _, op := range c.Ops {
		if op.Place == record.Fields && !op.Remove && (op.Name[0] == record.KindMessage || op.Name[0] == record.KindDead) {
			if m := decode[*record.Message](op.Value); !m.Done {
				w.storedNote(m)
			}
		}
	}
}

func (w *world) storedNote(m *record.Message) {
	var n *note
	switch m.Method {
	case "replied":
		n = w.notes[decode[sk.Reply[memo, file]](m.Input).Request.Note].reply
	case "transacted":
		n = w.notes[firstStep(decode[sk.Transacted](m.Input).Request).Note].order.reply
	case call.Transact.Method():
		n = w.notes[firstStep(m.Input).Note].order
	default:
		in := decode[memo](m.Input)
		n = w.notes[in.Note]
		w.committedVisit(w.visits[in.By]) // one that erases leaves no state
	}
	switch {
	case m.Died != 0:
		w.log.Info("dead letter", "note", n.name(), "id", m.ID, "cause", m.Cause.Code)
		w.result.Counts["erasure: dead letters"]++
		if n.dead = true; m.Cause.Code == call.CodeErased {
			n.blame(ErasureSpares, "is dropped by an erasure, and yet a dead letter")
		}
	case m.Round > n.round:
		w.result.Counts["erasure: retried letters"]++
		n.dead, n.round = false, m.Round
		w.resent(n)
	case n.via == viaAsync && n.stored.IsZero():
		w.acceptNote(n)
	}
}

// committedVisit takes a turn that is stored, and those that have led to it.
func (w *world) committedVisit(v *visit) {
	if v == nil || v.committed {
		return
	}
	w.committedVisit(v.base)
	n := v.note
	v.committed = true
	n.effects++
	w.log.Info("effect", "note", n, "visit", v.number, "id", v.messageID)
	w.result.Counts["effect: note"]++
	switch {
	case n.barred != "":
		n.blame(HonestErrors, "has taken effect after %s", n.barred)
	case n.effects > 1 && n.via != viaTicks, slices.Contains(n.ticks, v.messageID):
		n.blame(n.via.once, "has taken effect twice")
	case n.via == viaReply:
		n.request.heard(v.refusal)
	}
	n.ticks = append(n.ticks, v.messageID)
	for _, child := range n.children {
		if child.via.sent {
			w.acceptNote(child)
		}
	}
}

func (w *world) acceptNote(n *note) {
	n.stored = time.Now()
	for _, at := range n.receivers() {
		n.droppable = n.droppable || w.customers[at].closed()
	}
}

// resent takes a retry. The letter was on no queue when an erasure of its receiver began, so that may leave it.
func (w *world) resent(n *note) {
	for _, part := range n.parts() {
		if c := w.customers[part.to]; c.closed() && n.from != part.to {
			c.spare(part.secret)
		}
	}
}

// endangered takes the beginning of a customer's erasure.
func (n *note) endangered(c *customer) {
	if n.stored.IsZero() {
		return
	}
	if n.from == c.address && n.reply != nil {
		n.reply.droppable = true
	}
	// Dead letters go without force, and one may be retried at that very moment.
	own := n.from == c.address && (c.forced || n.dead || n.round > 0)
	n.droppable = n.droppable || own || slices.Contains(n.receivers(), c.address)
}

// heard holds a reply against what became of its request.
func (n *note) heard(refusal *sk.Rejection) {
	if refusal == nil {
		n.promised = true
		return
	}
	n.scene.result.Counts["erasure: replies that say "+refusal.Code]++
	if refusal.Code == call.CodeErased && !n.droppable {
		n.blame(ErasureSpares, "is answered with erased, and no erasure concerns it")
	}
	if !n.to.isPool() {
		n.bar("its reply said " + refusal.Code)
	}
}

func (n *note) bar(after string) {
	for _, part := range n.parts() {
		if part.barred = cmp.Or(part.barred, after); part.effects > 0 {
			part.blame(HonestErrors, "has taken effect, although %s", after)
		}
	}
}

// lost says why an accepted message cannot be called ended yet, or is empty.
func (n *note) lost() string {
	var done int
	for _, part := range n.parts() {
		done += min(part.effects, 1)
	}
	switch {
	case n.stored.IsZero(), done == len(n.parts()):
	case done > 0:
		return fmt.Sprintf("%v has had only some of its steps", n)
	case n.promised:
		return fmt.Sprintf("%v has had no effect, and its reply has told of one", n)
	case !n.dead && !n.droppable && (n.reply == nil || !slices.ContainsFunc(n.parts(), (*note).isRejected)):
		return fmt.Sprintf("%v has had no effect, and no erasure may drop it", n)
	}
	return ""
}

// unanswered is lost for the reply.
func (n *note) unanswered() string {
	switch r := n.reply; {
	case r == nil || n.stored.IsZero() || r.effects > 0:
	case !r.dead && !r.droppable:
		return fmt.Sprintf("%v has had no reply", n)
	}
	return ""
}
