package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/sse"
)

// words is how many events each room emits, one a second.
const words = 5

// viewers holds many streams open on one gateway: all of one entity, and then each of its own.
func (s *stage) viewers(ctx context.Context) error {
	for _, rooms := range []int{1, s.options.viewers} {
		if err := s.openRooms(ctx); err != nil {
			return err
		}
		if err := s.fill(ctx, rooms, 0); err != nil {
			return err
		}
		if err := s.broadcast(ctx, rooms); err != nil {
			return err
		}
	}
	return nil
}

// broadcast fails unless every viewer gets every event, in order, on its first stream.
func (s *stage) broadcast(ctx context.Context, rooms int) error {
	var streams sync.WaitGroup
	defer streams.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	before, err := s.info(ctx, "connected_clients")
	if err != nil {
		return err
	}

	n := s.options.viewers
	arrivals := make(chan time.Duration, n*words)
	err = each(ctx, n, func(_ context.Context, viewer int) error {
		viewed := make(chan struct{})
		streams.Go(func() { fail(follow(ctx, s.roomURL(viewer%rooms)+"/_events", viewed, arrivals, fail)) })
		select {
		case <-viewed:
		case <-ctx.Done():
		}
		return context.Cause(ctx)
	})
	for word := 1; word <= words && err == nil; word++ {
		pause(ctx, time.Second)
		err = s.command(ctx, rooms, "say", func(int) string { return saying(word) })
	}
	if err != nil {
		return err
	}
	delays := make([]time.Duration, n*words)
	for i := range delays {
		select {
		case delays[i] = <-arrivals:
		case <-ctx.Done():
			return fmt.Errorf("%d of %d events arrived: %w", i, len(delays), context.Cause(ctx))
		}
	}
	after, err := s.info(ctx, "connected_clients")
	if err != nil {
		return err
	}
	title := fmt.Sprintf("%d on %d ids: ", n, rooms)
	_, summary := percentiles(delays)
	s.note(title+"events seen in order", fmt.Sprintf("all %d; %s", len(delays), summary), "all", true)
	s.tell(title+"Redis connections", fmt.Sprintf("%d, and %d with no viewer", after, before))
	if resident, err := s.gateway.ResidentBytes(); err == nil {
		s.tell(title+"the gateway's memory", fmt.Sprint(resident>>20, " MiB"))
	}
	return nil
}

// follow closes viewed at the view, and then reports how long each event took to arrive.
func follow(ctx context.Context, url string, viewed chan<- struct{}, arrivals chan<- time.Duration, fail func(error)) error {
	next := 0
	return sse.Watch(ctx, url, "", func(e sse.Event) {
		var word struct {
			N  int
			At time.Time
		}
		switch {
		case next == 0 && e.Name == "view":
			close(viewed)
		case e.Name == "said" && json.Unmarshal([]byte(e.Data), &word) == nil && word.N == next:
			arrivals <- time.Since(word.At)
		default:
			fail(fmt.Errorf("%s gave %+v in the place of event %d", url, e, next))
		}
		next++
	})
}
