package entity

import (
	"errors"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/commit"
	"github.com/shardkeel/shardkeel/internal/dispatch"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

// stage is how far a message has come. Whoever moves it to answered, under the
// shard's lock, is the one who answers it.
type stage uint8

const (
	queued     stage = iota
	running          // can still be given up: the turn's effects are then discarded
	committing       // only the journal can answer it now
	answered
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

	result call.Reply
	wrote  bool
	base   string // the entity's version before the turn
	// issued says that the handler made a call that may have had an effect, and
	// unsound that a call of its was held back because the state is in doubt.
	issued, unsound bool
}

var (
	errMoved        = call.Resendf("the entity's shard is changing owner; try again")
	errStalled      = call.Resendf("Redis is not accepting commits; try again shortly")
	errCommitsBusy  = call.Errorf(call.CodeBusy, "too many calls are waiting for their commit; slow down and try again")
	errWorkerBusy   = call.Errorf(call.CodeBusy, "the entity's worker holds too many calls; slow down and try again")
	errNoRoom       = call.Errorf(call.CodeBusy, "the worker has as many entities in memory as it may, and cannot evict these; try again when some have finished")
	errConflict     = call.Errorf(call.CodeConflict, "another worker has written this entity meanwhile; try again")
	errNotStarted   = call.Errorf(call.CodeUnavailable, "the call's deadline passed before the entity could run it; try again")
	errOverran      = call.Errorf(call.CodeUnavailable, "the handler did not finish by the call's deadline, so its effects are discarded; try again or allow more time")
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
	if m.issued && r.Err != nil && r.Err != m.result.Err && r.Err.Outcome() == call.NotApplied {
		// Running it again would repeat the calls that it made.
		r.Err = errIssuedLost
	}
	if m.expiry != nil {
		m.expiry.Stop()
	}
	rt := m.shard.rt
	rt.load.Leave(m.env.Input)
	rt.tel.Turn(m.shard.typ.Name, m.env.Method, r.Code())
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
	s, e := m.shard, m.entity
	s.mu.Lock()
	was := m.stage
	if was == queued {
		at := slices.Index(e.mailbox, m)
		e.mailbox = slices.Delete(e.mailbox, at, at+1)
	}
	if was == running {
		m.slot.Abandon()
	}
	if was <= running {
		m.stage = answered
	}
	s.mu.Unlock()

	switch was {
	case queued:
		m.answer(call.Reply{Err: errNotStarted})
	case running:
		s.rt.log.WarnContext(m.serve.Into(s.ctx), "a handler has passed its call's deadline; the entity runs nothing else until it returns",
			"type", s.typ.Name, "id", e.id, "method", m.env.Method)
		m.answer(call.Reply{Err: errOverran})
	case committing, answered:
	}
}

// Basis returns the entity, and its version before the turn.
func (m *message) Basis() (id, version string) { return m.entity.id, m.base }

// Settled lets the reply out, now that the fence has spoken.
func (m *message) Settled(o commit.Outcome) {
	m.shard.settled(m.entity, o)
	switch {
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
