package worker

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// awaitEndpoint waits out a network that is away. It reports false if ctx ends first.
func (w *Worker) awaitEndpoint(ctx context.Context) (link.Endpoint, bool) {
	for warned := false; ; warned = true {
		at, err := w.deps.Network.Endpoint(ctx)
		if err == nil {
			return at, true
		}
		if !warned {
			w.log.Warn("waiting for a route to Redis, to advertise its address; or set SHARDKEEL_ADVERTISE_ADDR", "error", err)
		}
		if !pause.For(ctx, w.deps.Cadence.AddressCheck) {
			return at, false
		}
	}
}

// followAddress ends the incarnation if its machine is given another address,
// as a container may be when its network returns. A member's address is fixed.
func (in *incarnation) followAddress(life context.Context, published string) {
	for pause.For(life, in.deps.Cadence.AddressCheck) {
		if in.Links().Usable(in.uid) {
			continue
		}
		if now, err := in.deps.Network.Endpoint(life); err == nil && now.Address != published {
			in.log.Warn("this worker's address has changed", "from", published, "to", now.Address)
			// Amend fails only when life ends.
			_ = in.watcher.Amend(life, in.uid, func(s *record.Standing) { s.Status = record.Down })
		}
	}
}
