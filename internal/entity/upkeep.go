package entity

import (
	"context"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Sweeping rows and building indexes are done in steps. A worker has a few places for each, which
// its shards take in turn, so neither makes a call wait long however much there is to do.
const (
	sweepPlaces, buildPlaces = 2, 2
	// longestStep is when a step that is waiting, for a stuck entity or a master that is away, loses its place.
	longestStep = 250 * time.Millisecond
)

// step runs work in one of the places, and reports whether that succeeded.
func (s *Shard) step(places chan struct{}, work func(context.Context) bool) bool {
	if s.journal.Admit() != nil || s.refuse("", upkeep) != nil {
		return false
	}
	select {
	case places <- struct{}{}:
	case <-s.serving.Done():
		return false
	}
	leave := sync.OnceFunc(func() { <-places })
	defer leave()
	defer time.AfterFunc(longestStep, leave).Stop()
	return work(s.serving)
}

// commitOps commits what is no entity's turn, and waits until that is durable.
func (s *Shard) commitOps(ctx context.Context, ops []record.Op) bool {
	outcome := make(chan commit.Outcome, 1)
	s.mu.Lock()
	st := new(staged)
	st.Ops = ops
	handed := s.serving.Err() == nil && s.hand(nil, st, commit.WaiterFunc(func(o commit.Outcome) { outcome <- o }))
	s.mu.Unlock()
	if !handed {
		return false
	}
	o, err := receive(ctx, outcome)
	return err == nil && o == commit.Applied
}
