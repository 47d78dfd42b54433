package entity

import (
	"errors"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// stage is how far a message has come. Whoever moves it to answered, under the
// shard's lock, is the one who answers it.
type stage uint8

const (
	queued     stage = iota
	running          // can still be given up: the turn's effects are then discarded
	committing       // only the journal can answer it now
	answered
	held // waits for a record or for events, outside any mailbox
)

// message is a call between its arrival and its reply.
type message struct {
	shard  *Shard
	entity *entity
	env    *call.Envelope
	method Method
	reply  func(call.Reply)

	stage   stage
	slot    *dispatch.Slot // set once it runs
	arrived time.Duration
	expiry  *time.Timer
	serve   telemetry.Span
	step    telemetry.Span // the mailbox wait, later the commit

	// deadline is its handler's.
	deadline time.Time

	record *record
	print  string // its fingerprint, once that is known
	// failures counts the earlier runs of a durable message.
	failures int
	// acted says that one of those runs made a call that may have had an effect.
	acted   bool
	refusal *call.Error
	// exited is the failure of user code that ended its goroutine.
	exited *call.Error
	parked bool // among its shard's watchers

	result call.Reply
	plan   *plan
	watch  *watch
	wrote  bool
	base   string // the entity's version before the turn
	// issued counts the handler's calls that may have had an effect.
	issued int32
	// unsound says that a call of its was held back because the state is in doubt.
	unsound bool
}

var (
	errMoved        = call.Resendf("the entity's shard is changing owner; try again")
	errStalled      = call.Resendf("Redis is not accepting commits; try again shortly")
	errExpiring     = call.Resendf("the entity has expired, and a timer that was due before that must run first; try again")
	errCommitsBusy  = call.Errorf(call.CodeBusy, "too many calls are waiting for their commit; slow down and try again")
	errWorkerBusy   = call.Errorf(call.CodeBusy, "the entity's worker holds too many calls; slow down and try again")
	errNoRoom       = call.Errorf(call.CodeBusy, "the worker has as many entities in memory as it may, and cannot evict these; try again when some have finished")
	errConflict     = call.Errorf(call.CodeConflict, "another worker has written this entity meanwhile; try again")
	errNotStarted   = call.Errorf(call.CodeUnavailable, "the call's deadline passed before the entity could run it; try again")
	errOverran      = call.Errorf(call.CodeUnavailable, "the handler did not finish by the call's deadline, so its effects are discarded; try again or allow more time")
	errDamaged      = call.Errorf(call.CodeUnavailable, "the entity's stored state is damaged or not this worker's to read; the worker's log has the cause")
	errNoMethod     = call.Errorf(call.CodeUnavailable, "this worker runs a version without the method")
	errCommitUnsure = call.Errorf(call.CodeOutcomeUnknown, "the call's commit was sent but not confirmed, as the shard changed owner or Redis failed; read the entity to see whether it was applied")
)

// refusal turns the reason why a journal takes no turns into an answer.
func refusal(err error) *call.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, commit.ErrFull):
		return errCommitsBusy
	case errors.Is(err, commit.ErrStalled):
		return errStalled
	}
	return errMoved
}

// answer sends the reply. It is called once, outside the shard's lock.
func (m *message) answer(r call.Reply) {
	if m.issued > 0 && r.Err != nil && r.Err != m.result.Err && r.Err.Outcome() == call.NotApplied {
		// Running it again would repeat the calls that it made.
		r = call.Reply{Err: errIssuedLost}
	} else if m.issued > 0 && r.Err != nil && isFailure(r.Err) && !m.repeatable() {
		r.Err = &call.Error{
			Status: r.Err.Status, Code: r.Err.Code, Issued: true,
			Detail: r.Err.Detail + "; but a call that its handler had made may have taken effect, so check before you repeat it",
		}
	} else if m.issued > 0 && r.Err != nil {
		acted := *r.Err
		acted.Acted, r.Err = true, &acted
	}
	if m.expiry != nil {
		m.expiry.Stop()
	}
	if m.record != nil {
		m.shard.unpin(m.record)
	}
	rt := m.shard.rt
	rt.load.Leave(m.env.Input)
	rt.tel.Turn(m.shard.typ.Name, m.env.Method, r.Code(), rt.now()-m.arrived)
	m.step.End(nil)
	m.serve.End(r.Err)
	m.reply(r)
}

func refuseAll(messages []*message, err *call.Error) {
	for _, m := range messages {
		m.answer(call.Reply{Err: err})
	}
}

// expire answers at the deadline, where the call can still be kept from applying.
func (m *message) expire() {
	s := m.shard
	s.mu.Lock()
	e, was, parked := m.entity, m.stage, m.parked
	s.unhold(m)
	if was == queued {
		at := slices.Index(e.mailbox, m)
		e.mailbox = slices.Delete(e.mailbox, at, at+1)
	}
	if was == running {
		m.slot.Abandon()
	}
	if was == running && m.durable() {
		was = committing // its turn will record the overrun as a failure
	}
	if was <= running {
		m.stage = answered
	}
	s.mu.Unlock()

	switch was {
	case queued, held:
		if parked {
			m.answer(m.result)
			return
		}
		m.answer(call.Reply{Err: errNotStarted})
	case running:
		s.rt.log.WarnContext(m.serve.Into(s.ctx), "a handler has passed its call's deadline; the entity runs nothing else until it returns",
			"type", s.typ.Name, "id", e.id, "method", m.env.Method)
		m.answer(call.Reply{Err: errOverran})
	case committing, answered:
	}
}

// durable reports whether the message is a timer's or a send, which is never given up.
func (m *message) durable() bool { return m.env.Kind == call.Wake || m.env.Delivery.ID != "" }

// repeatable reports whether a repeat of the message gives its handler's commands the same keys.
func (m *message) repeatable() bool {
	key := m.env.Key
	return m.durable() || key.Value != "" && (!key.Own || key.Derived)
}

// The three functions below are called under the shard's lock.

func (s *Shard) hold(m *message) {
	if s.held == nil {
		s.held = map[*message]struct{}{}
	}
	m.stage, s.held[m] = held, struct{}{}
}

// unhold reports whether the message was held, and so is now the caller's to answer or pass on.
func (s *Shard) unhold(m *message) bool {
	if m.stage != held {
		return false
	}
	if m.stage = answered; m.parked {
		s.unpark(m)
	}
	delete(s.held, m)
	return true
}

func (s *Shard) takeHeld() (taken []*message) {
	clear(s.watchers)
	for m := range s.held {
		s.unhold(m)
		taken = append(taken, m)
	}
	return taken
}

// Basis returns the entity, and its version before the turn.
func (m *message) Basis() (id, version string) { return m.entity.id, m.base }

// Settled lets the reply out, now that the fence has spoken.
func (m *message) Settled(o commit.Outcome) {
	s := m.shard
	s.publish(m.env.ID, m.plan, o)
	s.settled(m.entity, o)
	switch {
	case o == commit.Applied && m.watch != nil:
		if err := s.follow(m, m.watch); err != nil {
			m.answer(call.Reply{Err: err})
		}
	case o == commit.Applied:
		m.answer(m.result)
	case o == commit.Conflict && m.wrote:
		m.answer(call.Reply{Err: errConflict})
	case o == commit.Unknown && m.wrote:
		m.step.End(errCommitUnsure)
		m.answer(call.Reply{Err: errCommitUnsure})
	default:
		m.step.End(errMoved)
		m.answer(call.Reply{Err: errMoved})
	}
}
