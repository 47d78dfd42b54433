package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed try_write.lua
	tryWriteSource string
	//go:embed refusals.lua
	refusalsSource string

	tryWriteScript = redis.NewScript(tryWriteSource)
	refusalsScript = redis.NewScript(refusalsSource)
)

// noWrites are the words with which a master refuses every write. The last three are
// those of an ACL, in different versions. READONLY is not among them: a server that has
// become a replica must not answer reads either, and its commits go to the new master.
var noWrites = []string{"MISCONF", "NOREPLICAS", "NOPERM", "ACL failure", "can't run this command"}

// asRefusal marks the error of a write that Redis has refused, and only explains any other.
func asRefusal(err error) error {
	err = Explained(err)
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case says("OOM command not allowed"):
		return fmt.Errorf("%w: %w", storage.ErrNoMemory, err)
	case slices.ContainsFunc(noWrites, says):
		return fmt.Errorf("%w: %w", storage.ErrNoWrites, err)
	}
	return err
}

// TryWrite also waits for a replica, where a commit would.
func (s *Store) TryWrite(ctx context.Context, shard record.ShardKey) error {
	err := s.runDurably(ctx, tryWriteScript, []scriptCall{{keys: []string{string(shard)}}})[0].Err()
	if errors.As(err, new(redis.Error)) {
		return asRefusal(err)
	}
	return err
}

// TryWriteOn is TryWrite for a master that Health has listed. It waits for no replica.
func (s *Store) TryWriteOn(ctx context.Context, m Master) error {
	_, keys := s.markPlaces(m.Address)
	if len(keys) == 0 {
		return nil // it has no slot, and so no shard
	}
	if err := tryWriteScript.Run(ctx, via(s).data, keys[:1]).Err(); err != nil {
		return asRefusal(err)
	}
	return nil
}

// Refusals asks by a script, which goes to the shard's master in every topology.
func (s *Store) Refusals(ctx context.Context, shard record.ShardKey) (uint64, error) {
	return refusalsScript.Run(ctx, via(s).data, []string{string(shard)}).Uint64()
}
