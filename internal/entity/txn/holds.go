package txn

import (
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// AskEvery is how long a holder waits for word before it asks, and again after each answer.
	AskEvery = 100 * time.Millisecond
	// askIdleEvery takes its place after the first time, while nothing waits for the entity.
	askIdleEvery = time.Second
)

// Holds has the entities of one shard that are held and in memory, by id. The zero value has none.
type Holds struct {
	held map[string]*hold
	// next is when some hold may be due to ask, or zero.
	next time.Time
}

type hold struct {
	*record.Intent
	// since is when it was taken or last answered. For one that is inherited it is zero at first.
	since         time.Time
	asking, asked bool
}

// Question asks the coordinator about the intent of an entity.
type Question struct {
	ID string
	To call.Member
	call.Ruling
}

// Take holds an entity, and returns what stores its intent, which is given encoded too.
func (h *Holds) Take(now time.Time, id string, in *record.Intent, encoded []byte) []record.Op {
	h.add(id, &hold{Intent: in, since: now}, now.Add(AskEvery))
	field := record.IntentField(id)
	return []record.Op{record.Put(field, encoded), in.Place(field)}
}

// Inherit holds an entity that was loaded with an intent. It asks at once.
func (h *Holds) Inherit(now time.Time, id string, in *record.Intent) {
	h.add(id, &hold{Intent: in}, now)
}

func (h *Holds) add(id string, x *hold, due time.Time) {
	if h.held == nil {
		h.held = map[string]*hold{}
	}
	h.held[id] = x
	h.expect(due)
}

func (h *Holds) expect(at time.Time) {
	if h.next.IsZero() || at.Before(h.next) {
		h.next = at
	}
}

// Ends reports whether a ruling ends an entity's hold. A commit is for the very intent that it names, so a duplicate is never applied.
func (h *Holds) Ends(id string, r call.Ruling) bool {
	x := h.held[id]
	return x != nil && x.Attempt == r.Attempt && r.Verdict != call.Undecided && (r.Intent == x.ID || r.Intent == "" && r.Verdict == call.Aborted)
}

// Release ends a hold, and returns what removes its intent. The same commit applies that, if it is committed.
func (h *Holds) Release(id string) []record.Op {
	field := record.IntentField(id)
	place := h.held[id].Place(field)
	delete(h.held, id)
	return []record.Op{record.Delete(field), record.Unschedule(place.Name)}
}

// Gone reports whether a committed intent has been applied, by what a read behind the fence has found in its field.
func Gone(stored []byte, intent string) bool {
	in, err := record.DecodeIntent(stored)
	return stored == nil || err == nil && in.ID != intent
}

// Next is when Due should be called, or zero.
func (h *Holds) Next() time.Time { return h.next }

// Due returns the questions to ask now. Answered must follow each. urgency says what waits for an entity.
func (h *Holds) Due(now time.Time, urgency func(id string) call.Urgency) (questions []Question) {
	h.next = time.Time{}
	for id, x := range h.held {
		waited := now.Sub(x.since)
		switch {
		case x.asking:
		case waited < AskEvery:
			h.expect(x.since.Add(AskEvery))
		case x.asked && waited < askIdleEvery && urgency(id) == call.NobodyWaits:
			h.expect(now.Add(AskEvery))
		default:
			questions = append(questions, h.Ask(id, urgency(id)))
		}
	}
	return questions
}

// Ask returns the question of an entity that is held, whether or not that is due.
func (h *Holds) Ask(id string, urgency call.Urgency) Question {
	x := h.held[id]
	x.asking = true
	return Question{ID: id, To: x.Last, Ruling: call.Ruling{Attempt: x.Attempt, Intent: x.ID, Urgency: urgency}}
}

// Answered notes that a question has ended, in whatever way.
func (h *Holds) Answered(now time.Time, q Question, heard bool) {
	if x := h.held[q.ID]; x != nil && x.ID == q.Intent {
		x.since, x.asking, x.asked = now, false, heard
		h.expect(now.Add(AskEvery))
	}
}

// Oldest returns how many entities are held, and since when the first is, in Unix milliseconds.
func (h *Holds) Oldest() (n int, since int64) {
	for _, x := range h.held {
		since = record.Sooner(since, x.Since)
	}
	return len(h.held), since
}

// Check returns an invariant that does not hold, or nil.
func (h *Holds) Check() error {
	for id, x := range h.held {
		if !x.asking && h.next.IsZero() {
			return fmt.Errorf("%q is held, and will never ask why", id)
		}
	}
	return nil
}
