package txn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A world is the real state machines, in the least shell that stands for entity.Shard. Copies of one keyed
// transaction take three holders, each in a shard of its own, and then the last entity in a fourth. The first holder
// rejects the transaction once it has taken effect, as an emptied wallet would, and the second only reads.
const (
	holders = 3
	reader  = 1

	// These fields are the model's own: how often a shard's entity has changed, and the key's answer.
	appliedField, keyField = "applied", "key"
)

var now = time.Unix(1, 0)

type world struct {
	shards [holders + 1]shard
	// owners has every owner that the last entity's shard has had. Those that are deposed run on, and commit nothing.
	owners []owner
	holds  [holders]Holds
	// mail is on its way, in any order.
	mail []letter
	// reported is what some caller has been told.
	reported string
	// copies and faults are how many may still come.
	copies, faults int
	bug            bug
}

type shard struct {
	stored, memory map[string]string
	// journal has the commits that are not durable, in order.
	journal []commit
	// intents counts those that were ever made.
	intents int
}

type commit struct {
	ops []record.Op
	// then follows once it is durable.
	then letter
	// unheld says that it decides although some holder had been let go.
	unheld bool
}

type owner struct {
	Coordinator
	runs []run
}

// A run is an attempt, as its shell follows it. at is the holder that it waits for.
type run struct {
	*Attempt
	at       int
	rejected bool
	over     bool
}

type kind uint8

const (
	none kind = iota
	prepare
	vote
	rejection
	settle
	confirm
	inquire
	verdict
	// These follow a commit, and never travel.
	decided
	lookUp
	lookForIntent
)

type letter struct {
	kind               kind
	holder, owner, run int
	call.Ruling
	decision, answer string
}

func member(holder int) call.Member { return call.Member{Prefix: "w", ID: strconv.Itoa(holder)} }

func (s *shard) submit(c commit) {
	write(s.memory, c.ops)
	s.journal = append(s.journal, c)
}

func write(fields map[string]string, ops []record.Op) {
	for _, op := range ops {
		if name := place(op.Place) + op.Name; op.Remove {
			delete(fields, name)
		} else {
			fields[name] = string(op.Value)
		}
	}
}

func read(fields map[string]string, name string) []byte {
	if value, found := fields[place(record.Fields)+name]; found {
		return []byte(value)
	}
	return nil
}

func (s *shard) change() record.Op {
	return record.Put(appliedField, append(read(s.memory, appliedField), '+'))
}

func (w *world) last() *shard { return &w.shards[holders] }

// submitAs does nothing for a deposed owner.
func (w *world) submitAs(o int, c commit) {
	if o == len(w.owners)-1 {
		w.last().submit(c)
	}
}

func (w *world) tell(o int, tells []Tell) {
	for _, t := range tells {
		h, _ := strconv.Atoi(t.To.ID)
		w.mail = append(w.mail, letter{kind: settle, holder: h, owner: o, Ruling: t.Ruling, decision: t.Decision})
	}
}

func (w *world) begin() {
	n := len(w.owners) - 1
	o := &w.owners[n]
	w.copies--
	o.runs = append(o.runs, run{Attempt: o.Begin(now, fmt.Sprint("a", w.copies), "z", Patience{})})
	w.mail = append(w.mail, letter{kind: prepare, owner: n, run: len(o.runs) - 1, Ruling: call.Ruling{Attempt: fmt.Sprint("a", w.copies)}})
}

// held reports whether a letter must wait in its holder's mailbox.
func (w *world) held(l letter) bool { return l.kind == prepare && len(w.holds[l.holder].held) > 0 }

// deliver takes a letter to its holder, or to an owner of the last entity.
func (w *world) deliver(l letter) {
	s, holds, id, o := &w.shards[l.holder], &w.holds[l.holder], member(l.holder).ID, &w.owners[l.owner]
	switch l.kind { //nolint:exhaustive // the others never travel
	case prepare:
		if l.kind = rejection; l.holder == 0 && read(s.memory, appliedField) != nil {
			s.submit(commit{then: l})
			return
		}
		s.intents++
		in := &record.Intent{ID: fmt.Sprint("i", s.intents), Attempt: l.Attempt, Last: call.Member{Prefix: "w", ID: "z"}}
		l.kind, l.Intent = vote, in.ID
		s.submit(commit{ops: holds.Take(now, id, in, in.Encode()), then: l})
	case vote, rejection:
		w.count(l)
	case settle, verdict:
		w.hear(l)
	case confirm:
		if ops := o.Confirmed(Tell{To: member(l.holder), Decision: l.decision}); ops != nil {
			w.submitAs(l.owner, commit{ops: ops})
		}
	case inquire:
		goesOn, tells := o.Inquired(now, l.Ruling)
		w.tell(l.owner, tells)
		switch l.kind = lookUp; {
		case goesOn:
			l.kind = verdict
			w.mail = append(w.mail, l)
		case w.bug == answersPastTheFence:
			w.follow(l)
		case l.owner == len(w.owners)-1:
			w.last().submit(commit{then: l})
		default:
			w.lose(letter{kind: inquire, holder: l.holder, Ruling: l.Ruling})
		}
	}
}

