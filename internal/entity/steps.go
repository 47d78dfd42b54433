package entity

import (
	"cmp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/txn"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errStepCalls = call.Errorf(call.CodeInvalidRequest,
	"the step's handler made a call of its own, which a transaction could not undo or might wait for for ever; make that call another step, or a send")

// transacting is what a message has that carries a transaction, or one part of it.
type transacting struct {
	// step is the one that is running, or ran last.
	step atomic.Pointer[call.Step]
	span telemetry.Span
	// draft is set while the steps run, once the entity has started.
	draft *draft
	// lasting is that of call.Transaction.
	lasting string

	// A Prepare that has succeeded leaves this.
	hold *hold

	// The rest is the coordinator's. results are by step, and failure is some holder's answer.
	attempt *txn.Attempt
	results []call.Result
	failure call.Reply
	decided bool
	// heldBytes sums up the votes.
	heldBytes int
}

// draft is an entity as the steps so far have left it. They are one turn, so
// they share their effects and their rows, and the limits on both.
type draft struct {
	// entity is a copy that no shard knows. Its meta stays as it was, until a step removes the entity.
	entity
	change Change

	before, effects *Effects
	effectBytes     int
	rows            *rows
}

// lend gives a turn what the earlier steps have left.
func (d *draft) lend(t *Turn) {
	t.existed, t.meta, t.before = d.Version != "", d.meta, d.before
	t.effects, t.effectBytes, t.rows = d.effects, d.effectBytes, d.rows
	if r := d.rows; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reader = rowReader{shard: d.shard, turn: t, slot: t.slot, deadline: t.deadline}
	}
}

// checkPart refuses a part with a step that this code cannot run, or whose entity is waiting for it.
func (s *Shard) checkPart(env *call.Envelope) *call.Error {
	steps := env.Transaction.Own().Steps
	for _, step := range steps {
		if method := s.typ.Methods[step.Method]; !method.serves(step.Kind, env.External) {
			return lacksMethod(step.Method).At(step.Index)
		}
	}
	if len(env.Chain) > 0 {
		return env.Chain.Check(s.chainName(env.ID)).At(steps[0].Index)
	}
	return nil
}

// runSteps decides an entity's part of a transaction. It returns a result for each of its steps, unless the change is a failure.
func (s *Shard) runSteps(e *entity, m *message) (Change, []call.Result) {
	x, steps := m.txn, m.env.Transaction.Own().Steps
	if m.aborted != nil {
		return failed(m.aborted.At(x.step.Load().Index)), nil
	}
	d, results := &draft{entity: entity{shard: s, id: e.id, Entity: e.Entity, meta: e.meta}}, make([]call.Result, len(steps))
	for i := range steps {
		step := &steps[i]
		x.step.Store(step)
		answer := s.traceStep(e, m, d, step)
		if answer.Err != nil {
			answer.Err, answer.Receipt.Final = answer.Err.At(step.Index), answer.Receipt.Final || answer.Err.Final
			return Change{Answer: answer}, nil
		}
		results[i] = call.Result{Result: answer.Body, Version: d.Version}
	}
	x.draft = nil
	return d.change, results
}

func (s *Shard) traceStep(e *entity, m *message, d *draft, step *call.Step) call.Reply {
	span := s.rt.Telemetry.StartSpan(m.handler.Context(), "step", trace.SpanKindInternal)
	if span.Recording() {
		span.SetAttributes(attribute.String("shardkeel.type", s.typ.Name), attribute.String("shardkeel.method", step.Method), attribute.Int("shardkeel.step", step.Index))
	}
	m.txn.span = span
	answer := s.runStep(e, m, d, step)
	span.End(answer.Err)
	return answer
}

// runStep is to a step what screen and then call or remove are to a message.
func (s *Shard) runStep(e *entity, m *message, d *draft, step *call.Step) call.Reply {
	if err := s.readyDraft(e, m, d, step); err != nil {
		return call.Reply{Err: err}
	}
	if m.env.External {
		if err := s.authorize(&d.entity, m); err != nil {
			m.unrecorded = true
			return call.Reply{Err: err}
		}
	}
	if err := checkStep(step, e.Version, d.Version); err != nil {
		// Waiting would not mend it, so a stored transaction takes it for its answer.
		err.Rejected = m.durable()
		return call.Reply{Err: err}
	}
	if step.Kind == call.Delete {
		d.remove(d.change.Effects)
		return call.Reply{}
	}

	t := m.newTurn()
	t.Input, t.Stored = step.Input, m.durable()
	if step.Kind == call.Command {
		t.before = s.beforeCommand(&d.entity, m)
		if s.typ.TTL > 0 && t.effects != nil {
			t.effects.Expiry = nil // each command renews it
		}
	}
	left := time.Until(m.deadline)
	change := s.run(&d.entity, step.Method, s.typ.Methods[step.Method], t)
	if change.Answer.Err != nil {
		return change.Answer
	} else if m.ownTime > 0 {
		s.resumeClock(m, left)
	}
	d.before, d.effects, d.effectBytes, d.rows = t.before, t.effects, t.effectBytes, t.rows
	if change.Remove {
		d.remove(change.Effects)
	} else if step.Kind == call.Command {
		d.add(change)
	}
	return change.Answer
}

