package backup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/tool/doctor"
)

// A batch is sent when it reaches either of these.
const (
	batchFields = 2048
	batchBytes  = 4 << 20
)

const healthTimeout = 10 * time.Second

var errInUse = errors.New("this cluster name is in use in this Redis; import under another SHARDKEEL_CLUSTER_NAME, or remove the keys that begin with the name and a colon")

// ImportOptions are all optional.
type ImportOptions struct {
	// Shards has new shard counts, by the name of a type.
	Shards map[string]int
	// AdvanceTokens is added to the token of every singleton and built-in lock, and
	// from format 2 on to the built-in sequence. If it is nil, the file decides.
	AdvanceTokens *uint64
	// Paused has every type begin with its timers, sends and runs paused.
	Paused bool
	// Durability is the setting that the store obeys.
	Durability string
	Progress   Progress
}

// Check reads a file as Import does before it writes.
func Check(ctx context.Context, file *io.SectionReader, o ImportOptions) (Summary, error) {
	p, err := check(ctx, pass(file, "checking", o.Progress), o)
	if err != nil {
		return Summary{}, err
	}
	return p.Summary, nil
}

// Import checks a file and then makes a new cluster of it. No worker can join
// until it has succeeded, and every write is one that a second run may repeat.
func Import(ctx context.Context, s *redis.Store, file *io.SectionReader, o ImportOptions) (Summary, error) {
	p, err := check(ctx, pass(file, "checking", o.Progress), o)
	if err != nil {
		return Summary{}, fmt.Errorf("%w (nothing was written)", err)
	}
	masters, err := checkRedis(ctx, s, o.Durability)
	if err != nil {
		return Summary{}, fmt.Errorf("%w (nothing was written)", err)
	}
	ticket, err := p.claim(ctx, s, o.AdvanceTokens)
	if err != nil {
		return Summary{}, err
	}
	err = p.restore(ctx, s, ticket, pass(file, "importing", o.Progress))
	if err == nil && p.Format == 1 {
		err = s.ConvertImported(ctx, p.shards)
	}
	if err == nil {
		err = checkSameMasters(ctx, s, masters)
	}
	if err == nil && o.Paused {
		err = p.pause()
	}
	if err == nil {
		err = s.FinishImport(ctx, ticket, p.catalog, p.tokens)
	}
	if err != nil {
		return Summary{}, fmt.Errorf("%w; the import is unfinished and workers cannot join, so run the same command again", err)
	}
	return p.Summary, nil
}

// pause adds a pause for each space to the catalog, so that no worker ever sees the one without the other.
func (p *plan) pause() error {
	v, err := record.ReadCatalog(p.catalog)
	if err != nil {
		return err
	}
	for prefix, space := range v.Spaces {
		if !space.Shape.IsLocal() {
			p.catalog[record.PauseField(prefix)] = record.NewPause("the import", time.Now())
		}
	}
	return nil
}

// reachMasters returns what each master says of itself, if all of them take writes.
func reachMasters(ctx context.Context, s *redis.Store) ([]redis.Master, error) {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	masters, err := s.Health(ctx, false)
	for _, m := range masters {
		if m.Err != nil {
			return nil, fmt.Errorf("reach Redis: %w", m.Err)
		}
		if m.Facts["role"] == "slave" {
			return nil, errors.New("this Redis is a replica; point SHARDKEEL_REDIS_URL at the master")
		}
	}
	return masters, err
}

// checkRedis refuses a Redis that would drop a part of the import unnoticed, or take none of it.
func checkRedis(ctx context.Context, s *redis.Store, durability string) ([]redis.Master, error) {
	masters, err := reachMasters(ctx, s)
	for _, m := range masters {
		for _, f := range doctor.AtStart(m) {
			if err := f.Err(); err != nil {
				return nil, err
			}
		}
		if err := doctor.Refusal(m, durability); err != nil {
			return nil, err
		}
	}
	return masters, err
}

