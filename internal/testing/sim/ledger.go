package sim

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// ledger knows what has taken effect. All of this file runs under the world's lock.
type ledger struct {
	jobs map[string]*job
	// runs has each at its number. There is none at zero.
	runs     []*run
	entities map[address]*entity
	// clock counts the changes of state.
	clock int
	// ticks counts the beginnings and ends of operations.
	ticks int
	// fences has each shard's after its last applied commit, which tells a copy of that.
	fences map[record.ShardKey]record.Fence
	// tenure is the token of the commit that is being taken.
	tenure string
	// pairs has the sends of each sender to each receiver that are still owed, in the order of their commits.
	pairs map[[2]address][]*job
	// letters has the jobs of the dead letters, and resting those of the messages that have been put off, by field.
	letters, resting map[string]*job
	// names has the send to which each entity last gave each name.
	names map[sendName]*job

	backgrounds map[*backgroundRun]bool
	lastToken   uint64
	// lastPermit is when the store was last asked about a permit.
	lastPermit time.Time
}

func newLedger() ledger {
	return ledger{
		jobs: map[string]*job{}, runs: []*run{nil}, entities: map[address]*entity{}, fences: map[record.ShardKey]record.Fence{},
		pairs: map[[2]address][]*job{}, letters: map[string]*job{}, resting: map[string]*job{},
		names: map[sendName]*job{}, backgrounds: map[*backgroundRun]bool{},
	}
}

// entity is one as the store has it.
type entity struct {
	// head is its state, or nil while it is absent. absentUntil is the clock at which it last ceased to be.
	head        *run
	absentUntil int
	// deleting says that a scene has asked for that.
	deleting bool
	// removal is a step that would delete it.
	removal *job
	// watched says that a job deletes it or has a timer of it put off, so its commits are read more closely.
	watched bool
	// spoil, if set, changes what a load of it gives.
	spoil func(*storage.Loaded)
}

func (l *ledger) entity(at address) *entity {
	if l.entities[at] == nil {
		l.entities[at] = new(entity)
	}
	return l.entities[at]
}

func (l *ledger) setHead(e *entity, r *run) {
	l.clock++
	if e.head == nil {
		e.absentUntil = l.clock
	} else {
		e.head.until = l.clock
	}
	e.head = r
	if r != nil {
		r.until = 0
	}
}

// maxKills is how many workers one message may end: four, and as many again where faults hide its marks.
const maxKills = 8

// begin takes a run as its handler starts.
func (w *world) begin(r *run, j *job) {
	r.number, r.job = len(w.runs), j
	w.runs, j.runs = append(w.runs, r), append(j.runs, r)
	if r.balance = j.amount; r.base != 0 {
		r.balance += w.runs[r.base].balance
	}
	if order := j.order(); order != nil {
		order.runs = append(order.runs, r)
	}
	switch {
	case j.via.sent && j.stored.IsZero():
		j.blame(NoEarlyAnswer, "runs, and the turn that sent it has not committed")
	case j.via == viaAsk && !slices.ContainsFunc(j.parent.runs, func(r *run) bool { return r.base == 0 || w.runs[r.base].committed }):
		j.blame(NoEarlyAnswer, "has left before the state that its caller saw has committed")
	case r.at.Before(j.due):
		j.blame(j.via.once, "runs %v early", j.due.Sub(r.at))
	case j.stopped != "":
		j.blame(CancelledSend, "runs, although %s", j.stopped)
	case j.via == viaRouter && len(j.runs) > 1:
		j.blame(AtMostOnce, "has arrived twice")
	case j.does == kills && !j.scene.over && len(j.runs) > maxKills:
		j.blame(Neighbours, "has ended %d workers, and is not set aside", maxKills)
	}
	checkRest(r)
	if j.to == theMeter {
		checkLimits(r)
	}
	if !j.repeats() && (j.via.sent || j.via.timed) {
		j.messageIDs[r.messageID] = true
		if len(j.messageIDs) > 1 {
			j.blame(j.via.once, "has had two message ids")
		}
	}
}

