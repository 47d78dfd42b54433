package redis

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed ordered.lua
	orderedSource string
	//go:embed index.lua
	indexOwnSource string

	indexScript = redis.NewScript(orderedSource + indexOwnSource)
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
