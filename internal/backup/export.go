package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
)

// ExportOptions are all optional.
type ExportOptions struct {
	// Cluster is the name that the header records.
	Cluster  string
	Progress Progress
	// OnLive is told before the export begins how many workers are members, if any are.
	OnLive func(workers int)
}

// Export writes all that a cluster has stored. After an error, what it wrote has no trailer.
func Export(ctx context.Context, s *store.Store, out io.Writer, o ExportOptions) (Summary, error) {
	before, catalog, err := s.Portable(ctx)
	switch {
	case err != nil:
		return Summary{}, err
	case before.Import != "":
		return Summary{}, errors.New("an import into this cluster has not finished; finish it first")
	case before.Seq == 0:
		return Summary{}, fmt.Errorf("this Redis holds no cluster named %q; check SHARDKEEL_REDIS_URL and SHARDKEEL_CLUSTER_NAME", o.Cluster)
	}
	live := liveWorkers(before)
	if live > 0 && o.OnLive != nil {
		o.OnLive(live)
	}

	w := newWriter(out)
	if err := w.write(&record{Kind: kindHeader, Format: fileFormat, Cluster: o.Cluster, Created: time.Now().UTC().Format(time.RFC3339)}); err != nil {
		return Summary{}, err
	}
	for _, field := range slices.Sorted(maps.Keys(catalog)) {
		r := &record{Kind: kindCatalog, Name: field}
		r.setValue([]byte(catalog[field]))
		if err := w.write(r); err != nil {
			return Summary{}, err
		}
	}
	damaged, err := exportShards(ctx, s, before, w, o.Progress)
	if err != nil {
		return Summary{}, err
	}

	// Tokens and sequences are read last, so that nothing in the file is ahead of them.
	after, err := s.Snapshot(ctx)
	if err != nil {
		return Summary{}, err
	}
	if err := checkSameSpaces(before, after); err != nil {
		return Summary{}, err
	}
	sequence, err := exportCounters(ctx, s, after, w)
	if err != nil {
		return Summary{}, err
	}
	running := live > 0 || after.Seq != before.Seq
	return Summary{w.counts, running, damaged}, w.finish(sequence, running)
}

func liveWorkers(v *store.View) (n int) {
	for _, m := range v.Members {
		if m.Live() {
			n++
		}
	}
	return n
}

func exportShards(ctx context.Context, s *store.Store, v *store.View, w *writer, progress Progress) (damaged int64, err error) {
	var done, total int64
	for _, space := range v.Spaces {
		total += int64(len(space.Shards))
	}
	for _, prefix := range slices.Sorted(maps.Keys(v.Spaces)) {
		for shard := range v.Spaces[prefix].Shards {
			progress.tell("exporting", done, total)
			err := s.Walk(ctx, s.ShardKey(prefix, shard), func(field, value string) error {
				r, err := fieldRecord(prefix, field, value)
				if err != nil {
					return err
				} else if r.Damaged {
					damaged++
				}
				return w.write(r)
			})
			if err != nil {
				return 0, err
			}
			done++
		}
	}
	return damaged, nil
}

// checkSameSpaces refuses a file whose catalog might not describe its states.
func checkSameSpaces(before, after *store.View) error {
	if after.Seq < before.Seq {
		return errors.New("the data in Redis went back in time during the export; run it again")
	}
	for prefix, was := range before.Spaces {
		if is := after.Spaces[prefix]; is == nil || is.Generation != was.Generation || is.StateVersion != was.StateVersion {
			return fmt.Errorf("the type stored as %q was deleted, or changed its shape or state version, during the export; run it again", prefix)
		}
	}
	return nil
}

// exportCounters writes the locks' tokens, and returns the highest sequence of any shard.
func exportCounters(ctx context.Context, s *store.Store, v *store.View, w *writer) (sequence uint64, err error) {
	tokens := map[string]uint64{}
	for name, lock := range v.Locks {
		tokens[name] = lock.Token
	}
	for prefix, space := range v.Spaces {
		marks, err := s.Marks(ctx, prefix, len(space.Shards))
		if err != nil {
			return 0, err
		}
		for _, m := range marks {
			sequence = max(sequence, m.Seq)
		}
		// The shard remembers a token that the view may have lost in a failover.
		if name := store.SingletonLock(prefix); space.Shape == store.Singleton {
			tokens[name] = max(tokens[name], marks[0].Epoch)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tokens)) {
		if err := w.write(&record{Kind: kindLock, Name: name, Token: tokens[name]}); err != nil {
			return 0, err
		}
	}
	return sequence, nil
}
