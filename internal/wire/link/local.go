package link

import (
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// CallLocal is Pool.Call for a server in this process. The server gets a copy
// of the envelope, which it may keep and change.
func CallLocal(ctx context.Context, server call.Server, env *call.Envelope, until time.Time) (call.Reply, error) {
	var expired <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		expired = timer.C
	}
	replies := make(chan call.Reply, 1)
	server.Serve(new(*env), func(r call.Reply) { replies <- r })
	select {
	case r := <-replies:
		return r, nil
	case <-ctx.Done():
	case <-expired:
	}
	return call.Reply{}, ErrLost
}
