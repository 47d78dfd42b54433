package shardkeel

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A StartOption adjusts the start of an async command. [Delay] and [IdempotencyKey] give one.
type StartOption interface {
	applyToStart(*call.Request) *call.Error
}

func (k idempotencyKey) applyToStart(r *call.Request) *call.Error { return k.applyToCall(r) }

func (o sendOption) applyToStart(r *call.Request) *call.Error {
	var s sending
	o(&s)
	switch {
	case s.key != "":
		return call.Errorf(call.CodeInvalidRequest, "only a send to a service takes a RoutingKey; remove it")
	case s.named:
		return call.Errorf(call.CodeInvalidRequest, "only a handler's send can be Named; cancel an async command with Async.Cancel")
	case s.delay > call.MaxDelay:
		return call.Errorf(call.CodeInvalidRequest, "the delay is %v; use at most %dh", s.delay, call.MaxDelay/time.Hour)
	}
	r.Delay = max(s.delay, 0)
	return nil
}

// Status is how far an async command or a workflow's run has got.
type Status string

const (
	// StatusPending is for a command that waits or is running.
	StatusPending Status = call.Pending
	// StatusDone is for one that has taken effect.
	StatusDone Status = call.Done
	// StatusRejected is for one that its handler refused. It has left a dead letter, and is
	// pending again if an operator retries that.
	StatusRejected Status = call.Rejected
	// StatusFailed is for one whose handler kept failing, or that an operator gave up. It has left a dead letter too.
	StatusFailed Status = call.Failed
	// StatusCancelled is for one that never runs.
	StatusCancelled Status = call.Cancelled
)

// Async is a command that is stored, and runs whether or not anyone waits for it. After
// its end, its status and result are kept for [Config.IdempotencyTTL]; from then on each
// method gives the code "not_found". It is safe for concurrent use.
type Async[Out any] struct {
	cluster       *Cluster
	decl          *methodDecl
	id, messageID string
}

// Start stores the command, and returns once that is durable. The command then takes
// effect exactly once, after any [Delay], unless it is cancelled. A repeat with the same
// [IdempotencyKey] gives the same command. An error is an [*Error].
func (m *CommandMethod[ID, S, In, Out]) Start(ctx context.Context, c *Cluster, id ID, in In, options ...StartOption) (*Async[Out], error) {
	return startAsync[Out](ctx, c, m.decl, string(id), &in, options)
}

// Started returns a command that any program has started with this method, given its
// [Async.MessageID] or the message_id from the REST API. It makes no call.
func (m *CommandMethod[ID, S, In, Out]) Started(c *Cluster, id ID, messageID string) *Async[Out] {
	return &Async[Out]{c, m.decl, string(id), messageID}
}

// Start is [CommandMethod.Start] for a singleton's command.
func (m *SingletonMethod[S, In, Out]) Start(ctx context.Context, c *Cluster, in In, options ...StartOption) (*Async[Out], error) {
	return startAsync[Out](ctx, c, m.decl, "", &in, options)
}

// Started is [CommandMethod.Started] for a singleton's command.
func (m *SingletonMethod[S, In, Out]) Started(c *Cluster, messageID string) *Async[Out] {
	return &Async[Out]{c, m.decl, "", messageID}
}

func startAsync[Out any](ctx context.Context, c *Cluster, m *methodDecl, id string, in any, options []StartOption) (*Async[Out], error) {
	if m.kind != call.Command {
		return nil, callError(call.Errorf(call.CodeInvalidRequest, "%q is a query, and only a command can run later; use Call", m.name), nil)
	}
	a := &Async[Out]{cluster: c, decl: m, id: id}
	request := a.request(call.Command)
	request.Method, request.Async = m.name, true
	for _, option := range options {
		if err := option.applyToStart(request); err != nil {
			return nil, callError(err, nil)
		}
	}
	var err error
	request.Input, err = encodeInput(m.in, in)
	if err != nil {
		return nil, err
	}
	body, err := c.call(ctx, request)
	if err != nil {
		return nil, err
	}
	a.messageID = call.MessageIDOf(body)
	return a, nil
}

func (a *Async[Out]) request(kind call.Kind) *call.Request {
	owner := a.decl.owner
	return &call.Request{Type: owner.name, ID: a.id, Singleton: owner.shape == record.Singleton, Kind: kind, Method: kind.Method(), Target: a.messageID}
}

func (a *Async[Out]) follower() call.Follower {
	return call.Follower{Status: *a.request(call.Status), Call: a.cluster.reply}
}

// MessageID is the id that the command's handler sees. Keep it to find the command again with [CommandMethod.Started].
func (a *Async[Out]) MessageID() string { return a.messageID }

// Status says how far the command has got, without waiting. An error is an [*Error].
func (a *Async[Out]) Status(ctx context.Context) (Status, error) {
	progress, err := a.follower().Look(ctx)
	return Status(progress.Status), replyError(ctx, err)
}

// Wait returns the command's result once it has ended. It outlasts any failover, and has no
// deadline but that of ctx. An error is an [*Error]: the command's rejection or last failure,
// or one with the code "cancelled". Where Wait has not learnt the command's end, as when
// ctx ends first, the outcome is [Unknown]. That does not cancel the command.
func (a *Async[Out]) Wait(ctx context.Context) (out Out, _ error) {
	progress, refusal := a.follower().Await(ctx, time.Now().Add(waitForever), a.cluster.ended)
	switch {
	case progress.Status == call.Done:
		return decodeResult[Out](a.decl.out, call.Command, progress.Result)
	case progress.Status == call.Cancelled:
		return out, callError(&call.Error{Status: http.StatusGone, Code: call.Cancelled, Detail: "the command was cancelled before it ran"}, nil)
	case progress.Problem != nil:
		err := callError(progress.Problem.Err(), nil)
		err.rejected = progress.Status == call.Rejected
		return out, err
	}
	return out, errWaitEnded(ctx, refusal, "the wait ended before the command did; it may still run")
}

const waitForever = 100 * 365 * 24 * time.Hour

// errWaitEnded is for a wait that has not learnt an end. The refusal may be nil.
func errWaitEnded(ctx context.Context, refusal *call.Error, detail string) *Error {
	err := callError(cmp.Or(refusal, call.Errorf(call.CodeOutcomeUnknown, "%s", detail)), ctx.Err())
	err.Outcome = Unknown
	return err
}

// Cancel returns nil if the command now never runs. If it is running or has ended otherwise,
// the [*Error] has the code "already_started". It is safe to repeat.
func (a *Async[Out]) Cancel(ctx context.Context) error {
	_, err := a.cluster.call(ctx, a.request(call.Cancel))
	return err
}
