package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	workflow "github.com/shardkeel/shardkeel/internal/workflow/run"
)

// register is the ledger of the workflows' runs and the tills. All of this file but operate runs under the world's lock.
type register struct {
	// storedRuns and storedTills are as the store has them.
	storedRuns  map[address]*workflow.State
	storedTills map[string]till
	// endedRuns has each run as it last ended, also once it has been removed.
	endedRuns map[address]*workflow.State
	// allowed has the highest attempt that has been stored as running, by its step's key.
	allowed map[string]int
	// allowedAfter has the time of a turn before the one that has allowed it.
	allowedAfter map[string]time.Time
	// lostNotices has the dead letters that no run knows of, such as a reply to one, by field.
	lostNotices map[string]letter
	sales       map[string]*sale
}

type letter struct {
	at address
	id string
}

func newRegister() register {
	return register{
		storedRuns: map[address]*workflow.State{}, storedTills: map[string]till{}, endedRuns: map[address]*workflow.State{},
		allowed: map[string]int{}, allowedAfter: map[string]time.Time{}, lostNotices: map[string]letter{}, sales: map[string]*sale{},
	}
}

// inRegister reports whether a type is a workflow's, or the tills'.
func inRegister(typ string) bool { return typ == tills || flow.Own(typ) }

// sceneOf returns the scene that has made an id.
func (w *world) sceneOf(id string) *scene {
	name, _, _ := strings.Cut(id, "-")
	return w.scenes[slices.IndexFunc(w.scenes, func(s *scene) bool { return s.name == name })]
}

// passedRegister takes a commit to a shard of runs or tills, which the store has applied.
func (w *world) passedRegister(c *storage.Commit) {
	typ := typeOf(c.Shard)
	for _, write := range c.Writes {
		switch at := (address{typ, write.ID}); {
		case typ == tills:
			w.storedTill(write.ID, decode[till](write.State))
		case write.Version == "":
			w.removedRun(at)
		default:
			w.storedRun(at, decode[*workflow.State](write.State))
		}
	}
	for _, op := range c.Ops {
		if op.Place != record.Fields || op.Name[0] != record.KindDead {
			continue
		}
		delete(w.lostNotices, op.Name)
		if !op.Remove {
			w.diedInRegister(typ, decode[*record.Message](op.Value))
		}
	}
}

func (w *world) diedInRegister(typ string, m *record.Message) {
	w.log.Info("dead letter", "type", typ, "from", m.From, "method", m.Method, "cause", m.Cause.Code)
	w.result.Counts["dead letter of a run: "+m.Cause.Code]++
	if m.To.Type != tills && m.Method != call.Transact.Method() && m.Cause.Code != suspect.Code {
		w.sceneOf(m.From).blame(Progress, "%s to %v is a dead letter: %s: %s", m.Method, m.To, m.Cause.Code, m.Cause.Detail)
	} else if m.ReplyTo == "" {
		w.lostNotices[m.Field()] = letter{address{typ, m.From}, m.ID}
	}
}

func (w *world) storedTill(id string, t till) {
	s, before := w.sceneOf(id), w.storedTills[id].Moves
	w.storedTills[id] = t
	if len(t.Moves) < len(before) || !slices.Equal(before, t.Moves[:len(before)]) {
		w.fail(OneWriter, "a commit to the till %s does not build on the stored state", id)
		return
	}
	for i := len(before); i < len(t.Moves); i++ {
		m := t.Moves[i]
		w.result.Counts["effect: a run's call"]++
		if slices.Contains(t.Moves[:i], m) {
			s.blame(StepOnce, "the step %q of %s has taken effect twice at %s", m.Step, m.Sale, id)
		}
	}
}

