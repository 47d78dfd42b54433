package entity

import (
	"bytes"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/commit"
	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/telemetry"
)

// start readies an activation for its first message: it migrates the state and
// runs the start hook. After a failure the next message tries again.
func (s *Shard) start(e *entity, m *message, span telemetry.Span) *call.Error {
	if e.Version == "" && e.State != nil {
		// It stayed resident with what its last activation's start hook gave it.
		s.mu.Lock()
		s.setState(e, store.Entity{})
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
		state, _, err := s.invoke("the state migration", migrate, s.newTurn(e, m.env.Deadline, span), e.State)
		if err != nil {
			return err
		}
		// Redis keeps the old form until a turn changes something.
		s.mu.Lock()
		s.setState(e, store.Entity{Version: e.Version, StateVersion: s.typ.StateVersion, State: state})
		s.mu.Unlock()
	}

	var state []byte
	if s.typ.OnStart != nil {
		var err *call.Error
		if state, _, err = s.invoke("the start hook", s.typ.OnStart, s.newTurn(e, m.env.Deadline, span), e.State); err == nil {
			err = s.checkSize(state)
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
	s.keepHookState(e, state)
	e.started = true
	return nil
}

// runStopHook waits for the stop hook no longer than the type's stop timeout.
// One that is cut off runs on, but on its own copy of the state.
func (s *Shard) runStopHook(e *entity) {
	span := s.rt.tel.StartSpan(trace.SpanContext{}, "stop hook", trace.SpanKindInternal)
	t, before := s.newTurn(e, time.Now().Add(s.typ.StopTimeout), span), e.State
	done := make(chan effect, 1)
	go func() {
		state, _, err := s.invoke("the stop hook", s.typ.OnStop, t, before)
		if err == nil {
			err = s.checkSize(state)
		}
		done <- effect{reply: call.Reply{Err: err}, state: state}
	}()

	timeout := time.NewTimer(s.typ.StopTimeout)
	defer timeout.Stop()
	var fx effect
	select {
	case fx = <-done:
	case <-timeout.C:
	case <-s.ctx.Done():
		fx = failed(errMoved)
	}
	if !time.Now().Before(t.deadline) {
		fx = failed(call.Errorf(call.CodeUnavailable, "it was cut off after %s", s.typ.StopTimeout))
	}
	span.End(fx.reply.Err)
	if fx.reply.Err != nil {
		s.rt.log.WarnContext(span.Into(s.ctx), "a stop hook's changes are discarded", "type", s.typ.Name, "id", e.id, "reason", fx.reply.Err.Detail)
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Version != "" {
		s.keepHookState(e, fx.state)
	}
}

// keepHookState applies what a hook changed, under the shard's lock. A hook
// never creates an entity: an absent one holds the change for its first command.
func (s *Shard) keepHookState(e *entity, state []byte) {
	switch {
	case state == nil || bytes.Equal(state, e.State) || s.entities[e.id] != e:
	case e.Version == "":
		s.setState(e, store.Entity{State: state})
	case s.journal.Submit(s.write(e, state), 0, hookWrite{s, e}):
		e.unsettled++
		s.unsettled++
	}
}

// hookWrite waits for the commit of a hook's change, which has no caller to answer.
type hookWrite struct {
	shard  *Shard
	entity *entity
}

func (h hookWrite) Settled(commit.Outcome) { h.shard.settled(h.entity) }
