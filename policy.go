package shardkeel

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A MessageOption adjusts the declaration of a service's message.
type MessageOption interface{ applyToMessage(*messageDecl) }

// A HandlerOption suits a method of an entity, a message of a service and a step of a workflow.
type HandlerOption interface {
	MethodOption
	MessageOption
	RunOption
}

// policy is what the HandlerOptions have set.
type policy struct {
	faultList
	timeout    time.Duration
	retry      call.Retrying
	final      []error
	rejections []call.Cause
}

type handlerOption func(*policy)

func (o handlerOption) applyToMethod(m *methodDecl)   { o(&m.policy) }
func (o handlerOption) applyToMessage(m *messageDecl) { o(&m.policy) }

// Timeout gives a handler up to an hour from its start, in place of [Config.CallTimeout],
// whether a call, a send or a timer runs it. A call with no deadline of its own waits for both together.
func Timeout(timeout time.Duration) HandlerOption {
	return handlerOption(func(p *policy) {
		p.timeout = timeout
		if timeout < time.Millisecond || timeout > call.MaxTimeout {
			p.fault("its Timeout is %v; make it 1ms to 1h", timeout)
		}
	})
}

// Retry is a [HandlerOption] that says how a send, a timer or an async command is tried
// again when its handler fails. The caller of a call gets the failure instead.
type Retry struct {
	// A failure makes a dead letter if it is the last of so many Attempts, or if its run began For
	// after the first failure or later. With neither, the worker's settings say when.
	Attempts int
	For      time.Duration
	// The pause begins at First, and doubles up to Longest. Jitter adds up to a quarter to
	// each. The defaults are [Config.DeliveryRetryInterval], and 64 times First.
	First, Longest time.Duration
	// Final has errors, matched with [errors.Is], that make a dead letter at once. See also the function [Final].
	Final []error
}

func (r Retry) applyToMethod(m *methodDecl) {
	r.apply(&m.policy)
	if m.kind != call.Command {
		m.fault("only a command can be sent, and so have a Retry")
	}
}

func (r Retry) applyToMessage(m *messageDecl) { r.apply(&m.policy) }

func (r Retry) apply(p *policy) {
	p.retry, p.final = call.Retrying{Attempts: r.Attempts, For: r.For, First: r.First, Longest: r.Longest, Jitter: true}, slices.Clone(r.Final)
	if err := p.retry.Check(); err != nil {
		p.fault("its Retry is not valid: %v", err)
	}
}

// judge is handlerError for a handler that has the policy.
func (p *policy) judge(err error) error {
	if slices.ContainsFunc(p.final, func(final error) bool { return errors.Is(err, final) }) {
		err = Final(err)
	}
	return handlerError(err)
}

// Final marks a handler's error as one that another attempt would not mend, so that a send or a
// timer becomes a dead letter at once. It returns nil for nil. An answer, such as a declined card, is a [Reject].
func Final(err error) error {
	if err == nil {
		return nil
	}
	return &call.Final{Err: err}
}

// RetryAfter returns the error with which a handler has its send or its timer run again after a
// pause, of up to 30 days. That uses no attempt, and says that this run has done nothing outside.
// The turn's changes are discarded. The caller of a call gets 429 "busy", and [Error.RetryAfter].
func RetryAfter(pause time.Duration) error { return later(pause) }

type later time.Duration

func (l later) Error() string { return fmt.Sprintf("try again after %v", time.Duration(l)) }

// Rejects declares errors from [Reject] with which a handler may refuse, so that the OpenAPI document lists them.
func Rejects(rejections ...error) HandlerOption {
	return handlerOption(func(p *policy) {
		for _, err := range rejections {
			if r, ok := errors.AsType[*rejection](err); ok {
				p.rejections = append(p.rejections, call.Cause{Status: r.err.Status, Code: r.err.Code, Detail: r.err.Detail})
			} else {
				p.fault("Rejects takes only what Reject has returned, and not: %v", err)
			}
		}
	})
}

// MustExist has a method rejected with [ErrNotFound] unless its entity is stored, and
// MustNotExist with [ErrAlreadyExists] if it is. The handler then does not run.
const (
	MustExist    = presence(1)
	MustNotExist = presence(2)
)

type presence uint8

func (p presence) applyToMethod(m *methodDecl) {
	needs := entity.Present
	if p == MustNotExist {
		needs = entity.Absent
	}
	if m.needs != 0 && m.needs != needs {
		m.fault("it has both MustExist and MustNotExist; keep one")
	}
	m.needs = needs
}
