package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

const freeMemory = "raise maxmemory, add masters, or delete entities"

// writes judges how a master has taken a write.
func writes(err error) verdict {
	switch {
	case err == nil:
		return ok("it takes writes")
	case errors.Is(err, storage.ErrNoMemory):
		return fail(err.Error(), freeMemory)
	case strings.Contains(err.Error(), "MISCONF"):
		return fail(err.Error(), "see Redis's log, and free or repair its disk")
	case strings.Contains(err.Error(), "NOREPLICAS"):
		return fail(err.Error(), "bring its replicas back, or lower min-replicas-to-write")
	case errors.Is(err, storage.ErrNoWrites):
		return fail(err.Error(), aclFix)
	}
	return away(err)
}

// commits asks a worker how its shards fare, since it may have a trouble that this machine has not.
func (o Options) commits(ctx context.Context, security link.Security, secret string, m *record.Member) verdict {
	deadline := time.Now().Add(o.Timeout)
	links := link.NewPool(link.PoolOptions{Network: &link.TCP{Security: security}, PingEvery: link.PingEvery, PingTimeout: o.Timeout, Log: security.Log})
	defer links.Close()
	connected := links.Connected()
	links.Keep(secret, map[string]link.Endpoint{m.UID: {Address: m.Address, Mode: link.Mode(m.LinkTLS)}})
	select {
	case <-connected:
	case <-ctx.Done():
	case <-time.After(o.Timeout):
	}
	var stats admin.Stats
	reply, err := links.Call(ctx, m.UID, &call.Envelope{Request: call.Request{Kind: call.Stats, Deadline: deadline}}, deadline)
	switch {
	case err != nil || json.Unmarshal(reply.Body, &stats) != nil:
		return warn("it did not say whether its shards can commit", "run this again, and see its log")
	case stats.Trouble != "":
		return fail(stats.Trouble, "mend what is found above for Redis; if nothing is, see this worker's log and its way to Redis")
	}
	return ok("no shard's commits are failing")
}
