package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
)

// DefaultMaxSaved is the most bytes of replaced values that Redis keeps for an
// export, unless it is short of memory.
const DefaultMaxSaved = 256 << 20

// leastMaxSaved lets an export of a full Redis outlast the few commits that pass there.
const leastMaxSaved = 4 << 20

// createdLayout is RFC 3339 with milliseconds, by which an import tells the delayed sends that were due.
const createdLayout = "2006-01-02T15:04:05.000Z07:00"

// ExportOptions are all optional.
type ExportOptions struct {
	// Cluster is the name that the header records.
	Cluster  string
	Progress Progress
	// MaxSaved takes the place of DefaultMaxSaved, whatever memory Redis has left.
	MaxSaved int64
	// OnLive is told how many workers are members, if any are, and for how long their commits were held.
	OnLive func(workers int, held time.Duration)
}

// Export writes all that a cluster had stored at one moment. After an error, what it wrote has no trailer.
func Export(ctx context.Context, s *redis.Store, out io.Writer, o ExportOptions) (Summary, error) {
	before, err := s.Snapshot(ctx)
	switch {
	case err != nil:
		return Summary{}, err
	case before.Import != "":
		return Summary{}, errors.New("an import into this cluster has not finished; finish it first")
	case before.Seq == 0:
		return Summary{}, fmt.Errorf("this Redis holds no cluster named %q; check SHARDKEEL_REDIS_URL and SHARDKEEL_CLUSTER_NAME", o.Cluster)
	}
	limit, err := savedLimit(ctx, s, o.MaxSaved)
	if err != nil {
		return Summary{}, err
	}

	w := newWriter(out)
	var moment *record.View
	var damaged int64
	err = s.AtOneMoment(ctx, limit, func(ctx context.Context, m *redis.Moment) (err error) {
		moment = m.View
		damaged, err = exportMoment(ctx, m, w, o)
		return err
	})
	if errors.Is(err, redis.ErrOverflow) {
		return Summary{}, fmt.Errorf("%w (%d bytes, and a quarter of that in one shard); export to something faster, or raise --max-saved", err, limit)
	} else if err != nil {
		return Summary{}, err
	}

	// Tokens and sequences are read last: they must not be behind the moment, and the higher the safer.
	after, err := s.Snapshot(ctx)
	if err != nil {
		return Summary{}, err
	} else if after.Seq < moment.Seq || moment.Seq < before.Seq {
		return Summary{}, errors.New("the data in Redis went back in time during the export; run it again")
	}
	sequence, err := exportCounters(ctx, s, after, w)
	if err != nil {
		return Summary{}, err
	}
	running := liveWorkers(before) > 0 || after.Seq != before.Seq
	return Summary{Format: fileFormat, Counts: w.counts, Running: running, Damaged: damaged}, w.finish(sequence, running)
}

// savedLimit leaves the workers half of the memory that the fullest master has left.
func savedLimit(ctx context.Context, s *redis.Store, asked int64) (int64, error) {
	masters, err := reachMasters(ctx, s)
	if err != nil || asked > 0 {
		return asked, err
	}
	limit := int64(DefaultMaxSaved)
	for _, m := range masters {
		// What a server hides reads as zero.
		most, _ := strconv.ParseInt(m.Facts["maxmemory"], 10, 64)
		used, _ := strconv.ParseInt(m.Facts["used_memory"], 10, 64)
		if most > 0 {
			limit = min(limit, max((most-used)/2, leastMaxSaved))
		}
	}
	return limit, nil
}

func liveWorkers(v *record.View) (n int) {
	for _, m := range v.Members {
		if m.Live() {
			n++
		}
	}
	return n
}

// exportMoment writes the header, the catalog and the shards.
func exportMoment(ctx context.Context, m *redis.Moment, w *writer, o ExportOptions) (damaged int64, err error) {
	if live := liveWorkers(m.View); live > 0 && o.OnLive != nil {
		o.OnLive(live, m.Held)
	}
	if err := w.write(&row{Kind: kindHeader, Format: fileFormat, Cluster: o.Cluster, Created: time.Now().UTC().Format(createdLayout)}); err != nil {
		return 0, err
	}
	for _, field := range slices.Sorted(maps.Keys(m.Catalog)) {
		r := &row{Kind: kindCatalog, Name: field}
		r.setValue([]byte(m.Catalog[field]))
		if err := w.write(r); err != nil {
			return 0, err
		}
	}
	progress := func(done, total int) { o.Progress.tell("exporting", int64(done), int64(total)) }
	err = m.Walk(ctx, progress, func(prefix, field, value string) error {
		r, err := fieldRecord(prefix, field, value)
		if err != nil {
			return err
		} else if r.Damaged {
			damaged++
		}
		return w.write(r)
	})
	return damaged, err
}

// exportCounters writes the locks' tokens, and returns the highest sequence of any shard.
func exportCounters(ctx context.Context, s *redis.Store, v *record.View, w *writer) (sequence uint64, err error) {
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
		if name := record.SingletonLock(prefix); space.Shape == record.Singleton {
			tokens[name] = max(tokens[name], marks[0].Epoch)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tokens)) {
		if err := w.write(&row{Kind: kindLock, Name: name, Token: tokens[name]}); err != nil {
			return 0, err
		}
	}
	return sequence, nil
}