// checkSameMasters refuses to finish on a server that may lack what its predecessor acknowledged.
func checkSameMasters(ctx context.Context, s *redis.Store, before []redis.Master) error {
	after, err := reachMasters(ctx, s)
	same := func(a, b redis.Master) bool { return a.Facts["run_id"] == b.Facts["run_id"] }
	if err == nil && !slices.EqualFunc(before, after, same) {
		return errors.New("a Redis master restarted or failed over during the import, and may have lost a part of it")
	}
	return err
}

// claim takes an unused cluster name, or one on which this very import was cut short.
func (p *plan) claim(ctx context.Context, s *redis.Store, advance *uint64) (ticket string, err error) {
	v, err := s.Snapshot(ctx)
	if err != nil {
		return "", err
	}
	job := fmt.Sprintf("%x:", sha256.Sum256(record.Line([]any{p.checksum, p.shards, advance})))
	switch {
	case strings.HasPrefix(v.Import, job):
	case v.Import != "":
		return "", errors.New("this cluster name holds an unfinished import of another file, or with other options; run that one again, or use another SHARDKEEL_CLUSTER_NAME")
	case v.Seq > 0:
		return "", errInUse
	default:
		// Shards can outlive their view, and must not be mixed with the file's.
		for prefix, count := range p.shards {
			marks, err := s.Marks(ctx, prefix, count)
			if err != nil {
				return "", err
			} else if slices.ContainsFunc(marks, func(m redis.Mark) bool { return m.Used }) {
				return "", errInUse
			}
		}
	}
	ticket = job + record.NewID()
	return ticket, s.BeginImport(ctx, v, ticket)
}

func (p *plan) restore(ctx context.Context, s *redis.Store, ticket string, in io.Reader) error {
	batch, fields, bytes := map[record.ShardKey][]record.Op{}, 0, 0
	flush := func() error {
		err := s.Restore(ctx, ticket, p.sequence, batch)
		clear(batch)
		fields, bytes = 0, 0
		if err != nil {
			return writeError{err}
		}
		return nil
	}
	errChanged := errors.New("the file changed after it was checked, so remove what was imported first")
	_, trailer, err := read(ctx, in, func(r *row) error {
		if r.Kind == kindCatalog || r.Kind == kindLock {
			return nil
		} else if p.shards[r.Prefix] == 0 {
			return errChanged
		}
		if c, counts := p.counters[r.Prefix]; counts && !r.Damaged {
			c.advance(r, p.Advance)
		}
		ops, _, err := r.restore()
		if err != nil {
			return err
		}
		shard := s.ShardKey(r.Prefix, record.ShardOf(r.ID, p.shards[r.Prefix]))
		batch[shard] = append(batch[shard], p.queueIfDue(ops)...)
		fields, bytes = fields+1, bytes+len(r.value())
		if fields < batchFields && bytes < batchBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	} else if trailer.SHA256 != p.checksum {
		return errChanged
	}
	return flush()
}

// queueIfDue puts a delayed send that was due at the export's moment in the queue. Its value does
// not say that it was there, and from the schedule it would come after its sender's later sends.
func (p *plan) queueIfDue(ops []record.Op) []record.Op {
	for i, op := range ops {
		if op.Place == record.Due && op.Name[0] == record.KindDelayed && op.Score <= record.DelayedBand+p.moment {
			ops[i] = record.Append(record.DelayedEntry(op.Name))
		}
	}
	return ops
}

// pass reads the file from its start, and reports how far it is.
func pass(file *io.SectionReader, phase string, progress Progress) io.Reader {
	return &meter{io.NewSectionReader(file, 0, file.Size()), phase, progress, 0}
}

type meter struct {
	file     *io.SectionReader
	phase    string
	progress Progress
	done     int64
}

func (m *meter) Read(b []byte) (int, error) {
	n, err := m.file.Read(b)
	m.done += int64(n)
	m.progress.tell(m.phase, m.done, m.file.Size())
	return n, err
}
