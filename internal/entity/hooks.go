package entity

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// start readies an activation for its first message: it migrates the state and
// runs the start hook. After a failure the next message tries again.
func (s *Shard) start(e *entity, m *message, now time.Time, span telemetry.Span) (failure *call.Error) {
	if e.Version == "" && e.State != nil {
		// It stayed resident with what its last activation's start hook gave it.
		s.mu.Lock()
		s.setState(e, store.Entity{})
		s.setExtra(e, noExtra)
		s.mu.Unlock()
	}
	if e.Version != "" && e.StateVersion < s.typ.StateVersion {
		migrate := func(_ *Turn, old []byte) ([]byte, []byte, error) {
			state, err := s.typ.Migrate(e.StateVersion, old)
			if err == nil && state == nil {
				// Handlers would take it for an absent entity, and write over it.
				err = errors.New("it returned no state")
			}
			return state, nil, err
		}
		t := s.newTurn(e, m.slot, now, m.deadline, span)
		t.message, t.hook = m, true
		state, _, err := s.invoke("the state migration", migrate, t, e.State)
		if err != nil {
			return err
		}
		// Redis keeps the old form until a turn changes something.
		s.mu.Lock()
		s.setState(e, store.Entity{Version: e.Version, StateVersion: s.typ.StateVersion, State: state})
		s.mu.Unlock()
	}

	var fx effect
	var carried *effects
	if s.typ.OnStart != nil {
		var err *call.Error
		t := s.newTurn(e, m.slot, now, m.deadline, span)
		t.message, t.hook = m, true
		if s.typ.Shape == store.Singleton {
			// The next try will start its children anew.
			var disown context.CancelFunc
			t.tenure, disown = context.WithCancel(s.ctx)
			defer func() {
				if failure != nil || m.exited != nil {
					disown()
				}
			}()
		}
		if fx.state, _, err = s.invoke("the start hook", s.typ.OnStart, t, e.State); err == nil {
			err = s.checkStarted(fx.state, e.State)
		}
		if e.Version == "" && s.typ.Shape != store.Singleton {
			carried = t.effects
		} else if err == nil && t.effects != nil {
			fx.plan, err = s.plan(e, asDeclared(t.effects, e.extra.Timers, now))
		}
		if err != nil {
			return err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if m.stage != running {
		return errOverran
	}
	s.keepHookEffect(e, fx)
	if carried != nil {
		s.setExtra(e, &extra{carried: carried})
	}
	e.started = true
	return nil
}

// checkStarted lets a start hook add a little to a state that is over a lowered limit, as
// a new field does by itself. No command could otherwise reach that state to shrink it.
func (s *Shard) checkStarted(state, before []byte) *call.Error {
	if limit := s.rt.limits.StateBytes; len(before) > limit && len(state) <= 2*len(before) && !call.TooDeep(state) {
		return nil
	}
	return s.checkState(state, before)
}

var errExited = call.Errorf(call.CodeHandlerFailed, "it ended its goroutine")

// A stopRun is one run of a stop hook, as a task of the dispatcher.
type stopRun struct {
	entity *entity
	before []byte
	span   telemetry.Span
	// taken is set by the first task to run it, or by whoever gives it up first.
	taken atomic.Bool
	begun chan *Turn
	done  chan effect
}

func (r *stopRun) Run(slot *dispatch.Slot) {
	if r.taken.Swap(true) {
		return
	}
	s := r.entity.shard
	now := time.Now()
	t := s.newTurn(r.entity, slot, now, now.Add(s.typ.StopTimeout), r.span)
	r.begun <- t
	fx := failed(errExited)
	defer func() { r.done <- fx }()
	state, _, err := s.invoke("the stop hook", s.typ.OnStop, t, r.before)
	if err == nil {
		err = s.checkState(state, r.before)
	}
	fx = effect{reply: call.Reply{Err: err}, state: state}
}

// begin waits for the hook to get a slot, and returns nil if it never will. An
// idle entity's hook waits its turn. In a hand-off it goes ahead of the queue,
// and waits no longer than the stop timeout.
func (r *stopRun) begin(s *Shard) *Turn {
	select {
	case <-s.draining:
	default:
		s.dispatcher.Resubmit(r)
	}
	var timeout <-chan time.Time
	for draining := s.draining; ; draining = nil {
		select {
		case t := <-r.begun:
			return t
		case <-draining:
			s.dispatcher.Expedite(r)
			timeout = time.After(s.typ.StopTimeout)
			continue
		case <-timeout:
		case <-s.ctx.Done():
		}
		if r.taken.Swap(true) {
			return <-r.begun
		}
		return nil
	}
}

// await gives the hook the stop timeout, from when it begins. One that is cut
// off runs on, but on its own copy of the state.
func (r *stopRun) await(s *Shard) effect {
	t := r.begin(s)
	if t == nil {
		return failed(call.Errorf(call.CodeUnavailable, "it did not run, as the dispatcher %q had no slot in time", s.dispatcher.Name()))
	}
	select {
	case fx := <-r.done:
		if time.Now().Before(t.deadline) {
			if fx.reply.Err == nil && t.effects != nil {
				fx.plan, fx.reply.Err = s.plan(r.entity, t.effects)
			}
			return fx
		}
	case <-time.After(time.Until(t.deadline)):
		t.slot.Abandon()
	case <-s.ctx.Done():
		t.slot.Abandon()
		return failed(errMoved)
	}
	return failed(call.Errorf(call.CodeUnavailable, "it was cut off after %s", s.typ.StopTimeout))
}

// runStopHook has the dispatcher run the stop hook, and keeps what it changed.
func (s *Shard) runStopHook(e *entity) {
	span := s.rt.tel.StartSpan(trace.SpanContext{}, "stop hook", trace.SpanKindInternal)
	run := &stopRun{entity: e, before: e.State, span: span, begun: make(chan *Turn, 1), done: make(chan effect, 1)}
	fx := run.await(s)
	span.End(fx.reply.Err)
	if fx.reply.Err != nil {
		s.rt.log.WarnContext(span.Into(s.ctx), "a stop hook's changes are discarded", "type", s.typ.Name, "id", e.id, "reason", fx.reply.Err.Detail)
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Version != "" {
		s.keepHookEffect(e, fx)
	}
}

// keepHookEffect applies what a hook changed, under the shard's lock. A hook does
// not create an entity: an absent one holds the change for its first command.
// Only a singleton, which may never get one, is stored for the sake of a plan.
func (s *Shard) keepHookEffect(e *entity, fx effect) {
	base, changed := e.Version, fx.state != nil && !bytes.Equal(fx.state, e.State)
	switch {
	case !changed && fx.plan == nil || s.entities[e.id] != e:
	case base == "" && fx.plan == nil:
		s.setState(e, store.Entity{State: fx.state})
	case changed || base == "":
		s.hand(e, s.write(e, fx.state), fx.plan, 0, hookWrite{e, base, fx.plan})
	default:
		s.hand(e, nil, fx.plan, 0, hookWrite{e, base, fx.plan})
	}
}

// hookWrite waits for the commit of a change that has no caller to answer.
type hookWrite struct {
	entity *entity
	base   string
	plan   *plan
}

func (h hookWrite) Basis() (id, version string) { return h.entity.id, h.base }

func (h hookWrite) Settled(o commit.Outcome) {
	h.entity.shard.publish(h.entity.id, h.plan, o)
	h.entity.shard.settled(h.entity, o)
}