// count takes a holder's answer. One that is no longer awaited finds no call, and is dropped.
func (w *world) count(l letter) {
	o := &w.owners[l.owner]
	r := &o.runs[l.run]
	if r.over || r.at != l.holder {
		return
	} else if l.kind == rejection {
		w.tell(l.owner, o.GiveUp(r.Attempt))
		r.at, r.rejected = holders, true
		if w.bug == reportsARejectionAtOnce {
			r.over, w.reported = true, "rejected"
		}
		return
	}
	w.tell(l.owner, o.Voted(r.Attempt, member(l.holder), &call.Vote{Intent: l.Intent, Writes: l.holder != reader}))
	if r.at, r.over = r.at+1, !o.Open(r.Attempt); !r.over && r.at < holders {
		w.mail = append(w.mail, letter{kind: prepare, holder: r.at, owner: l.owner, run: l.run, Ruling: call.Ruling{Attempt: r.Name}})
	}
}

func (w *world) hear(l letter) {
	s, holds, id := &w.shards[l.holder], &w.holds[l.holder], member(l.holder).ID
	if l.kind == verdict {
		holds.Answered(now, Question{ID: id, Ruling: l.Ruling}, true)
	}
	var c commit
	if l.decision != "" {
		c.then = l
		c.then.kind = lookForIntent
	}
	if x := holds.held[id]; w.bug == appliesADuplicate && x != nil && l.Verdict == call.Committed {
		l.Intent = x.ID
	}
	if holds.Ends(id, l.Ruling) {
		if c.ops = holds.Release(id); l.Verdict == call.Committed && l.holder != reader {
			c.ops = append(c.ops, s.change())
		}
	} else if l.decision == "" {
		return
	}
	if w.bug == confirmsEarly && l.decision != "" {
		c.then.kind, w.mail = none, append(w.mail, letter{kind: confirm, holder: l.holder, owner: l.owner, Ruling: l.Ruling, decision: l.decision})
	}
	s.submit(c)
}

// turn is that of the last entity.
func (w *world) turn(n, i int, rejects bool) {
	o, s := &w.owners[n], w.last()
	r := &o.runs[i]
	r.over = true
	c := commit{then: letter{kind: decided, owner: n, run: i, answer: string(read(s.memory, keyField))}}
	switch {
	case c.then.answer != "":
	case r.rejected || rejects:
		c.then.answer, c.ops = "rejected", []record.Op{record.Put(keyField, []byte("rejected"))}
	case !o.Open(r.Attempt) && w.bug != decidesWhatWasGivenUp:
		return
	default:
		for _, h := range slices.Concat(r.writers, r.readers) {
			at, _ := strconv.Atoi(h.ID)
			x := w.holds[at].held[h.ID]
			c.unheld = c.unheld || x == nil || x.ID != h.Intent
		}
		c.then.answer, c.then.decision = "committed", "made"
		c.ops = append(o.Decide(now, r.Attempt, ""), s.change(), record.Put(keyField, []byte("committed")))
		if w.bug == tellsEarly {
			w.tell(n, o.Durable(r.Attempt))
		}
	}
	w.tell(n, o.GiveUp(r.Attempt))
	w.submitAs(n, c)
}

// land makes a shard's next commit durable, and returns what follows from it.
func (w *world) land(n int) (letter, error) {
	s := &w.shards[n]
	c := s.journal[0]
	s.journal = s.journal[1:]
	if write(s.stored, c.ops); c.unheld {
		return c.then, errors.New("a transaction has committed after one of its entities was let go")
	}
	return c.then, nil
}