func (w *world) storedRun(at address, now *workflow.State) {
	s, before := w.sceneOf(at.id), w.storedRuns[at]
	w.storedRuns[at] = now
	var open []string
	for _, o := range now.Open {
		open = append(open, fmt.Sprintf("%s(%d)", o.Name, o.Attempts))
		if o.Running && o.Attempts > w.allowed[o.Key] && before != nil {
			w.allowedAfter[o.Key] = before.UpdatedAt
		}
		if o.Running {
			w.allowed[o.Key] = max(w.allowed[o.Key], o.Attempts)
		}
		if o.Added && (before == nil || before.Find(o.Name) == nil) {
			w.result.Counts["run: a step that a deploy has added"]++
		}
	}
	w.log.Info("run", "at", at, "status", now.Status, "open", open, "cancel", now.Cancel, "entries", now.Entries, "unread", now.Unread())
	if before != nil && now.Continued > before.Continued && now.Unread() > 0 {
		w.result.Counts["run: continued with unread signals"]++
	}
	if before == nil && w.endedRuns[at] != nil {
		s.blame(StepOnce, "%v has been started twice", at)
	}
	if before != nil && before.Status == now.Status {
		return
	}
	if p := now.Park; p != nil {
		w.result.Counts["run: parked as "+p.Code]++
		// A worker that meets a cancel at an added step may not know whether its code still has the run's last step, and asks.
		asks := p.Code == flow.ParkMisfit && now.Cancel && len(p.Again) > 0
		if p.Code != suspect.Code && p.Code != flow.ParkDeadLetter && !asks {
			s.blame(RunsEnd, "%v is parked at %q as %s: %s", at, p.Step, p.Code, p.Detail)
		}
	} else if !flow.Going(now.Status) {
		w.endedRuns[at] = now
	}
}

func (w *world) removedRun(at address) {
	if last := w.storedRuns[at]; last != nil && (flow.Going(last.Status) || time.Since(last.UpdatedAt) < keepRuns) {
		w.sceneOf(at.id).blame(RunsAreKept, "%v is removed, and has been %s for %v", at, last.Status, time.Since(last.UpdatedAt))
	}
	delete(w.storedRuns, at)
}

// checkpointRegister returns what takes the loss of all that is stored from now on.
func (w *world) checkpointRegister() (rollBack func()) {
	runs, tills, notices := maps.Clone(w.storedRuns), maps.Clone(w.storedTills), maps.Clone(w.lostNotices)
	return func() { w.storedRuns, w.storedTills, w.lostNotices = runs, tills, notices }
}

// leftoverRuns names something of a run that is still stored, or is empty. Floors, dead letters and keys have lives of their own.
func (w *world) leftoverRuns() string {
	for at, last := range w.storedRuns {
		return fmt.Sprintf("%v is still stored, and is %s", at, last.Status)
	}
	for _, f := range w.data.Fields("") {
		if !flow.Own(typeOf(f.Shard)) {
			continue
		}
		if names := w.storedOrder(f.Shard, ""); len(names) > 0 {
			return fmt.Sprintf("the order of %s has %q", f.Shard, names[0])
		}
		if kind := f.Name[0]; kind == record.KindEntity || kind == record.KindMeta || kind == record.KindEvent || kind == record.KindRow {
			return fmt.Sprintf("%s has the field %q", f.Shard, f.Name)
		}
	}
	return ""
}

// operate is the operator, who resumes parked runs, retries the letters that runs wait for, and kills the runs that a rollback has hit.
func (s *scene) operate() {
	type chore struct {
		at address
		call.Request
	}
	for s.sleep(time.Second) {
		var chores []chore
		s.locked(func() {
			for at, r := range s.storedRuns {
				if flow.Going(r.Status) && s.sceneOf(at.id).forsaken {
					chores = append(chores, chore{at, call.Request{Kind: call.Command, Method: flow.Kill}})
				} else if r.Park != nil {
					s.sales[at.id].mend(r.Park)
					chores = append(chores, chore{at, call.Request{Kind: call.Command, Method: flow.Resume}})
				}
			}
			for _, l := range s.lostNotices {
				chores = append(chores, chore{l.at, own(call.Retry, l.id)})
			}
		})
		for _, c := range chores {
			s.attempt(c.at, c.Request)
		}
	}
}
