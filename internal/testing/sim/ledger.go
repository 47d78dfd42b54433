package sim

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/entity/timers"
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
	// fences has each shard's after its last applied commit, which tells a copy of that.
	fences map[record.ShardKey]record.Fence
	// pairs has the sends of each sender to each receiver that are still owed, in the order of their commits.
	pairs   map[[2]address][]*job
	letters map[string]*job // by field

	backgrounds map[*backgroundRun]bool
	lastToken   uint64
}

func newLedger() ledger {
	return ledger{
		jobs: map[string]*job{}, runs: []*run{nil}, entities: map[address]*entity{}, fences: map[record.ShardKey]record.Fence{},
		pairs: map[[2]address][]*job{}, letters: map[string]*job{}, backgrounds: map[*backgroundRun]bool{},
	}
}

// entity is one as the store has it.
type entity struct {
	// head is its state, or nil while it is absent. absentUntil is the clock at which it last ceased to be.
	head        *run
	absentUntil int
	// deleting says that a scene has asked for that.
	deleting bool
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
	switch {
	case j.via.sent && j.stored.IsZero():
		j.blame(NoEarlyAnswer, "runs, and the turn that sent it has not committed")
	case j.via == viaAsk && !slices.ContainsFunc(j.parent.runs, func(r *run) bool { return r.base == 0 || w.runs[r.base].committed }):
		j.blame(NoEarlyAnswer, "has left before the state that its caller saw has committed")
	case r.at.Before(j.due):
		j.blame(j.via.once, "runs %v early", j.due.Sub(r.at))
	case j.via == viaRouter && len(j.runs) > 1:
		j.blame(AtMostOnce, "has arrived twice")
	case j.does == kills && !j.scene.over && len(j.runs) > maxKills:
		j.blame(Neighbours, "has ended %d workers, and is not set aside", maxKills)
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
	typ := typeOf(c.Shard)
	var turns []*run
	for i := range c.Writes {
		turns = append(turns, w.written(address{typ, c.Writes[i].ID}, &c.Writes[i])...)
	}
	sent, emitted := map[*job]bool{}, map[int]bool{}
	for _, op := range c.Ops {
		switch kind, _, _ := record.SplitField(op.Name); {
		case op.Place != record.Fields:
		case kind == record.KindDead && op.Remove:
			if j := w.letters[op.Name]; j != nil {
				delete(j.letters, op.Name)
			}
		case op.Remove:
		case kind == record.KindEvent:
			emitted[decode[int](decode[record.Event](op.Value).Data)] = true
		case kind == record.KindMessage:
			if m := decode[*record.Message](op.Value); !m.Done {
				sent[w.storedMessage(m)] = true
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
		if typ == nodes && !emitted[r.number] {
			r.job.blame(OneCommit, "has committed without its event")
		}
		for _, child := range r.job.children {
			if child.via.sent && !sent[child] {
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
	if m.Method == "replied" {
		return w.jobs[decode[reply](m.Input).Request.Job].reply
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
	}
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
		if r == nil {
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
	if expired := at.typ == sessions && time.Since(e.head.at) >= sessionTTL; !expired && !e.deleting {
		e.head.job.blame(OneWriter, "is lost: its entity is removed, and was not deleted or expired")
	}
	for _, j := range e.head.job.scene.jobs {
		if j.to == at && j.owed && (j.via.timed || j.via == viaReply) {
			j.bar(j.via.once, "its entity was removed")
		}
	}
	w.setHead(e, nil)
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
	case j.to == thePool && j.via.sent: // at least once, and in no order
	case j.barred != nil:
		j.blame(j.barred.guarantee, "has taken effect after %s", j.barred.after)
	case again && !j.repeats(), j.via == viaTicks && j.messageIDs[r.messageID]:
		j.blame(j.via.once, "has taken effect twice")
	case j.via.timed && j.stored.IsZero():
		j.blame(OneCommit, "has taken effect, and the turn that set it has not")
	case j.via == viaReply:
		w.checkReply(j.parent, r.heard)
	case j.via.sent && !j.cyclic:
		w.checkOrder(j)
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
}

// accept takes an effect of a turn that has committed.
func (w *world) accept(j *job, by *run) {
	switch {
	case j.via == viaAsk && j.effects == 0:
		j.blame(NoEarlyAnswer, "has not taken effect, and the turn that had its result has")
	case j.via == viaAsk, !j.stored.IsZero():
	default:
		j.owed, j.stored, j.due = true, time.Now(), by.at.Add(j.delay)
		if j.reply != nil {
			j.reply.owed = true
		}
		if j.via.sent && j.to != thePool {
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
	case refusal.Code != rejection && request.deaths == 0:
		request.blame(OneReply, "is answered with %s, and is no dead letter", refusal.Code)
	case request.to != thePool:
		request.bar(OneReply, "its reply said "+refusal.Code)
	case refusal.Status == http.StatusGone:
		request.blame(HonestErrors, "is said to have had no effect, which no one knows of a pool")
	}
}

// died takes a new dead letter.
func (w *world) died(m *record.Message) {
	j := w.jobOf(m)
	j.letters[m.Field()], w.letters[m.Field()] = m, j
	j.deaths++
	w.log.Info("dead letter", "job", j.name, "id", m.ID, "cause", m.Cause.Code)
	w.result.Counts["dead letter: "+m.Cause.Code]++
	if !w.mayDie(j, m) {
		j.blame(Progress, "is a dead letter through no fault of its own: %s: %s", m.Cause.Code, m.Cause.Detail)
	}
	if j.via == viaTicks && len(j.letters) > timers.MaxLetters {
		j.blame(Bounded, "has %d dead letters", len(j.letters))
	}
	if j.to == thePool || j.repeats() {
		j.owed = false
	} else {
		j.bar(j.via.once, "it became a dead letter")
	}
}

func (w *world) mayDie(j *job, m *record.Message) bool {
	switch m.Cause.Code {
	case rejection:
		return j.via != viaRequest
	case call.CodeCallCycle:
		return j.cyclic
	case "given_up":
		return j.withdrawn
	case "sender_gone":
		return j.barred != nil
	case suspect.Code:
		return j.does == kills || w.unlucky(m)
	}
	switch j.does {
	case fails, panics, hangs:
		return true
	case stumbles:
		return j.troubled+1 >= attempts
	default:
		return j.troubled >= attempts
	}
}

// unlucky reports whether three workers have ended while they had marked a message, which
// no one can tell from its own doing. A job that kills must not be enough for that.
func (w *world) unlucky(m *record.Message) bool {
	id, _, _ := strings.Cut(m.ID, ".") // a tick is marked by its timer's id
	ended, killed := 0, 0
	for _, p := range w.processes {
		if p.marked[id] && p.dead() {
			ended++
			if p.killed {
				killed++
			}
		}
	}
	return ended >= 3 && killed < 3
}

// backgroundRun is one run of the singleton's function.
type backgroundRun struct {
	*process
	// pausesBefore is the process's count as it began, less any pause that was in force.
	pausesBefore int
}

// beginBackground holds a run to its guarantee, which a pause or a rollback lifts.
func (w *world) beginBackground(p *process, token uint64) *backgroundRun {
	own := &backgroundRun{p, p.pauses - p.paused}
	if !p.dead() && p.paused == 0 && !w.rolledBack {
		for other := range w.backgrounds {
			if !other.dead() && other.pauses == other.pausesBefore {
				w.fail(NoOverlap, "it has begun on %s, and still runs on %s", p.name, other.name)
			}
		}
		if token < w.lastToken {
			w.fail(NoOverlap, "it has begun on %s with the token %d, after %d", p.name, token, w.lastToken)
		}
		w.lastToken = token
	}
	w.backgrounds[own] = true
	w.result.Counts["background runs"]++
	return own
}