func (w *world) follow(l letter) {
	switch l.kind { //nolint:exhaustive // the others travel as they are
	case none:
		return
	case decided:
		if o := &w.owners[l.owner]; l.decision != "" {
			w.tell(l.owner, o.Durable(o.runs[l.run].Attempt))
		}
		if w.reported != "rejected" {
			w.reported = l.answer
		}
		return
	case lookUp:
		l.kind = verdict
		l.Verdict, _ = Judge(read(w.last().stored, record.DecisionField("z", l.Attempt)), l.Intent)
	case lookForIntent:
		if l.kind = confirm; !Gone(read(w.shards[l.holder].stored, record.IntentField(member(l.holder).ID)), l.Intent) {
			l.kind = settle
		}
	}
	w.mail = append(w.mail, l)
}

// lose does what follows for the sender of a request when that, or its answer, is lost.
func (w *world) lose(l letter) {
	switch l.kind { //nolint:exhaustive // nobody waits for the others
	case prepare, vote, rejection:
		w.timeOut(l)
	case inquire, verdict, lookUp:
		w.holds[l.holder].Answered(now, Question{ID: member(l.holder).ID, Ruling: l.Ruling}, false)
	case settle, confirm, lookForIntent:
		if l.kind = settle; l.decision != "" && l.owner == len(w.owners)-1 {
			w.mail = append(w.mail, l)
		}
	}
}

func (w *world) timeOut(l letter) {
	o := &w.owners[l.owner]
	if r := &o.runs[l.run]; !r.over && r.at == l.holder {
		r.over = true
		w.tell(l.owner, o.Lost(r.Attempt, member(l.holder)))
	}
}

// takeOver gives a shard a new owner, which knows only what is stored.
func (w *world) takeOver(n int) {
	s := &w.shards[n]
	unsent := s.journal
	s.journal, s.memory = nil, maps.Clone(s.stored)
	if n == holders {
		var o owner
		w.owners = append(w.owners, o)
		for _, name := range slices.Sorted(maps.Keys(s.stored)) {
			if field, is := strings.CutPrefix(name, place(record.Fields)+"c:"); is {
				d, _ := record.DecodeDecision([]byte(s.stored[name]))
				w.tell(len(w.owners)-1, w.owners[len(w.owners)-1].Inherit("c:"+field, d))
			}
		}
	} else {
		w.holds[n] = Holds{}
		if stored := read(s.stored, record.IntentField(member(n).ID)); stored != nil {
			in, _ := record.DecodeIntent(stored)
			w.holds[n].Inherit(now, member(n).ID, in)
		}
	}
	for _, c := range unsent {
		w.lose(c.then)
	}
}

// ask has a holder send its question to an owner, which may be a deposed one.
func (w *world) ask(h, owner int, urgency call.Urgency) {
	for _, q := range w.holds[h].Due(now.Add(time.Hour), func(string) call.Urgency { return urgency }) {
		w.mail = append(w.mail, letter{kind: inquire, holder: h, owner: owner, Ruling: q.Ruling})
	}
}

// check returns what does not hold.
func (w *world) check() error {
	done := string(read(w.last().stored, appliedField))
	if len(done) > 1 || w.reported == "committed" && done == "" || w.reported == "rejected" && done != "" {
		return fmt.Errorf("the transaction has taken effect %d times, and was reported %s", len(done), w.reported)
	}
	for h := range holders {
		s := &w.shards[h]
		if seen := string(read(s.memory, appliedField)); len(seen) > len(done) {
			return fmt.Errorf("holder %d has changed %d times, and the last entity %d", h, len(seen), len(done))
		} else if seen != done && h != reader && len(w.holds[h].held) == 0 {
			return fmt.Errorf("holder %d goes on without its part of a transaction that has committed", h)
		} else if err := w.holds[h].Check(); err != nil {
			return err
		}
	}
	return w.owners[len(w.owners)-1].Check()
}

// atRest reports whether nothing is held, and nothing is stored but the effects and the key's answer.
func (w *world) atRest() bool {
	for n := range w.shards {
		s := &w.shards[n]
		left := len(s.stored) - min(len(read(s.stored, appliedField)), 1) - min(len(read(s.stored, keyField)), 1)
		if left > 0 || len(s.journal) > 0 || n < holders && len(w.holds[n].held) > 0 {
			return false
		}
	}
	return len(w.mail) == 0 && len(w.owners[len(w.owners)-1].attempts) == 0
}

func place(p record.Place) string { return strconv.Itoa(int(p)) }
