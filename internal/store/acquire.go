package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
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

// Fence is what a shard's record must hold for a commit to pass.
type Fence struct {
	// Token is random and new for each acquisition, because a Redis failover
	// can hand out an epoch twice.
	Token string
	// Seq counts the shard's commits, under all tokens.
	Seq uint64
}

func (f Fence) encode() string { return f.Token + ":" + strconv.FormatUint(f.Seq, 10) }

// decodeFence reads a missing or damaged record as the zero Fence, which
// matches no owner's.
func decodeFence(s string) Fence {
	token, count, _ := strings.Cut(s, ":")
	seq, _ := strconv.ParseUint(count, 10, 64)
	return Fence{token, seq}
}

// Claim asks for a shard under the epoch of its assignment.
type Claim struct {
	Shard ShardKey
	Epoch uint64
	// Generation is that of the space when the claimant joined.
	Generation uint64
}

// Acquisition answers a Claim. Unless Err is set or Refused is, the claimant
// owns the shard under Fence, and no commit of an earlier owner can pass.
type Acquisition struct {
	Fence Fence
	// Refused says that the record has a higher epoch, which is Epoch.
	Refused bool
	Epoch   uint64
	Err     error
}

// Acquire takes shards for an owner. Each call makes new tokens: one whose
// reply was lost is never used, and the next call replaces it.
func (s *Store) Acquire(ctx context.Context, owner string, claims []Claim) []Acquisition {
	ctx, cancel := context.WithTimeout(ctx, acquireTimeout)
	defer cancel()
	results := make([]Acquisition, len(claims))
	open := make([]int, len(claims))
	for i := range open {
		open[i] = i
	}
	// The first round expects no record, and so reads the token where there is one.
	for range 2 {
		calls := make([]scriptCall, len(open))
		for n, i := range open {
			calls[n] = scriptCall{[]string{string(claims[i].Shard)}, []any{results[i].Fence.Token, NewID(), claims[i].Epoch, owner, claims[i].Generation}}
		}
		var again []int
		for n, cmd := range s.runDurably(ctx, acquireScript, calls) {
			i := open[n]
			var status int64
			if results[i], status = readAcquisition(claims[i], cmd); status == otherToken {
				again = append(again, i)
			}
		}
		open = again
	}
	return results
}

var errContended = errors.New("another worker is acquiring it too")

func readAcquisition(claim Claim, cmd *redis.Cmd) (Acquisition, int64) {
	values, err := cmd.Slice()
	r := reply{values, err}
	status := take[int64](&r)
	a := Acquisition{
		Fence:   Fence{Token: take[string](&r), Seq: uint64(take[int64](&r))},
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
