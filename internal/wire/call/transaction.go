package call

import (
	"cmp"
	"encoding/json"
	"time"
)

// MaxSteps is the most steps that a transaction has.
const MaxSteps = 100

// Step is one call of a transaction. Its JSON is that of the REST API, and of a stored message's input.
type Step struct {
	Type      string          `json:"type,omitempty"`
	ID        string          `json:"id,omitempty"`
	Singleton string          `json:"singleton,omitempty"`
	Method    string          `json:"method"`
	Input     json.RawMessage `json:"input,omitempty"`
	// IfMatch is a version, or AnyVersion, that the entity must have had before the transaction.
	IfMatch string `json:"if_match,omitempty"`

	// Kind is zero until the catalog has told it, unless the caller has declared the method.
	Kind Kind `json:"-"`
	// Index is the step's place in its transaction, once it is in a Part.
	Index int `json:"-"`
}

// Name is that of the step's type or singleton.
func (s *Step) Name() string { return s.Type + s.Singleton }

// Steps is a transaction as its caller gives it.
type Steps struct {
	Steps []Step `json:"steps"`
}

// CheckSteps refuses steps that no cluster could run.
func CheckSteps(steps []Step) *Error {
	if len(steps) == 0 {
		return Errorf(CodeInvalidRequest, "the transaction has no steps; give it 1 to %d", MaxSteps)
	} else if len(steps) > MaxSteps {
		return Errorf(CodeInvalidRequest, "the transaction has %d steps; give it at most %d", len(steps), MaxSteps).At(MaxSteps)
	}
	for i := range steps {
		if err := steps[i].check(); err != nil {
			return err.At(i)
		}
	}
	return nil
}

func (s *Step) check() *Error {
	switch {
	case (s.Type == "") == (s.Singleton == ""), s.Singleton != "" && s.ID != "":
		return Errorf(CodeInvalidRequest, `a step names a "type" and an "id", or else a "singleton"`)
	case s.Method == "":
		return Errorf(CodeInvalidRequest, `the step has no "method"; give a command, a query, %q or %q`, ViewMethod, DeleteMethod)
	case s.Type != "" && s.ID == "":
		return Errorf(CodeInvalidID, `the id is empty; give one, or name a singleton with "singleton" in place of "type"`)
	case s.Type != "":
		return CheckID(s.ID)
	}
	return nil
}

// LocalStep refuses a step in a local region.
func LocalStep(typ string) *Error {
	return Errorf(CodeInvalidRequest, "type %q is a local region, which has no fenced commit and so takes no part in a transaction", typ)
}

// Part is the steps of one entity, in their order.
type Part struct {
	Member
	Steps []Step
	// Timeout is the sum of the time-outs that the steps' methods have declared.
	Timeout time.Duration
}

// Transaction is what a Transact, a Survey and a Prepare have in place of an input.
type Transaction struct {
	// Steps are the caller's. A client turns them into Parts, and no link carries them.
	Steps []Step
	// Parts are in the order in which their entities are taken, and the last is the receiver's.
	// In a Prepare the others have no steps, and only name what is held already.
	Parts []Part
	// NullsAreData is that of any step's Method.
	NullsAreData bool

	// The rest is a Prepare's. Attempt is its name at the coordinator, whose entity is Last.
	Attempt string
	Last    Member
	// Lasting is the same in every attempt under one idempotency key, and empty if there is none.
	Lasting string
	// HeldBytes is the sum of the Bytes of the earlier votes.
	HeldBytes int
}

// Member is an entity as a transaction stores it: by what outlasts a rename of its type. A singleton has no ID.
type Member struct {
	Prefix string `json:"prefix"`
	ID     string `json:"id,omitempty"`
}

// Compare gives the order in which every transaction takes its entities, so that none waits for one that waits for it.
func (m Member) Compare(other Member) int {
	return cmp.Or(cmp.Compare(m.Prefix, other.Prefix), cmp.Compare(m.ID, other.ID))
}

// Own is the receiver's part.
func (t *Transaction) Own() *Part { return &t.Parts[len(t.Parts)-1] }

// Timeout is the sum of the parts'.
func (t *Transaction) Timeout() (sum time.Duration) {
	for i := range t.Parts {
		sum += t.Parts[i].Timeout
	}
	return sum
}

// Bytes is the size of what the caller has chosen. It is zero for nil.
func (t *Transaction) Bytes() (n int) {
	if t == nil {
		return 0
	}
	for i := range t.Parts {
		n += len(t.Parts[i].ID)
		for j := range t.Parts[i].Steps {
			n += len(t.Parts[i].Steps[j].Input) + len(t.Parts[i].Steps[j].IfMatch)
		}
	}
	return n
}

// Result is what one step has given.
type Result struct {
	Result json.RawMessage `json:"result"`
	// Version is the entity's after the step, or empty if nothing is stored.
	Version string `json:"version,omitempty"`
}

// Results is the body of the answer to a transaction.
type Results struct {
	Results []Result `json:"results"`
}

// Vote is the answer to a Prepare, beside its error.
type Vote struct {
	// Intent names what holds the entity now. Writes says that this changes anything, and Indexed that its type has indexes.
	Intent          string
	Writes, Indexed bool
	// Results are those of the part's steps.
	Results []Result
	// Bytes is the memory that the hold takes.
	Bytes int
	// Unauthorized says that the error refuses the caller, and so is no answer to keep under its key.
	Unauthorized bool
}

// Ruling is what a Settle tells, or an Inquire asks for.
type Ruling struct {
	Attempt string
	// Intent is empty in a Settle that aborts whichever intent the attempt has left.
	Intent  string
	Verdict Verdict
	// Urgency is an Inquire's.
	Urgency Urgency
}

// Verdict is what has become of an intent.
type Verdict uint8

// The numbers travel on the link.
const (
	Undecided Verdict = iota
	Committed
	Aborted
)

// Urgency says what waits for a held entity.
type Urgency uint8

// The numbers travel on the link.
const (
	NobodyWaits Urgency = iota
	MessageWaits
	// HandlerWaits may be a deadlock, since a handler's entity is taken in no order.
	HandlerWaits
	// HandOffWaits gives the attempt up at once.
	HandOffWaits
)
