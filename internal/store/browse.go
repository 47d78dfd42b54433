package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed ids.lua
var idsSource string

var idsScript = redis.NewScript(idsSource)

// One page of ids takes at most scanSteps steps of about scanCount fields.
const (
	scanSteps = 512
	scanCount = 128
)

// ErrDamaged marks a stored value that cannot be decoded.
var ErrDamaged = errors.New("the stored value is damaged")

// IDCursor is a place in the listing of a space's ids. The zero value is its start.
type IDCursor struct {
	Shard int    `json:"s,omitempty"`
	Scan  uint64 `json:"c,omitempty"`
	// A step can give more ids than a page has room for. It is then taken again,
	// and the ids up to After are left out if it still ends at End. If it does
	// not, it covers other ids than before, and a repeat is better than a gap.
	After string `json:"a,omitempty"`
	End   uint64 `json:"e,omitempty"`
}

// IDs returns up to limit stored ids that start with prefix, and where to go on,
// which is nil at the end. As with any scan, an id that is stored throughout
// comes at least once.
func (s *Store) IDs(ctx context.Context, space *Space, prefix string, at IDCursor, limit int) ([]string, *IDCursor, error) {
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
		if at = (IDCursor{Shard: at.Shard, Scan: end}); end == 0 {
			at.Shard++
		}
	}
	return ids, nil, nil
}

// scanIDs takes one step, and sorts its ids.
func (s *Store) scanIDs(ctx context.Context, key ShardKey, prefix string, from uint64) (ids []string, end uint64, err error) {
	// Redis matches only the start that needs no escaping, in which servers differ.
	plain := prefix
	if i := strings.IndexFunc(prefix, func(r rune) bool { return r > '~' || strings.ContainsRune(`*?[]\`, r) }); i >= 0 {
		plain = prefix[:i]
	}
	values, err := run(ctx, via(s).data, idsScript, []string{string(key)}, from, entityField(plain)+"*", scanCount)
	r := reply{values, err}
	end, err = strconv.ParseUint(take[string](&r), 10, 64)
	for r.more() {
		if id := strings.TrimPrefix(take[string](&r), entityField("")); strings.HasPrefix(id, prefix) {
			ids = append(ids, id)
		}
	}
	if r.err != nil {
		err = r.err
	}
	if err != nil {
		return nil, 0, fmt.Errorf("scan %s: %w", key, err)
	}
	slices.Sort(ids)
	return ids, end, nil
}

// Inspect reads an entity as it was last committed, past its owner and the fence.
func (s *Store) Inspect(ctx context.Context, key ShardKey, id string) (e Entity, x Extra, err error) {
	values, err := via(s).data.HMGet(ctx, string(key), entityField(id), ExtraField(id)).Result()
	if err != nil {
		return e, x, fmt.Errorf("read from %s: %w", key, err)
	}
	if value, ok := values[0].(string); ok {
		e, err = decodeEntity(value)
	}
	if value, ok := values[1].(string); ok && err == nil {
		x, err = DecodeExtra([]byte(value))
	}
	if err != nil {
		return e, x, fmt.Errorf("read from %s: %w: %w", key, ErrDamaged, err)
	}
	return e, x, nil
}
