package link

import (
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
)

// CallLocal is Pool.Call for a server in this process.
func CallLocal(ctx context.Context, server call.Server, env *call.Envelope, expired <-chan time.Time) (call.Reply, error) {
	replies := make(chan call.Reply, 1)
	server.Serve(env, func(r call.Reply) { replies <- r })
	select {
	case r := <-replies:
		return r, nil
	case <-ctx.Done():
	case <-expired:
	}
	return call.Reply{}, ErrLost
}
