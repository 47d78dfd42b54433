package sim

import (
	"fmt"
	"slices"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// transaction is some steps, and what has been said of them. The ledger learns of a step as of any
// job or posting, when its entity applies it. It reads no intent or decision, and so trusts none.
type transaction struct {
	operation
	scene *scene
	// via is viaCall, viaKey or viaOrder.
	via      via
	external bool
	steps    []*step
	// total says that it views all the wallets between which money moves.
	total bool
	// order is the message that carries it, if a handler starts it.
	order *job

	// clock is the ledger's when it was first sent.
	clock        int
	acknowledged bool
}

// step is a job, a posting, or with neither a view.
type step struct {
	at      address
	job     *job
	posting *posting
	// ifMatch is the version of the state that matches has made.
	ifMatch string
	matches *run
	// promised is the number of the run or the revision that an answer has named, or zero.
	promised int
}

func (s *scene) transaction(v via) *transaction {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &transaction{scene: s, via: v, external: s.random.IntN(3) > 0}
	t.name = fmt.Sprintf("transaction %s.t%d", s.name, len(s.transactions))
	s.transactions = append(s.transactions, t)
	return t
}

func (t *transaction) add(p *step) { t.scene.locked(func() { t.steps = append(t.steps, p) }) }

func (t *transaction) view(at address) { t.add(&step{at: at}) }

func (t *transaction) command(at address) *job {
	j := t.scene.job(viaStep, at, partOf(t))
	t.add(&step{at: at, job: j})
	return j
}

func (t *transaction) delete(at address) {
	j := t.scene.job(viaRemoval, at, partOf(t))
	t.add(&step{at: at, job: j})
	t.scene.locked(func() { t.scene.entity(at).removal = j })
}

func (t *transaction) post(p *posting) {
	t.add(&step{at: p.account.address, posting: p})
	t.scene.locked(func() { p.account.transactions = append(p.account.transactions, t) })
}

// start has a job's turn start a transaction. Its order fails as its steps do.
func (j *job) start(t *transaction, replied bool) {
	t.order = j.then(viaOrder, address{"order", t.name}, partOf(t))
	for _, p := range t.steps {
		if p.job != nil && p.job.does != succeeds {
			t.order.does = p.job.does
		}
	}
	if replied {
		t.order.reply = j.scene.job(viaReply, j.to)
		t.order.reply.parent = t.order
	}
}

// The rest is the ledger's part, and runs under the world's lock.

func (t *transaction) blame(g Guarantee, format string, args ...any) {
	t.scene.blame(g, "the %s %s", t.name, fmt.Sprintf(format, args...))
}

func (t *transaction) begin() {
	if t.began == 0 {
		t.began, t.clock = t.scene.tick(), t.scene.clock
	}
}

func (p *step) writes() bool { return p.job != nil || p.posting != nil }

// effect returns the number of the step's run or revision that has committed, or zero.
func (p *step) effect() int {
	switch {
	case p.job != nil && p.job.effect != nil:
		return p.job.effect.number
	case p.posting != nil && p.posting.effect != nil:
		return p.posting.effect.number
	}
	return 0
}

// answered judges what a caller has been told.
func (t *transaction) answered(reply call.Reply) {
	t.scene.result.Counts["transaction: "+reply.Code()]++
	switch err := reply.Err; {
	case err == nil:
		t.acknowledge(reply.Body)
		for _, p := range t.steps {
			if p.posting != nil {
				t.scene.checkIndexed(p.posting.account)
			}
		}
	case err.Code == rejection && t.via == viaKey:
		t.refuse(KeyedOnce, "a copy was rejected")
	case err.Outcome() == call.NotApplied:
		t.refuse(HonestErrors, "its caller was told "+err.Code)
	}
	if reply.Code() == call.CodePreconditionFailed && t.steps[*reply.Err.Step].matches.until == 0 {
		t.blame(HonestErrors, "is told that a version has changed, which is still stored")
	}
}

// heard judges the reply to a transaction that a handler has started.
func (t *transaction) heard(outcome sk.Transacted) {
	t.order.owed = false
	switch refusal := outcome.Rejection; {
	case refusal == nil:
		t.acknowledge(outcome.Result)
	case refusal.Code != rejection && t.order.deaths == 0:
		t.blame(OneReply, "is answered with %s, and is no dead letter", refusal.Code)
	default:
		t.refuse(OneReply, "its reply said "+refusal.Code)
	}
}

// refuse says that no step has taken effect, and none ever may.
func (t *transaction) refuse(g Guarantee, after string) {
	if t.acknowledged {
		t.blame(g, "is acknowledged, although %s", after)
	}
	for _, p := range t.steps {
		if p.job != nil {
			p.job.bar(g, after)
		} else if p.effect() != 0 {
			t.blame(g, "has posted to %v, although %s", p.at, after)
		} else if p.posting != nil {
			p.posting.refused = "that its transaction failed"
		}
	}
}

// acknowledge takes the results of a transaction that is said to have committed.
func (t *transaction) acknowledge(body []byte) {
	s, sum := t.scene, 0
	if !t.acknowledged {
		t.acknowledged, t.ended = true, s.tick()
	}
	for i, result := range decode[call.Results](body).Results {
		switch p := t.steps[i]; {
		case !p.writes():
			seen := s.runs[decode[int](result.Result)]
			s.saw(p.at, seen.number, t.clock)
			t.reads, sum = append(t.reads, version{p.at, seen.number}), sum+seen.balance
		case p.job != nil && p.job.barred != nil:
			t.blame(p.job.barred.guarantee, "is acknowledged, although %s", p.job.barred.after)
		case p.job == nil || p.job.via != viaRemoval:
			t.promise(p, decode[int](result.Result))
		}
	}
	if t.total {
		s.result.Counts["transaction: a view of all wallets"]++
		if sum != 0 {
			t.blame(AllOrNothing, "sees balances that add up to %d", sum)
		}
	}
}

// promise takes a step's result. A send that the step cancels must not run from now on, though the cancel is yet to be applied.
func (t *transaction) promise(p *step, number int) {
	if p.promised != 0 && p.promised != number {
		t.blame(KeyedOnce, "has had two results from %v", p.at)
	}
	p.promised = number
	if p.job == nil || p.effect() != 0 {
		return
	}
	for _, name := range p.job.cancelsSends {
		if send := t.scene.names[sendName{p.at, name}]; send != nil && time.Now().Before(send.due) {
			send.stopped = "a transaction that cancels it was acknowledged before it was due"
		}
	}
}

// applied takes a step that has taken effect.
func (t *transaction) applied(r *run) {
	t.scene.result.Counts["effect: "+t.via.name+" as a transaction's step"]++
	if order := t.order; order != nil {
		order.owed = false
		if order.stored.IsZero() {
			t.blame(NoEarlyAnswer, "has taken effect, and the turn that started it has not")
		}
	}
	for _, p := range t.steps {
		if p.job == r.job && p.matches != nil && p.matches.number != r.base {
			t.blame(Serializable, "has changed %v, whose version was not that of its if_match", p.at)
		}
	}
}

// torn names a transaction of which some step is not what the others, or an answer, say. Otherwise it is empty.
func (s *scene) torn() string {
	for _, t := range s.transactions {
		committed := t.acknowledged || slices.ContainsFunc(t.steps, func(p *step) bool { return p.effect() != 0 })
		for _, p := range t.steps {
			switch effect := p.effect(); {
			case committed && p.writes() && effect == 0:
				return fmt.Sprintf("the %s has committed, and its step at %v has not taken effect", t.name, p.at)
			case p.promised != 0 && p.promised != effect:
				return fmt.Sprintf("the %s was answered with another run at %v than has taken effect", t.name, p.at)
			}
		}
	}
	return ""
}

// checkIndexed requires that an account has applied each transaction that is acknowledged, if its shard would answer a query.
func (w *world) checkIndexed(a *account) {
	for _, t := range a.transactions {
		for _, p := range t.steps {
			if t.acknowledged && p.at == a.address && p.effect() == 0 && len(w.storedFields(a.shard, record.FieldWhole)[0]) > 0 {
				t.blame(TrueIndexes, "is acknowledged, and %s calls an index whole that lacks its step at %v", a.shard, a)
			}
		}
	}
}

// removedBy takes the removal of an entity by a transaction's step, which has no handler and so has had no run.
func (w *world) removedBy(j *job) {
	r := &run{number: len(w.runs), job: j, base: w.entity(j.to).head.number, succeeded: true}
	w.runs, w.entity(j.to).removal = append(w.runs, r), nil
	w.tookEffect(r)
	w.endLife(j.to, j.scene)
}

// orderOf returns the job that carries some steps, the first of which is a command.
func (w *world) orderOf(request []byte) *job {
	return w.jobs[decode[input](decode[call.Steps](request).Steps[0].Input).Job].partOf.order
}
