package shardkeel

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Raw makes a call as a gateway, an operator or another worker's shard would.
func (c *Cluster) Raw(ctx context.Context, r call.Request) call.Reply { return c.client.Call(ctx, &r) }