// checkStep judges a step by the entity's versions before the transaction and now. Nobody can have known any in between.
func checkStep(step *call.Step, base, now string) *call.Error {
	if judged, ends := checkConditions(&call.Request{Kind: step.Kind}, now); ends {
		return judged.Answer.Err
	} else if step.IfMatch != "" && !(call.Condition{step.IfMatch}).Matches(base) {
		return call.Errorf(call.CodePreconditionFailed, "if_match does not name the entity's current version; read it again")
	}
	return nil
}

// readyDraft starts the entity if a step needs that, and does what goes before a command.
func (s *Shard) readyDraft(e *entity, m *message, d *draft, step *call.Step) *call.Error {
	if step.Kind == call.Command {
		if err := s.refuse(e.id, growth); err != nil {
			return err
		}
	}
	if step.Kind == call.Delete && (!m.env.External || s.typ.Authorize == nil) {
		return nil
	}
	if d.change.Remove || d.change.Anew {
		m.txn.draft = d
		return s.startAnew(m, d)
	} else if d.started {
		return nil
	}
	err := s.start(e, m)
	if err == nil && slices.ContainsFunc(m.env.Transaction.Own().Steps, func(s call.Step) bool { return s.Kind == call.Command }) {
		err = s.payForRows(e, m)
	}
	d.Entity, d.meta, d.started, m.txn.draft = e.Entity, e.meta, true, d
	return err
}

// startAnew runs the start hook for an entity that an earlier step has removed.
func (s *Shard) startAnew(m *message, d *draft) *call.Error {
	if d.started || s.typ.OnStart == nil {
		d.started = true
		return nil
	}
	t := m.newTurn()
	t.hook, t.anew, t.effects = true, true, nil
	state, _, err := s.invoke("the start hook", s.typ.OnStart, t, nil)
	d.State, d.meta, d.started = state, &meta{carried: t.effects}, true
	return cmp.Or(err, s.checkState(state, nil))
}

// add takes the change of a command, whose effects include those of the earlier steps.
func (d *draft) add(c Change) {
	all := &d.change
	all.Anew, all.Remove = all.Anew || all.Remove, false
	all.Effects, all.Entries = c.Effects, cmp.Or(c.Entries, all.Entries)
	if c.State == nil && c.Effects != nil && len(c.Rows) > 0 {
		c.State = d.State
	}
	if c.State != nil {
		d.Entity = record.Entity{Version: d.shard.newVersion(), StateVersion: d.shard.typ.StateVersion, State: c.State}
		all.State, all.Version, all.StateVersion = d.State, d.Version, d.StateVersion
	}
}

// remove ends the entity, given all its effects so far.
func (d *draft) remove(fx *Effects) {
	if fx = fx.outlasting(); fx != nil {
		fx.Sends = slices.Clone(fx.Sends)
		for i, m := range fx.Sends {
			if m.ReplyTo != "" && m.Life == "" {
				fx.Sends[i] = new(*m)
				fx.Sends[i].Life = m.ID // so that no later step's entity takes the reply
			}
		}
	}
	d.entity = entity{shard: d.shard, id: d.id, meta: noMeta}
	d.change, d.before, d.effects, d.rows = Change{Remove: true, Effects: fx}, nil, fx, nil
}

// ofStep turns an id of the turn's transaction into one of its step. An empty one stays so.
func (t *Turn) ofStep(id string) string {
	if t.step == nil || id == "" {
		return id
	}
	return record.Digest(id, "step", strconv.Itoa(t.step.Index))
}

// refuseCall returns why a turn in a transaction may not make a call, or nil. A hook may make any, as it does beside a query.
// But an authorization, and a start after a delete, run again in each attempt. They could never get past an entity that it holds.
func (t *Turn) refuseCall(req *call.Request) (refusal *call.Error) {
	parts, called := t.message.env.Transaction.Parts, call.Member{Prefix: t.entity.shard.rt.Names(req.Type).Prefix, ID: req.ID}
	switch {
	case t.hook && !t.anew || req.Kind == call.Find:
		return nil
	case !t.hook && !t.judging:
		refusal = errStepCalls
	case slices.ContainsFunc(parts[:len(parts)-1], func(p call.Part) bool { return p.Member == called }):
		refusal = call.Errorf(call.CodeCallCycle, "the step's authorization or start hook calls %s %q, which this transaction holds; leave that entity out of it", req.Type, req.ID)
	default:
		return nil
	}
	// No later attempt would fare better, so a stored transaction takes it for its answer.
	refusal = new(*refusal)
	refusal.Rejected = t.Durable()
	return refusal
}
