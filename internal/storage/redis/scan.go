package redis

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed scan.lua
	scanSource string
	//go:embed names.lua
	namesSource string

	namesScript = redis.NewScript(scanSource + namesSource)
)

// One page of ids takes at most scanSteps steps of about scanCount fields.
const (
	scanSteps = 512
	scanCount = 128
)

// scanNames takes one step of a scan, and sorts what it finds. A scan begins and ends where At is zero.
func (s *Store) scanNames(ctx context.Context, shard record.ShardKey, pattern string, from storage.ScanPlace, fields int) (names []string, next storage.ScanPlace, _ error) {
	values, err := run(ctx, via(s).data, namesScript, []string{string(shard)}, from.Server, from.At, pattern, fields)
	r := reply{values, err}
	next.Server = take[string](&r)
	next.At, err = strconv.ParseUint(take[string](&r), 10, 64)
	for r.more() {
		names = append(names, take[string](&r))
	}
	if err = cmp.Or(r.err, err); err != nil {
		return nil, next, fmt.Errorf("scan %s: %w", shard, err)
	}
	slices.Sort(names)
	return slices.Compact(names), next, nil
}

// scanIDs is scanNames for the ids that start with prefix.
func (s *Store) scanIDs(ctx context.Context, shard record.ShardKey, prefix string, from storage.ScanPlace) (ids []string, next storage.ScanPlace, _ error) {
	// Redis matches only the start that needs no escaping, in which servers differ.
	plain := prefix
	if i := strings.IndexFunc(prefix, func(r rune) bool { return r > '~' || strings.ContainsRune(`*?[]\`, r) }); i >= 0 {
		plain = prefix[:i]
	}
	names, next, err := s.scanNames(ctx, shard, record.EntityField(plain)+"*", from, scanCount)
	for _, name := range names {
		if id := strings.TrimPrefix(name, record.EntityField("")); strings.HasPrefix(id, prefix) {
			ids = append(ids, id)
		}
	}
	return ids, next, err
}

// IDs returns up to limit stored ids that start with prefix, and where to go on,
// which is nil at the end. As with any scan, an id that is stored throughout
// comes at least once.
func (s *Store) IDs(ctx context.Context, space *record.Space, prefix string, at storage.IDCursor, limit int) ([]string, *storage.IDCursor, error) {
	ids := []string{}
	for steps := 0; at.Shard < len(space.Shards); steps++ {
		if steps == scanSteps || len(ids) == limit {
			return ids, &at, nil
		}
		found, end, err := s.scanIDs(ctx, s.ShardKey(space.Prefix, at.Shard), prefix, at.Scan)
		if err != nil {
			return nil, nil, err
		}
		if end == at.End {
			found = slices.DeleteFunc(found, func(id string) bool { return id <= at.After })
		}
		if room := limit - len(ids); len(found) > room {
			at.After, at.End = found[room-1], end
			return append(ids, found[:room]...), &at, nil
		}
		ids = append(ids, found...)
		if end.At == 0 {
			at = storage.IDCursor{Shard: at.Shard + 1}
		} else {
			at = storage.IDCursor{Shard: at.Shard, Scan: end}
		}
	}
	return ids, nil, nil
}

// walkCursor is a cursor of Walk.
type walkCursor struct {
	storage.ScanPlace
	// Again says that this is a second scan. One follows where the server hides its run id, since it may have been replaced during the first.
	Again bool `json:"again,omitempty"`
}

// Walk scans a shard.
func (s *Store) Walk(ctx context.Context, shard record.ShardKey, kinds, cursor string) (fields []string, next string, err error) {
	var c walkCursor
	if json.Unmarshal([]byte(cursor), &c) != nil {
		c = walkCursor{}
	}
	pattern := "[" + kinds + "]:*"
	if kinds == record.SavedKind {
		pattern = record.SavedStart + "*"
	}
	fields, c.ScanPlace, err = s.scanNames(ctx, shard, pattern, c.ScanPlace, scanCount)
	switch {
	case err != nil:
		return nil, "", err
	case c.At != 0:
	case c.Server != "" || cursor == "" || c.Again:
		return fields, "", nil
	default:
		c.Again = true
	}
	return fields, string(record.Line(c)), nil
}
