package entity

import (
	"cmp"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errExited = call.Errorf(call.CodeHandlerFailed, "it ended its goroutine")

// A stopRun is one run of a stop hook, as a task of the dispatcher.
type stopRun struct {
	entity  *entity
	before  []byte
	existed bool
	meta    *meta
	span    telemetry.Span
	// taken is set by the first task to run it, or by whoever gives it up first.
	taken atomic.Bool
	begun chan *Turn
	done  chan Change
}

func (r *stopRun) Run(slot *dispatch.Slot) {
	if r.taken.Swap(true) {
		return
	}
	s := r.entity.shard
	now := time.Now()
	t := &Turn{ID: r.entity.id, entity: r.entity, existed: r.existed, stores: r.existed, meta: r.meta, tenure: s.ctx, now: now, deadline: now.Add(s.typ.StopTimeout), span: r.span, slot: slot}
	r.begun <- t
	change := failed(errExited)
	defer func() { r.done <- change }()
	state, _, err := s.invoke("the stop hook", s.typ.OnStop, t, r.before)
	if err == nil {
		err = s.checkState(state, r.before)
	}
	change = Change{Answer: call.Reply{Err: err}, State: state, Effects: t.effects, Entries: t.listing}
}

// begin waits for the hook to get its room, unless that is nil, and a slot, and returns nil if it
// never will. An idle entity's hook waits its turn. In a hand-off it goes ahead of the queue,
// and waits no longer than the stop timeout for a slot. For room it waits while other large hooks end in time.
func (r *stopRun) begin(s *Shard, room <-chan struct{}) *Turn {
	select {
	case <-s.draining:
	default:
		if room == nil {
			s.typ.Dispatcher.Resubmit(r)
		}
	}
	var timeout <-chan time.Time
	var ended uint64
	restart := func() { timeout, ended = time.After(s.typ.StopTimeout), s.rt.largeHooks.Load() }
	for draining := s.draining; ; {
		select {
		case t := <-r.begun:
			return t
		case <-room:
			room = nil
			s.typ.Dispatcher.Expedite(r) // others wait for what it now holds
			if timeout != nil {
				restart()
			}
			continue
		case <-draining:
			if room == nil {
				s.typ.Dispatcher.Expedite(r)
			}
			draining = nil
			restart()
			continue
		case <-timeout:
			if room != nil && s.rt.largeHooks.Load() != ended {
				restart()
				continue
			}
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
func (r *stopRun) await(s *Shard) Change {
	room, release := s.roomToStop(r.before)
	defer release()
	t := r.begin(s, room)
	if t == nil {
		return failed(call.Errorf(call.CodeUnavailable, "it did not run, as the dispatcher %q had no slot in time, or the worker no memory", s.typ.Dispatcher.Name()))
	}
	select {
	case change := <-r.done:
		if time.Now().Before(t.deadline) {
			if len(r.before) > smallTurn {
				s.rt.largeHooks.Add(1)
			}
			change.Answer.Err = cmp.Or(change.Answer.Err, s.checkTimers(r.entity, change.Effects))
			return change
		}
	case <-time.After(time.Until(t.deadline)):
		t.end()
		t.slot.Abandon()
	case <-s.ctx.Done():
		t.end()
		t.slot.Abandon()
		return failed(errMoved)
	}
	return failed(call.Errorf(call.CodeUnavailable, "it was cut off after %s", s.typ.StopTimeout))
}

// runStopHook has the dispatcher run the stop hook, and keeps what it changed.
func (s *Shard) runStopHook(e *entity) {
	span := s.rt.Telemetry.StartSpan(trace.SpanContext{}, "stop hook", trace.SpanKindInternal)
	run := &stopRun{entity: e, before: e.State, existed: e.Version != "", meta: e.meta, span: span, begun: make(chan *Turn, 1), done: make(chan Change, 1)}
	change := run.await(s)
	span.End(change.Answer.Err)
	err := change.Answer.Err
	s.mu.Lock()
	if err == nil && e.Version != "" {
		err = s.keepHookChange(e, change)
	}
	s.mu.Unlock()
	if err != nil {
		s.rt.Log.WarnContext(span.Into(s.ctx), "a stop hook's changes are discarded", "type", s.typ.Name, "id", e.id, "reason", err.Detail)
	}
}
