package node

import (
	"context"
	"log/slog"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

const (
	// aloneShards is the default count: every shard costs a test time to start.
	aloneShards = 4
	// aloneLease keeps a background function's timed lock from ticking.
	aloneLease = 100 * 365 * 24 * time.Hour
	// aloneAddress is only ever seen in routees' paths.
	aloneAddress = "memory"
)

// OpenAlone is OpenWorker for a test's worker, which is its whole cluster. It
// opens no socket, and does without what ticks for the sake of other processes:
// heartbeats, links, reports and the shard manager. So it is idle between turns,
// and a fake clock can leap. Unless it is given roles, it has those of its types.
func OpenAlone(s storage.Store, cfg config.Worker, types []*entity.Type, log *slog.Logger) (*Worker, error) {
	cfg.LeaseTTL, cfg.SimulateRemote = aloneLease, false
	if cfg.Shards == 0 {
		cfg.Shards = aloneShards
	}
	if len(cfg.Roles) == 0 {
		for _, t := range types {
			if t.Role != "" {
				cfg.Roles = append(cfg.Roles, t.Role)
			}
		}
	}
	return openWorker(cfg, types, log, func(id Identity) (*Client, error) {
		c := newClient(cfg.Client, id, s, link.Security{Log: log}, telemetry.Off(), log)
		c.alone = true
		return c, nil
	})
}

// StoredTypes returns the catalog's types by name, once the client is ready. Do not change them.
func (c *Client) StoredTypes() map[string]*record.Type { return c.watcher.View().Types }

// takeAllShards does the manager's work for a member that is alone.
func (in *incarnation) takeAllShards(life context.Context) {
	in.watcher.Await(life, in.isUp)
	// Update fails only when life ends.
	_ = in.watcher.Update(life, func(v *membership.View, c *record.ViewChange) error {
		for _, t := range in.types {
			if space := v.Spaces[t.Prefix]; t.Shape == record.Sharded {
				for i, was := range space.Shards {
					c.Assign(space, i, was.PassedTo(in.uid))
				}
			}
		}
		return nil
	})
}
