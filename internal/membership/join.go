package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/shardkeel/shardkeel/internal/store"
)

// defaultShards is the shard count of a new prefix for which none is set.
const defaultShards = 256

// Terms are what a member learns by joining.
type Terms struct {
	// Shards is the count that holds for each of its prefixes.
	Shards map[string]int
	Secret string
}

// Join makes uid a member with the status joining, and publishes its types.
// shards has the count that the worker is set to for each prefix, or zero to
// take the stored one.
func Join(ctx context.Context, w *Watcher, uid string, p store.Profile, shards map[string]int) (Terms, error) {
	counts, secret := map[string]int{}, ""
	err := w.Update(ctx, func(v *View, c *store.Change) error {
		var refusals []error
		for _, t := range p.Types {
			if known := v.Types[t.Name]; known != nil && known.Prefix != t.Prefix {
				refusals = append(refusals, fmt.Errorf(
					"type %q is stored under the prefix %q, but this worker declares %q; keep the stored prefix, or give the type a new name",
					t.Name, known.Prefix, t.Prefix))
			}
			set, space := shards[t.Prefix], v.Spaces[t.Prefix]
			if space == nil {
				counts[t.Prefix] = cmp.Or(set, defaultShards)
				c.AddSpace(t.Prefix, counts[t.Prefix], t.StateVersion)
				continue
			}
			stored := len(space.Shards)
			if counts[t.Prefix] = stored; set != 0 && set != stored {
				refusals = append(refusals, fmt.Errorf(
					"type %q is stored with %d shards, but this worker is set to %d; the count cannot change, so set SHARDKEEL_SHARDS and the type's own count to %d, or leave them unset",
					t.Name, stored, set, stored))
			}
		}
		// An earlier attempt may have been applied without an answer.
		if v.Members[uid] == nil {
			secret = c.Join(v.View, uid, p)
		} else {
			secret = v.Secret
		}
		return errors.Join(refusals...)
	})
	return Terms{counts, secret}, err
}
