package redis

import (
	"cmp"
	"context"
	_ "embed"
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
	perCall := s.perCall(shardsAtOnce)
	for _, look := range looks {
		args := argList{index}
		args.addRange(look.Range)
		for shards := range slices.Chunk(look.Shards, perCall) {
			keys := make([]string, 0, 2*len(shards))
			for _, shard := range shards {
				keys = append(keys, string(shard), orderKey(shard))
			}
			calls = append(calls, scriptCall{keys, args})
		}
	}
	cmds := runAll(ctx, via(s).data, indexScript, calls)
	if perCall > 1 && s.mustSlice(cmds) {
		return s.ReadIndex(ctx, index, looks)
	}
	var reads []storage.IndexRead
	for i, cmd := range cmds {
		values, err := cmd.Slice()
		r := reply{values, Explained(err)}
		for range len(calls[i].keys) / 2 {
			reads = append(reads, readIndexAnswer(&r))
		}
		if r.err != nil {
			return nil, fmt.Errorf("read the index %s in %s: %w", index, calls[i].keys[0], r.err)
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

// secondScan marks a cursor of Walk.
const secondScan = "again"

// Walk scans a shard. Its cursor is the scan's, the server's run id, and whether this is a second scan.
// One follows where the server hides its id, since it may have been replaced during the first.
func (s *Store) Walk(ctx context.Context, shard record.ShardKey, cursor string) (ids []string, next string, err error) {
	at, rest, _ := strings.Cut(cursor, " ")
	server, round, _ := strings.Cut(rest, " ")
	values, err := run(ctx, via(s).data, walkScript, []string{string(shard)}, server, cmp.Or(at, "0"), scanCount)
	r := reply{values, err}
	server, at = take[string](&r), take[string](&r)
	for r.more() {
		ids = append(ids, strings.TrimPrefix(take[string](&r), record.EntityField("")))
	}
	switch {
	case r.err != nil:
		return nil, "", fmt.Errorf("scan %s: %w", shard, r.err)
	case at != "0":
	case server != "" || cursor == "" || round == secondScan:
		return ids, "", nil
	default:
		round = secondScan
	}
	return ids, at + " " + server + " " + round, nil
}
