package backup

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// maxShards is also the limit of SHARDKEEL_SHARDS.
	maxShards = 16384
	// maxCatalogBytes bounds the one part of a file that is held in memory.
	maxCatalogBytes = 64 << 20
)

// plan is what an import knows once it has checked the file.
type plan struct {
	Summary
	checksum string
	catalog  map[string]string
	tokens   map[string]uint64
	// shards has each prefix's count in the new cluster.
	shards map[string]int
	// sequence is above every exported shard's and every send's stamp, so that a new
	// send is queued behind the imported ones, whichever shard its sender has now.
	sequence uint64
	// moment is when the export was made, in Unix milliseconds, or zero for a file of format 1.
	moment int64
	// counters has, by prefix, the built-in types whose numbers are to be advanced.
	counters map[string]counter

	catalogBytes int
}

// check reads the whole file, and writes nothing.
func check(ctx context.Context, in io.Reader, o ImportOptions) (*plan, error) {
	if o.AdvanceTokens != nil && *o.AdvanceTokens > maxAdvance {
		return nil, fmt.Errorf("--advance-tokens is at most %d", maxAdvance)
	}
	p := &plan{catalog: map[string]string{}, tokens: map[string]uint64{}, shards: map[string]int{}}
	header, trailer, err := read(ctx, in, p.note)
	if err != nil {
		return nil, err
	}
	p.Format, p.Counts, p.Running, p.checksum = header.Format, trailer.Counts, trailer.Running, trailer.SHA256
	p.sequence = max(p.sequence, trailer.Sequence) + 1
	if created, err := time.Parse(time.RFC3339, header.Created); err == nil && p.Format >= 2 {
		p.moment = created.UnixMilli()
	}
	v, err := record.ReadCatalog(p.catalog)
	if err != nil {
		return nil, err
	}
	for name, t := range v.Types {
		if v.Spaces[t.Prefix] == nil {
			return nil, fmt.Errorf("the catalog has the type %q, but not its space %q", name, t.Prefix)
		}
	}
	p.planAdvance(v, header, o.AdvanceTokens)
	return p, p.reshard(v, o.Shards)
}

func (p *plan) note(r *row) error {
	if r.Kind == kindCatalog || r.Kind == kindLock {
		return p.noteCatalog(r)
	}
	_, seq, err := r.restore()
	if err == nil && p.shards[r.Prefix] == 0 {
		return fmt.Errorf("no catalog line before it has the prefix %.80q", r.Prefix)
	}
	p.sequence = max(p.sequence, seq)
	if r.Damaged {
		p.Damaged++
	}
	return err
}

func (p *plan) noteCatalog(r *row) error {
	const overhead = 64
	p.catalogBytes += overhead + len(r.Name) + len(r.value())
	if p.catalogBytes > maxCatalogBytes {
		return fmt.Errorf("the catalog is larger than %d bytes", maxCatalogBytes)
	}
	if r.Kind == kindLock {
		p.tokens[r.Name] = r.Token
		return nil
	}
	p.catalog[r.Name] = string(r.value())
	v, err := record.ReadCatalog(map[string]string{r.Name: p.catalog[r.Name]})
	if err != nil {
		return err
	}
	for prefix, space := range v.Spaces {
		if !call.ValidName(prefix) && !flow.Own(prefix) {
			return fmt.Errorf("%.80q is not a prefix", prefix)
		}
		p.shards[prefix] = len(space.Shards)
	}
	return nil
}

func (p *plan) reshard(v *record.View, counts map[string]int) error {
	setBy := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t, count := v.Types[name], counts[name]
		if t == nil {
			return fmt.Errorf("--shards names the type %q, but the file has only: %s", name, strings.Join(slices.Sorted(maps.Keys(v.Types)), ", "))
		}
		switch other, space := setBy[t.Prefix], v.Spaces[t.Prefix]; {
		case count < 1 || count > maxShards:
			return fmt.Errorf("--shards gives %q %d shards; the count is from 1 to %d", name, count, maxShards)
		case space.Shape == record.Singleton:
			return fmt.Errorf("--shards names %q, which is a singleton and has one shard", name)
		case other != "" && counts[other] != count:
			return fmt.Errorf("--shards gives %q and %q different counts, but they share the prefix %q", other, name, t.Prefix)
		default:
			setBy[t.Prefix], p.shards[t.Prefix] = name, count
			record.SetShards(p.catalog, space, count)
		}
	}
	return nil
}
