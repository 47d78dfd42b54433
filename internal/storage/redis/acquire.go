package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

//go:embed acquire.lua
var acquireSource string

var acquireScript = redis.NewScript(acquireSource)

const acquireTimeout = 2 * time.Second

// The statuses of acquire.lua.
const (
	acquired = iota
	otherToken
	higherEpoch
	reshaped
)

// Acquire takes shards for an owner. Each call makes new tokens: one whose
// reply was lost is never used, and the next call replaces it.
func (s *Store) Acquire(ctx context.Context, owner string, claims []storage.Claim) []storage.Acquisition {
	ctx, cancel := context.WithTimeout(ctx, acquireTimeout)
	defer cancel()
	results := make([]storage.Acquisition, len(claims))
	open := make([]int, len(claims))
	for i := range open {
		open[i] = i
	}
	// The first round expects no record, and so reads the token where there is one.
	for range 2 {
		calls := make([]scriptCall, len(open))
		for n, i := range open {
			calls[n] = scriptCall{[]string{string(claims[i].Shard)}, []any{results[i].Fence.Token, record.NewID(), claims[i].Epoch, owner, claims[i].Generation}}
		}
		var again []int
		for n, cmd := range s.runDurably(ctx, acquireScript, calls) {
			i := open[n]
			acquisition, status := readAcquisition(claims[i], cmd)
			results[i] = acquisition
			if status == otherToken {
				again = append(again, i)
			}
		}
		open = again
	}
	return results
}

var errContended = errors.New("another worker is acquiring it too")

func readAcquisition(claim storage.Claim, cmd *redis.Cmd) (storage.Acquisition, int64) {
	values, err := cmd.Slice()
	r := reply{values, err}
	status := take[int64](&r)
	a := storage.Acquisition{
		Fence:   record.Fence{Token: take[string](&r), Seq: takeSeq(&r)},
		Epoch:   uint64(take[int64](&r)),
		Refused: status == higherEpoch,
	}
	if r.err == nil && status == otherToken {
		r.err = errContended
	} else if r.err == nil && status == reshaped {
		r.err = errors.New("its type has been given another shape")
	}
	if r.err != nil {
		a.Err = fmt.Errorf("acquire %s: %w", claim.Shard, r.err)
	}
	return a, status
}

func takeSeq(r *reply) uint64 {
	seq, err := strconv.ParseUint(take[string](r), 10, 64)
	if r.err == nil {
		r.err = err
	}
	return seq
}
