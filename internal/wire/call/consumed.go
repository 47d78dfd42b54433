package call

import (
	"context"
	"encoding/json"
	"time"
)

// consumed is the body of the reply to a Consumed.
type consumed struct {
	// Status is Done or Pending.
	Status string `json:"status"`
	// Cursor makes a later request wait for the same changes, and not for those that have come since.
	Cursor string `json:"cursor"`
}

// ConsumedReply says whether a consumer has a shard's changes up to a cursor.
func ConsumedReply(has bool, cursor string) Reply {
	c := consumed{Pending, cursor}
	if has {
		c.Status = Done
	}
	body, _ := json.Marshal(c) // plain data
	return Reply{Body: body}
}

// AwaitConsumed is Follower.Await for the consumer that is a request's Target. That is Done once it has all that the entity has committed by now.
func AwaitConsumed(ctx context.Context, req Request, until time.Time, stop <-chan struct{}, send func(context.Context, *Request) Reply) (status string, _ *Error) {
	req.Kind, req.Method = Consumed, Consumed.Method()
	var last consumed
	progress, err := Follower{Status: req, Call: func(ctx context.Context, r *Request) Reply {
		r.Cursor = last.Cursor
		reply := send(ctx, r)
		_ = json.Unmarshal(reply.Body, &last) // a failure has no body
		return reply
	}}.Await(ctx, until, stop)
	return progress.Status, err
}
