package call

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// MaxDelay is the longest delay of an async command.
const MaxDelay = 366 * 24 * time.Hour

const (
	// waitSlice is the longest that one Status waits. An owner keeps it for that long even if its caller has left.
	waitSlice = 5 * time.Second
	// ReplyMargin is the most by which an owner's deadline is earlier than its caller's.
	ReplyMargin = 100 * time.Millisecond
	// waitPause follows a Status that found no owner, or a busy one.
	waitPause = 200 * time.Millisecond
)

// MessageIDOf reads the body of the reply to an async command.
func MessageIDOf(body []byte) string {
	var receipt struct {
		MessageID string `json:"message_id"`
	}
	_ = json.Unmarshal(body, &receipt) // the runtime wrote it
	return receipt.MessageID
}

// A Follower follows one async command, or a workflow's run.
type Follower struct {
	// Status is the request that reads its Progress, with no deadline.
	Status Request
	Call   func(context.Context, *Request) Reply
	// Going reports whether a status is no end. Nil means that only Pending is none.
	Going func(status string) bool
}

// Look reads the command's progress once.
func (f Follower) Look(ctx context.Context) (p Progress, _ *Error) {
	reply := f.Call(ctx, &f.Status)
	if reply.Err == nil && json.Unmarshal(reply.Body, &p) != nil {
		return Progress{}, Errorf(CodeHandlerFailed, "the command's status cannot be read")
	}
	p.Body = reply.Body
	return p, reply.Err
}

// Await waits for the command's end, through any change of owner. When until has come, ctx
// has ended or stop is closed, it returns Pending if an owner has said so, and else the last error.
func (f Follower) Await(ctx context.Context, until time.Time, stop <-chan struct{}) (Progress, *Error) {
	last, err := f.Look(ctx)
	return f.AwaitFrom(ctx, last, err, until, stop)
}

// AwaitFrom is Await for a caller that has had a first look.
func (f Follower) AwaitFrom(ctx context.Context, last Progress, err *Error, until time.Time, stop <-chan struct{}) (Progress, *Error) {
	if f.settled(last, err) || !time.Now().Before(until) {
		return last, err
	}

	// A wait that is cut short is cancelled, and never timed out, so it does not count as a failed call.
	waiting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	go func() {
		select {
		case <-ctx.Done():
		case <-stop:
		case <-waiting.Done():
		}
		cancel()
	}()
	for failed := err != nil; ; {
		if failed {
			select {
			case <-time.After(min(waitPause, time.Until(until))):
			case <-waiting.Done():
			}
		}
		left := time.Until(until)
		if left <= 0 || ctx.Err() != nil || waiting.Err() != nil {
			return last, err
		}
		// Only a command that is known to be pending is waited for, so there is always an answer to give.
		f.Status.Wait = err == nil
		f.Status.Deadline = time.Now().Add(min(left, waitSlice) + ReplyMargin)
		p, refusal := f.Look(waiting)
		if f.settled(p, refusal) {
			return p, refusal
		}
		failed = refusal != nil
		if !failed {
			last, err = p, nil
		}
	}
}

// settled reports whether asking again would change nothing.
func (f Follower) settled(p Progress, err *Error) bool {
	if err == nil && f.Going != nil {
		return !f.Going(p.Status)
	} else if err == nil {
		return p.Status != Pending
	}
	return err.Status != http.StatusTooManyRequests && err.Status <= http.StatusInternalServerError
}
