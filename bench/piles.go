package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// burstRooms have a timer each, all due at once, and no other call may take burstTarget meanwhile.
	burstRooms  = 150_000
	burstTarget = time.Second
	// perTurn is how many sends or timers one call adds to a pile.
	perTurn = 500
)

// pile is a number of alarms that fall due on one room at once.
type pile struct {
	count, padding int
	timers         bool
}

// drained is what it took to work a pile off.
type drained struct {
	perSecond float64
	// written is the bytes that Redis was sent for each alarm, from just before they were due.
	written float64
}

// piles measures whether a large pile costs more, for each of its alarms, than a small one.
func (s *stage) piles(ctx context.Context) error {
	var got []drained
	for _, p := range []pile{{count: 2000}, {count: 100_000}, {count: 2000, padding: 10 << 10}, {count: 1000, timers: true}, {count: 10_000, timers: true}} {
		d, err := s.drain(ctx, p)
		if err != nil {
			return err
		}
		got = append(got, d)
		what := map[bool]string{false: "delayed commands", true: "timers"}[p.timers]
		s.tell(fmt.Sprintf("%d %s with %d bytes of padding, due on one id", p.count, what, p.padding),
			fmt.Sprintf("%.0f a second, %.0f bytes sent to Redis for each", d.perSecond, d.written))
	}
	rate, padded, timers := got[1].perSecond/got[0].perSecond, got[2].written-got[0].written, got[4].written/got[3].written
	s.note("the rate of the large pile of commands, to the small one's", fmt.Sprintf("%.2f", rate), "0.33", rate >= 1.0/3)
	s.note("bytes of a command's padding that are written again", fmt.Sprintf("%.0f", max(padded, 0)), "under 1024", padded < 1024)
	s.note("bytes for each of 10,000 timers, to each of 1,000", fmt.Sprintf("%.2f", timers), "under 2", timers < 2)
	return nil
}

func (s *stage) drain(ctx context.Context, p pile) (d drained, err error) {
	if err := s.openRooms(ctx, "SHARDKEEL_MAX_STATE_BYTES=4MiB"); err != nil {
		return d, err
	}
	due := time.Now().Add(2*time.Second + time.Duration(p.count)*60*time.Microsecond)
	for first := 0; first < p.count; first += perTurn {
		body := fmt.Sprintf(`{"at":%q,"first":%d,"count":%d,"padding":%d,"timers":%t}`, due.Format(time.RFC3339Nano), first, perTurn, p.padding, p.timers)
		if err := s.call(ctx, http.MethodPost, s.roomURL(0)+"/pile", body, &struct{}{}); err != nil {
			return d, err
		}
	}
	if time.Now().After(due) {
		return d, errors.New("the pile was due before it was whole; run this on an idle machine")
	}
	before, err := s.info(ctx, "total_net_input_bytes")
	if err != nil {
		return d, err
	}
	took, err := s.awaitRings(ctx, 0, p.count)
	if err != nil {
		return d, err
	}
	pause(ctx, time.Second) // for the receipts to be dropped
	after, err := s.info(ctx, "total_net_input_bytes")
	return drained{float64(p.count) / took.Seconds(), float64(after-before) / float64(p.count)}, err
}

// awaitRings returns how late a room's last alarm ran. It fails if the room stands still.
func (s *stage) awaitRings(ctx context.Context, room, want int) (time.Duration, error) {
	var got struct {
		Rings int
		Late  time.Duration
	}
	for last, moved := 0, time.Now(); got.Rings < want; last = got.Rings {
		if err := s.call(ctx, http.MethodGet, s.roomURL(room), "", &got); err != nil {
			return 0, err
		}
		if got.Rings != last {
			moved = time.Now()
		} else if time.Since(moved) > patience {
			return 0, fmt.Errorf("room %d stands at %d of %d alarms", room, got.Rings, want)
		}
		if got.Rings < want {
			pause(ctx, 250*time.Millisecond)
		}
	}
	if got.Rings != want {
		return 0, fmt.Errorf("%d alarms rang %d times", want, got.Rings)
	}
	return got.Late, nil
}

// burst measures what other calls feel while a great many entities' timers fall due at once.
func (s *stage) burst(ctx context.Context) error {
	if err := s.openRooms(ctx, "SHARDKEEL_ENTITY_MAX_IDLE=1s"); err != nil {
		return err
	}
	due := time.Now().Add(25 * time.Second)
	if err := s.command(ctx, burstRooms, "alarm", func(int) string { return fmt.Sprintf(`{"at":%q}`, due.Format(time.RFC3339Nano)) }); err != nil {
		return err
	}
	if time.Now().After(due) {
		return errors.New("the alarms were due before the last was set; run this on an idle machine")
	}
	pause(ctx, time.Until(due))
	var mu sync.Mutex
	var waits []time.Duration
	var failed int
	var callers sync.WaitGroup
	calling, stop := context.WithCancel(ctx)
	for caller := range 8 {
		callers.Go(func() {
			for n := 0; pause(calling, 10*time.Millisecond); n++ {
				began := time.Now()
				err := s.call(ctx, http.MethodPost, s.roomURL(burstRooms+caller*1000+n%1000)+"/fill", `{"timers":0}`, &struct{}{})
				mu.Lock()
				waits = append(waits, time.Since(began))
				if err != nil {
					failed++
				}
				mu.Unlock()
			}
		})
	}
	// Within a shard they run in the order of their ids as text, so these are among the last.
	var took time.Duration
	var err error
	for room := 99_999; room > 99_000 && err == nil; room-- {
		var late time.Duration
		late, err = s.awaitRings(ctx, room, 1)
		took = max(took, late)
	}
	stop()
	callers.Wait()
	if err != nil {
		return err
	}
	_, summary := percentiles(waits)
	s.tell(fmt.Sprintf("the last of %d timers that are due at once", burstRooms), millis(took)+" late")
	s.note(fmt.Sprintf("%d other calls meanwhile", len(waits)), fmt.Sprintf("%d failed; %s", failed, summary),
		"none fails or takes "+millis(burstTarget), failed == 0 && slices.Max(waits) < burstTarget)
	return nil
}
