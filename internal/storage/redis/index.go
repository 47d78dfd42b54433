package redis

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed ordered.lua
	orderedSource string
	//go:embed index.lua
	indexOwnSource string
	//go:embed walk.lua
	walkSource string

	indexScript = redis.NewScript(orderedSource + indexOwnSource)
	walkScript  = redis.NewScript(walkSource)
)

// ReadIndex reads the shards in one pipeline, with as many in a script call as the server allows.
func (s *Store) ReadIndex(ctx context.Context, index string, looks []storage.IndexLook) ([]storage.IndexRead, error) {
	var calls []scriptCall
	var spans []storage.Range
	perCall := s.perCall(shardsAtOnce)
	for _, look := range looks {
		args := argList{index}
		args.addRange(look.Range)
		for shards := range slices.Chunk(look.Shards, perCall) {
			keys := make([]string, 0, 2*len(shards))
			for _, shard := range shards {
				keys = append(keys, string(shard), orderKey(shard))
			}
			calls, spans = append(calls, scriptCall{keys, args}), append(spans, look.Range)
		}
	}
	cmds := runAll(ctx, via(s).data, indexScript, calls)
	if perCall > 1 && s.mustSlice(cmds) {
		return s.ReadIndex(ctx, index, looks)
	}
	var reads []storage.IndexRead
	var moving []storage.Look
	var places []int
	for i, cmd := range cmds {
		values, err := cmd.Slice()
		if perCall == 1 && redis.HasErrorPrefix(err, "TRYAGAIN") {
			moving = append(moving, storage.Look{Shard: record.ShardKey(calls[i].keys[0]), Ranges: spans[i : i+1]})
			places, reads = append(places, len(reads)), append(reads, storage.IndexRead{})
			continue
		}
		r := reply{values, Explained(err)}
		for range len(calls[i].keys) / 2 {
			reads = append(reads, readIndexAnswer(&r))
		}
		if r.err != nil {
			return nil, fmt.Errorf("read the index %s in %s: %w", index, calls[i].keys[0], r.err)
		}
	}
	if len(moving) == 0 {
		return reads, nil
	}
	apart, err := s.readApart(ctx, index, moving)
	for i, read := range apart {
		reads[places[i]] = read
	}
	return reads, err
}

// readApart reads shards whose slots are migrating, where no command may name two keys. One shard would otherwise hold up
// every query of its type. An index's entries are dropped only after the shard is acquired, so an unchanged token vouches for the range.
func (s *Store) readApart(ctx context.Context, index string, ranges []storage.Look) ([]storage.IndexRead, error) {
	records := make([]storage.Look, len(ranges))
	for i, look := range ranges {
		records[i] = storage.Look{Shard: look.Shard, Gets: [][]string{{"#fence", record.FieldWhole}}}
	}
	var steps [3][]storage.Reads
	for n, looks := range [...][]storage.Look{records, ranges, records} {
		var err error
		if steps[n], err = s.Peek(ctx, looks); err != nil {
			return nil, err
		}
	}
	reads := make([]storage.IndexRead, len(ranges))
	for i := range reads {
		before, after := steps[0][i].Got[0].Values, steps[2][i].Got[0].Values
		if record.DecodeFence(string(before[0])).Token != record.DecodeFence(string(after[0])).Token {
			return nil, fmt.Errorf("read the index %s: %s has changed owner while its slot migrates", index, ranges[i].Shard)
		}
		reads[i].Unacquired = before[0] == nil
		if record.IsWhole(string(before[1]), index) {
			reads[i].Whole, reads[i].Ranged = true, steps[1][i].Ranged[0]
		}
	}
	return reads, nil
}

func readIndexAnswer(r *reply) storage.IndexRead {
	read := storage.IndexRead{Whole: true}
	switch answer := r.next().(type) {
	case int64:
		read.Total = int(answer)
	case []any:
		names := reply{values: answer}
		for names.more() {
			read.Names = append(read.Names, take[string](&names))
		}
		r.err = cmp.Or(r.err, names.err)
	default:
		return storage.IndexRead{Unacquired: answer == "unacquired"}
	}
	return read
}

// A scan copies the states that it passes, and every other client waits meanwhile. So a walk
// begins with few fields in a step, and takes as many as have had about walkBytes so far.
const firstWalkStep, walkBytes = 4, 1 << 20

// walkCursor is a cursor of Walk.
type walkCursor struct {
	At     string `json:"at"`
	Server string `json:"server,omitempty"`
	Count  int64  `json:"count"`
	// Again says that this is a second scan. One follows where the server hides its run id, since it may have been replaced during the first.
	Again bool `json:"again,omitempty"`
}

// Walk scans a shard.
func (s *Store) Walk(ctx context.Context, shard record.ShardKey, cursor string) (ids []string, next string, err error) {
	var c walkCursor
	if json.Unmarshal([]byte(cursor), &c) != nil {
		c = walkCursor{At: "0", Count: firstWalkStep}
	}
	values, err := run(ctx, via(s).data, walkScript, []string{string(shard)}, c.Server, c.At, c.Count)
	r := reply{values, err}
	c.Server, c.At = take[string](&r), take[string](&r)
	bytes := take[int64](&r)
	for r.more() {
		ids = append(ids, strings.TrimPrefix(take[string](&r), record.EntityField("")))
	}
	if c.Count = min(2*c.Count, scanCount); bytes > 0 {
		c.Count = max(min(c.Count, walkBytes*int64(len(ids))/bytes), 1)
	}
	switch {
	case r.err != nil:
		return nil, "", fmt.Errorf("scan %s: %w", shard, r.err)
	case c.At != "0":
	case c.Server != "" || cursor == "" || c.Again:
		return ids, "", nil
	default:
		c.Again = true
	}
	return ids, string(record.Line(c)), nil
}