// passed takes a commit that has passed its fence.
func (w *world) passed(c *storage.Commit) {
	if c.After() == c.Fence || c.After() == w.fences[c.Shard] {
		return
	}
	w.fences[c.Shard] = c.After()
	w.passedFeeds(c)
	typ := typeOf(c.Shard)
	if typ == accounts {
		w.passedAccounts(c)
		return
	} else if inRegister(typ) {
		w.passedRegister(c)
		return
	} else if inRegistry(typ) {
		w.passedRegistry(c)
		return
	}
	w.tenure = c.Fence.Token
	turns := w.deletions(c)
	for i := range c.Writes {
		turns = append(turns, w.written(address{typ, c.Writes[i].ID}, &c.Writes[i])...)
	}
	sent, emitted := map[*job]bool{}, map[int]bool{}
	for _, op := range c.Ops {
		switch kind, id, _ := record.SplitField(op.Name); {
		case op.Place != record.Fields:
		case kind == record.KindDead && op.Remove:
			if j := w.letters[op.Name]; j != nil {
				delete(j.letters, op.Name)
			}
		case op.Remove:
			checkRested(w.resting[op.Name])
		case kind == record.KindEvent:
			emitted[decode[int](decode[record.Event](op.Value).Data)] = true
		case kind == record.KindMeta:
			w.storedTimers(address{typ, id}, op.Value)
		case kind == record.KindMessage:
			if m := decode[*record.Message](op.Value); !m.Done {
				sent[w.storedMessage(m)] = true
			} else {
				checkRested(w.resting[op.Name])
			}
		}
	}
	// New letters come last, since they are counted.
	for _, op := range c.Ops {
		if op.Place == record.Fields && !op.Remove && op.Name[0] == record.KindDead {
			w.died(decode[*record.Message](op.Value))
		}
	}
	for _, r := range turns {
		if typ == nodes && !emitted[r.number] && !r.job.deletes {
			r.job.blame(OneCommit, "has committed without its event")
		}
		for _, child := range r.job.children {
			if child.via.sent && !sent[child] && (!child.cancelled || child.via == viaRequest) {
				r.job.blame(OneCommit, "has committed without %v", child)
			}
		}
	}
}

func decode[T any](text []byte) (value T) {
	if err := json.Unmarshal(text, &value); err != nil {
		panic(err) // nothing here damages what is stored
	}
	return value
}

// jobOf returns the job that a message or a letter stands for.
func (w *world) jobOf(m *record.Message) *job {
	switch m.Method {
	case "replied":
		return w.jobs[decode[reply](m.Input).Request.Job].reply
	case "transacted":
		return w.orderOf(decode[sk.Transacted](m.Input).Request).reply
	case call.Transact.Method():
		return w.orderOf(m.Input)
	}
	return w.jobs[decode[input](m.Input).Job]
}

func (w *world) storedMessage(m *record.Message) *job {
	j := w.jobOf(m)
	switch {
	case j.via == viaAsync && j.stored.IsZero():
		j.owed, j.stored = true, time.Now()
	case j.via.sent && j.stored.IsZero():
		j.blame(OneCommit, "is stored, and the turn that sent it is not")
	case m.Cancelled && !j.cancelled:
		j.blame(OneCommit, "is stored as cancelled, and no turn that cancels it is")
	}
	w.storedAttempts(j, m)
	j.message = m
	return j
}

// written takes an entity's new state, and returns the turns that have led to it, in order.
// Those must continue the stored state, even after a rollback.
func (w *world) written(at address, write *record.Write) (turns []*run) {
	e := w.entity(at)
	if write.Version == "" {
		w.removed(at, e)
		return nil
	}
	for r := w.runs[decode[state](write.State).Run]; r != e.head; r = w.runs[r.base] {
		if r == nil && e.removal != nil { // a later step has made it anew
			w.removedBy(e.removal)
			break
		} else if r == nil {
			w.fail(OneWriter, "a commit to %v does not build on the stored state, which %v made", at, e.head.job)
			return nil
		}
		turns = append(turns, r)
	}
	slices.Reverse(turns)
	for _, r := range turns {
		if r.until != 0 && !w.rolledBack {
			w.fail(OneWriter, "a commit to %v brings back a state that was removed", at)
		}
		w.setHead(e, r)
		w.tookEffect(r)
	}
	return turns
}

// removed takes a delete or an expiry, which ends the entity's timers and its open requests.
func (w *world) removed(at address, e *entity) {
	if e.head == nil {
		return
	}
	if e.removal != nil {
		w.removedBy(e.removal)
		return
	}
	if expired := at.typ == sessions && time.Since(e.head.at) >= sessionTTL; !expired && !e.deleting {
		e.head.job.blame(OneWriter, "is lost: its entity is removed, and was not deleted or expired")
	}
	w.endLife(at, e.head.job.scene)
}

// endLife takes the removal of an entity of a scene.
func (w *world) endLife(at address, s *scene) {
	for _, j := range s.jobs {
		if j.to == at && j.owed && (j.via.timed || j.via == viaReply) {
			j.bar(j.via.once, "its entity was removed")
		}
	}
	w.setHead(w.entity(at), nil)
}

