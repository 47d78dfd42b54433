package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

//go:embed transfer_write.lua
var transferWriteSource string

var transferWriteScript = redis.NewScript(transferWriteSource)

const (
	// fieldImport is in the view while an import is unfinished.
	fieldImport = "import"
	// importToken is in the fence of an imported shard until its first acquisition.
	importToken = "imported"
)

var errOvertaken = errors.New("another run has taken this import over, or Redis has lost data; run one import at a time")

// ReadCatalog returns the view that some of Portable's fields make.
func ReadCatalog(fields map[string]string) (*View, error) {
	for field, value := range fields {
		if !portable(field) || value == "" {
			return nil, fmt.Errorf("%.80q is no part of a catalog, or is empty", field)
		}
	}
	return decodeView(fields)
}

// SetShards gives a space in a catalog another shard count.
func SetShards(catalog map[string]string, s *Space, shards int) {
	catalog[sectionSpace+"/"+s.Prefix] = encode(spaceRecord{shards, s.StateVersion, s.Shape, s.Generation})
}

// BeginImport closes the cluster to workers, if its view is still v. The ticket
// becomes View.Import, and must be new: it shuts out every earlier run.
func (s *Store) BeginImport(ctx context.Context, v *View, ticket string) error {
	var c Change
	c.expect(fieldHead, v.head)
	c.set(fieldFormat, strconv.Itoa(Format))
	c.set(fieldImport, ticket)
	applied, _, err := s.Apply(ctx, &c)
	if err == nil && !applied {
		return errors.New("a worker or another import has just begun to use this cluster name")
	}
	return err
}

// Restore writes fields to shards that no worker has acquired, and gives each the sequence.
func (s *Store) Restore(ctx context.Context, ticket string, seq uint64, batch map[ShardKey][]Edit) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if held, err := via(s).control.HGet(ctx, s.keys.view(), fieldImport).Result(); err != nil && !errors.Is(err, redis.Nil) {
		return fmt.Errorf("read the cluster's view: %w", err)
	} else if held != ticket {
		return errOvertaken
	}
	calls := make([]scriptCall, 0, len(batch))
	for shard, edits := range batch {
		args := append(make(argList, 0, 1+3*len(edits)), Fence{importToken, seq}.encode())
		for _, e := range edits {
			args.add(e.Field, e.Value, e.Score)
		}
		calls = append(calls, scriptCall{[]string{string(shard), shard.Schedule()}, args})
	}
	for i, cmd := range s.runDurably(ctx, transferWriteScript, calls) {
		values, err := cmd.Slice()
		r := reply{values, err}
		if take[int64](&r) == 0 && r.err == nil {
			r.err = errOvertaken
		}
		if r.err != nil {
			return fmt.Errorf("write %s: %w", calls[i].keys[0], r.err)
		}
	}
	return nil
}

// FinishImport publishes the catalog and the locks, which nobody holds, and
// opens the cluster to workers, all in one change.
func (s *Store) FinishImport(ctx context.Context, ticket string, catalog map[string]string, tokens map[string]uint64) error {
	var c Change
	c.swap(fieldImport, ticket, "")
	// In this order a reader meets a space before the types that are stored in it.
	for _, field := range slices.Sorted(maps.Keys(catalog)) {
		c.set(field, catalog[field])
	}
	for name, token := range tokens {
		c.set(sectionLock+"/"+name, encode(Lock{Token: token}))
	}
	applied, _, err := s.Apply(ctx, &c)
	if err == nil && !applied {
		return errOvertaken
	}
	return err
}

// EntityEdit is the field that holds an entity.
func EntityEdit(id string, e Entity) Edit { return Edit{Field: entityField(id), Value: e.encode()} }

// DecodeEntity reads the value of an EntityEdit.
func DecodeEntity(value string) (Entity, error) { return decodeEntity(value) }
