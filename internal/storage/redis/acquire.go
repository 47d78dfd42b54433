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
	unreadable
)

// Acquire takes shards for an owner. Each call makes new tokens: one whose
// reply was lost is never used, and the next call replaces it.
func (s *Store) Acquire(ctx context.Context, owner string, claims []storage.Claim) []storage.Acquisition {
	// The first round expects no record. That does for a new epoch, and else reads the token.
	results := s.acquire(ctx, owner, claims, make([]string, len(claims)))
	var contended []int
	var again []storage.Claim
	var tokens []string
	for i, a := range results {
		if errors.Is(a.Err, errContended) {
			contended, again, tokens = append(contended, i), append(again, claims[i]), append(tokens, a.Fence.Token)
		}
	}
	for n, a := range s.acquire(ctx, owner, again, tokens) {
		results[contended[n]] = a
	}
	return results
}

// acquire is one round, in which each claim names the token that was last read.
func (s *Store) acquire(ctx context.Context, owner string, claims []storage.Claim, tokens []string) []storage.Acquisition {
	if len(claims) == 0 {
		return nil
	}
	size := s.perCall(shardsAtOnce)
	calls := make([]scriptCall, (len(claims)+size-1)/size)
	for i, c := range claims {
		call := &calls[i/size]
		call.keys = append(call.keys, shardKeys(c.Shard)...)
		upkeep := string(c.Upkeep)
		if c.Stateless {
			upkeep = "same"
		}
		call.args = append(call.args, tokens[i], record.NewID(), c.Epoch, owner, c.Generation, upkeep)
	}
	p := via(s).paces.of("acquire " + s.Lane(claims[0].Shard))
	cmds, err := paced(ctx, p, limit{usual: acquireTimeout}, func(ctx context.Context) ([]*redis.Cmd, error) {
		cmds := s.runDurably(ctx, acquireScript, calls)
		return cmds, cmds[0].Err()
	})
	if size > 1 && s.mustSlice(cmds) {
		return s.acquire(ctx, owner, claims, tokens)
	}
	results := make([]storage.Acquisition, 0, len(claims))
	for n := range calls {
		r := reply{err: err}
		if cmds != nil {
			r.values, r.err = cmds[n].Slice()
		}
		for _, c := range claims[n*size : min((n+1)*size, len(claims))] {
			results = append(results, readAcquisition(c, &r))
		}
	}
	return results
}

var (
	errContended = errors.New("another worker is acquiring it too")
	errReshaped  = errors.New("its type has been given another shape")
)

func readAcquisition(claim storage.Claim, r *reply) storage.Acquisition {
	status := take[int64](r)
	a := storage.Acquisition{
		Fence:   record.Fence{Token: take[string](r), Seq: takeSeq(r)},
		Epoch:   uint64(take[int64](r)),
		Blank:   take[int64](r) == 1,
		Refused: status == higherEpoch,
	}
	err := r.err
	switch {
	case err != nil:
	case status == otherToken:
		err = errContended
	case status == reshaped:
		err = errReshaped
	case status == unreadable:
		err = errors.New(a.Fence.Token)
	}
	if err != nil {
		a.Err = fmt.Errorf("acquire %s: %w", claim.Shard, err)
	}
	return a
}

func takeSeq(r *reply) uint64 {
	seq, err := strconv.ParseUint(take[string](r), 10, 64)
	if r.err == nil {
		r.err = err
	}
	return seq
}