// tookEffect takes a turn that has committed, or a routee's run that has succeeded.
func (w *world) tookEffect(r *run) {
	j, again := r.job, r.job.effects > 0
	r.committed = true
	j.effects, j.effect, j.owed = j.effects+1, r, false
	w.result.Effects = append(w.result.Effects, j.name)
	w.result.Counts["effect: "+j.via.name]++
	switch {
	case !r.succeeded:
		j.blame(OneCommit, "has changed the state in a run that failed or was rejected")
	case j.to.isPool() && j.via.sent: // at least once, and in no order
	case j.barred != nil:
		j.blame(j.barred.guarantee, "has taken effect after %s", j.barred.after)
	case again && !j.repeats(), j.via == viaTicks && j.messageIDs[r.messageID]:
		j.blame(j.via.once, "has taken effect twice")
	case j.via.timed && j.stored.IsZero():
		j.blame(OneCommit, "has taken effect, and the turn that set it has not")
	case j.partOf != nil:
		j.partOf.applied(r)
	case j.via == viaReply && j.parent.via == viaOrder:
		j.parent.partOf.heard(r.outcome)
	case j.via == viaReply:
		w.checkReply(j.parent, r.heard)
	case j.via.sent && !j.cyclic:
		w.checkOrder(j)
	}
	if j.via.timed && r.at.Before(j.resumes) {
		j.blame(OwnPolicy, "has run %v before the end of its stored pause", j.resumes.Sub(r.at))
	}
	if j.via == viaTicks {
		j.messageIDs[r.messageID] = true
	}
	for _, timer := range j.cancels {
		if timer.effects == 0 || timer.repeats() {
			timer.barred, timer.owed = &bar{CancelledTimer, "it was cancelled"}, false
		}
	}
	for _, child := range j.children {
		w.accept(child, r)
	}
	w.takeNames(j)
}

// accept takes an effect of a turn that has committed.
func (w *world) accept(j *job, by *run) {
	switch {
	case j.via == viaAsk && j.effects == 0:
		j.blame(NoEarlyAnswer, "has not taken effect, and the turn that had its result has")
	case j.via == viaAsk, !j.stored.IsZero():
	default:
		j.owed, j.stored, j.due = true, time.Now(), by.at.Add(j.delay)
		j.tenure = w.tenure
		if j.via == viaOrder {
			j.partOf.begin()
		}
		if j.reply != nil {
			j.reply.owed = true
		}
		if j.via.sent && !j.to.isPool() {
			pair := [2]address{by.job.to, j.to}
			w.pairs[pair] = append(w.pairs[pair], j)
		}
	}
}

// checkOrder looks for a send of the same pair that j has overtaken. One that may
// end without an effect is left out, since the next can run before its end is stored.
func (w *world) checkOrder(j *job) {
	pair := [2]address{j.parent.to, j.to}
	earlier := true
	for _, other := range w.pairs[pair] {
		earlier = earlier && other != j
		if !other.owed || other.does != succeeds || other.troubled > 0 || other.withdrawn || other.deaths+j.deaths > 0 || (other.delay > 0) != (j.delay > 0) {
			continue
		}
		// Due times are stored in milliseconds.
		dueBefore := earlier && !other.due.After(j.due) || j.due.Sub(other.due) >= time.Millisecond
		if j.delay == 0 && earlier || j.delay > 0 && dueBefore && other.stored.Before(j.due) {
			j.blame(SendsInOrder, "has overtaken %v", other)
		}
	}
	w.pairs[pair] = slices.DeleteFunc(w.pairs[pair], func(other *job) bool { return !other.owed })
}

// checkReply holds what a sender has heard against what became of its request.
func (w *world) checkReply(request *job, heard reply) {
	request.owed = false
	switch refusal := heard.Rejection; {
	case refusal == nil:
		if r := w.runs[heard.Result]; r.job != request || !r.committed {
			request.blame(OneReply, "is answered with a result that has not committed")
		}
	case refusal.Code == cancelledCode || request.cancelled && request.deaths == 0 && refusal.Code != rejection:
		checkCancelledReply(request, refusal)
	case refusal.Code != rejection && request.deaths == 0:
		request.blame(OneReply, "is answered with %s, and is no dead letter", refusal.Code)
	case !request.to.isPool():
		request.bar(OneReply, "its reply said "+refusal.Code)
	case refusal.Status == http.StatusGone:
		request.blame(HonestErrors, "is said to have had no effect, which no one knows of a pool")
	}
}
