package changefeed

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/commit"
)

var errUnread = errors.New("Redis has not answered") //nolint:staticcheck // a name

// readPatience is how long a lane waits for Redis, while it holds a place that others may need.
const readPatience = 5 * time.Second

// get reads behind the fence.
func (s *Shard) get(fields []string) ([][]byte, error) {
	if errors.Is(s.Journal.Admit(), commit.ErrStalled) {
		return nil, errUnread
	}
	read := make(chan [][]byte, 1)
	s.Journal.Get(fields, func(values [][]byte) { read <- values })
	// A large read over a slow link takes longer than any patience, and a journal that fails is seen to stall.
	for {
		select {
		case values := <-read:
			s.confirm()
			return values, nil
		case <-s.ctx.Done():
			return nil, errUnread
		case <-time.After(readPatience):
			if errors.Is(s.Journal.Admit(), commit.ErrStalled) {
				return nil, errUnread
			}
		}
	}
}

func (s *Shard) confirm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed = time.Now()
}

// trustedFor is how long after a commit its fence is taken to stand, when a part is sent.
const trustedFor = time.Second

// checkFence returns the way to wait until the fence has lately been seen to stand. So an owner that was frozen or
// cut off sends no old changes after the next owner's new ones, even to a consumer that stores no position.
func (s *Shard) checkFence() (stands func(context.Context) bool) {
	s.mu.Lock()
	fresh := time.Since(s.confirmed) < trustedFor
	s.mu.Unlock()
	if fresh || errors.Is(s.Journal.Admit(), commit.ErrStalled) {
		return func(context.Context) bool { return fresh }
	}
	outcome := make(chan commit.Outcome, 1)
	checked := commit.WaiterFunc(func(o commit.Outcome) {
		if o == commit.Applied {
			s.confirm()
		}
		outcome <- o
	})
	if !s.Journal.Submit(commit.Part{}, checked) {
		outcome <- commit.Dropped
	}
	return func(ctx context.Context) bool {
		select {
		case o := <-outcome:
			return o == commit.Applied
		case <-ctx.Done():
			return len(outcome) > 0 && <-outcome == commit.Applied
		}
	}
}
