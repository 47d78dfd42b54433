package shardkeel

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

// methodHandler turns a typed handler into one on bytes, and nil into nil.
func methodHandler[S, In, Out any](app *App, m *methodDecl, handler func(*Turn, *S, In) (Out, error)) entity.Handler {
	if handler == nil {
		return nil
	}
	return func(t *entity.Turn, stored []byte) (newState, result []byte, err error) {
		// All four escape, so they share one allocation.
		var v struct {
			turn  Turn
			state S
			in    In
			out   Out
		}
		v.turn = Turn{app: app, decl: m.owner, inner: t}
		if err := m.decodeInput(t, &v.in); err != nil {
			return nil, nil, call.Errorf(call.CodeInvalidInput, "%v", err)
		}
		var from codec.Origin
		if m.kind.Reads() {
			err = m.owner.decodeState(stored, &v.state)
		} else {
			from, err = m.owner.openState(stored, &v.state)
		}
		if err != nil {
			return nil, nil, err
		}
		if v.out, err = handler(&v.turn, &v.state, v.in); err != nil {
			return nil, nil, m.judge(err)
		}
		if result, err = m.out.Encode(&v.out); err != nil {
			return nil, nil, fmt.Errorf("encode the result: %w", err)
		}
		if m.kind.Reads() {
			return nil, result, nil
		}
		newState, err = m.owner.encodeState(&v.state, from)
		return newState, result, err
	}
}

// hookHandler turns a typed hook into a handler on bytes, and nil into nil.
func hookHandler[S any](app *App, d *typeDecl, hook func(*Turn, *S) error) entity.Handler {
	if hook == nil {
		return nil
	}
	return func(t *entity.Turn, stored []byte) (newState, result []byte, err error) {
		var state S
		from, err := d.openState(stored, &state)
		if err != nil {
			return nil, nil, err
		}
		if err := hook(&Turn{app: app, decl: d, inner: t}, &state); err != nil {
			return nil, nil, handlerError(err)
		}
		newState, err = d.encodeState(&state, from)
		return newState, nil, err
	}
}

func (m *methodDecl) decodeInput(t *entity.Turn, in any) error {
	switch {
	case m.kind == call.View:
		return nil
	case t.Stored:
		return m.in.DecodeStored(t.Input, in)
	case t.FromURL:
		return m.in.DecodeQuery(t.Input, in)
	}
	return m.in.DecodeInput(t.Input, in)
}

// check decodes an input from outside, and does nothing else.
func (m *methodDecl) check(input []byte) *call.Error {
	if err := m.in.DecodeInput(input, reflect.New(m.inType).Interface()); err != nil {
		return call.Errorf(call.CodeInvalidInput, "%v", err)
	}
	return nil
}

// decodeState is for a turn that only reads the state.
func (d *typeDecl) decodeState(stored []byte, state any) error {
	if stored == nil {
		return nil
	}
	return stateError(d.state.Decode(stored, state))
}

// openState is decodeState for a turn that ends with encodeState.
func (d *typeDecl) openState(stored []byte, state any) (codec.Origin, error) {
	if stored == nil {
		return codec.Origin{}, nil
	}
	from, err := d.state.DecodeState(stored, state)
	return from, stateError(err)
}

// restate is the type's entity.Type.Restate.
func (d *typeDecl) restate(given, stored []byte) ([]byte, error) {
	state := reflect.New(d.stateType).Interface()
	from, err := d.state.DecodeReplacement(given, stored, state)
	if err != nil {
		return nil, err
	}
	return d.encodeState(state, from)
}

func stateError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", entity.ErrUnreadable, err)
}

func (d *typeDecl) encodeState(state any, from codec.Origin) ([]byte, error) {
	stored, err := d.state.EncodeState(state, from)
	if err != nil {
		return nil, fmt.Errorf("encode the state: %w", err)
	}
	return stored, nil
}

// handlerError lets only a rejection or a RetryAfter through to the caller. An *Error from a
// call that the handler made describes that call, not this one, except that a
// cycle is the fault of every call in it.
func handlerError(err error) error {
	if r, ok := errors.AsType[*rejection](err); ok {
		return &call.Error{Status: r.err.Status, Code: r.err.Code, Detail: r.err.Detail, Rejected: true}
	}
	if pause, ok := errors.AsType[later](err); ok {
		return call.Later(time.Duration(pause))
	}
	if e, ok := errors.AsType[*Error](err); ok && e.Code == call.CodeCallCycle {
		return call.Errorf(call.CodeCallCycle, "%s", e.Detail)
	}
	return err
}
