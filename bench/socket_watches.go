package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"
)

const (
	idleSocketsTarget = 1 << 30
	fanOutTarget      = 100 * time.Millisecond
	fewRooms          = 16
	fanOutEvents      = 20
	// spareFiles is what a process needs beside its sockets.
	spareFiles = 512
)

// An audience is a crowd in which each socket watches a room.
type audience struct {
	*crowd
	size     int
	arrivals chan time.Time
}

// gather returns once each of n sockets has its room's view. The audience must be closed, even after an error.
func (s *stage) gather(ctx context.Context, n, rooms int) (*audience, error) {
	a := &audience{crowd: newCrowd(ctx), size: n, arrivals: make(chan time.Time, n)}
	if err := checkOpenFiles(n); err != nil {
		return a, err
	}
	if err := s.openRooms(ctx); err != nil {
		return a, err
	}
	if err := s.fill(ctx, rooms, 0); err != nil {
		return a, err
	}
	progress("opening %d sockets", n)
	return a, each(a.ctx, n, func(_ context.Context, i int) error {
		word, want := 0, []byte(`"event":"view"`)
		watch := fmt.Appendf(nil, `{"id":1,"op":"watch","type":"room","entity":"%d"}`, i%rooms)
		_, err := a.join(s.gateway.URL, watch, func(frame []byte) error {
			// The next event is sent only when all have the last, so a frame has one.
			if !bytes.Contains(frame, want) || bytes.Count(frame, []byte(`"event":`)) != 1 {
				return fmt.Errorf("a watcher got %.300s in the place of %s", frame, want)
			}
			if word > 0 {
				a.arrivals <- time.Now()
			}
			word++
			want = append(strconv.AppendInt(append(want[:0], `"data":{"n":`...), int64(word), 10), ',')
			return nil
		})
		return err
	})
}

// hear waits until every watcher has the next event, and returns how long after a moment each got it.
func (a *audience) hear(since time.Time) ([]time.Duration, error) {
	delays, late := make([]time.Duration, a.size), time.After(patience)
	for i := range delays {
		select {
		case at := <-a.arrivals:
			delays[i] = at.Sub(since)
		case <-late:
			return nil, fmt.Errorf("%d of %d watchers got the event", i, a.size)
		case <-a.ctx.Done():
			return nil, context.Cause(a.ctx)
		}
	}
	return delays, nil
}

func saying(word int) string {
	return fmt.Sprintf(`{"n":%d,"at":%q}`, word, time.Now().Format(time.RFC3339Nano))
}

// idleSockets holds many sockets open on one gateway: each with a room of its own, and then on a few rooms.
func (s *stage) idleSockets(ctx context.Context) error {
	n := s.options.sockets.idle
	if err := s.rest(ctx, n, n); err != nil {
		return err
	}
	return s.rest(ctx, n, min(n, fewRooms))
}

// rest judges the gateway's memory by its highest sample. An event then proves that every watch has lasted.
func (s *stage) rest(ctx context.Context, n, rooms int) error {
	a, err := s.gather(ctx, n, rooms)
	defer a.close()
	if err != nil {
		return err
	}
	var most int64
	for until := time.Now().Add(s.options.sockets.rest); ; {
		resident, err := s.gateway.ResidentBytes()
		if err != nil {
			return err
		}
		most = max(most, resident)
		if time.Now().After(until) {
			break
		}
		if !pause(a.ctx, 250*time.Millisecond) {
			return context.Cause(a.ctx)
		}
	}
	worker, err := s.worker.ResidentBytes()
	if err != nil {
		return err
	}
	if err := s.command(ctx, rooms, "say", func(int) string { return saying(1) }); err != nil {
		return err
	}
	if _, err := a.hear(time.Now()); err != nil {
		return err
	}
	title := fmt.Sprintf("%d sockets on %d ids: ", n, rooms)
	s.note(title+"the gateway's memory", fmt.Sprint(most>>20, " MiB"),
		fmt.Sprint("under ", idleSocketsTarget>>20, " MiB"), most < idleSocketsTarget)
	s.tell(title+"the worker's memory", fmt.Sprint(worker>>20, " MiB"))
	return nil
}

// fanOut times single events on their way to many watchers of one room.
func (s *stage) fanOut(ctx context.Context) error {
	a, err := s.gather(ctx, s.options.viewers, 1)
	defer a.close()
	if err != nil {
		return err
	}
	var all []time.Duration
	var worst time.Duration
	for word := 1; word <= fanOutEvents; word++ {
		pause(ctx, 500*time.Millisecond)
		body, began := saying(word), time.Now()
		if err := s.call(ctx, http.MethodPost, s.roomURL(0)+"/say", body, &struct{}{}); err != nil {
			return err
		}
		delays, err := a.hear(began)
		if err != nil {
			return err
		}
		p99, _ := percentiles(delays)
		all, worst = append(all, delays...), max(worst, p99)
	}
	p99, summary := percentiles(all)
	s.note(fmt.Sprintf("%d events to %d watchers", fanOutEvents, a.size), summary, "p99 under "+millis(fanOutTarget), p99 < fanOutTarget)
	s.tell("the p99 of the slowest event", millis(worst))
	return nil
}

// checkOpenFiles fails where Linux says that this process, and so the gateway, cannot have n sockets.
func checkOpenFiles(n int) error {
	limits, _ := os.ReadFile("/proc/self/limits")
	if limit, err := strconv.Atoi(find(`Max open files +(\d+)`, limits)); err == nil && limit < n+spareFiles {
		return fmt.Errorf("%d sockets need a hard limit of %d open files, and it is %d; raise it, or open at most %d", n, n+spareFiles, limit, limit-spareFiles)
	}
	return nil
}
