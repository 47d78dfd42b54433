package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

const (
	waitingTarget = 64 << 20
	// spareGoroutines allows for pools of connections that have filled.
	spareGoroutines = 12
	// wokenRuns is the size of the sample that is woken.
	wokenRuns = 1000
)

// footprint is what a worker at rest holds after a collection, and what Redis does.
type footprint struct {
	goroutines, heap, resident, redis int64
	// uncollected is the resident size before that collection.
	uncollected int64
}

// waitingRuns leaves runs waiting for a signal, each with a time-out, on one worker.
func (s *stage) waitingRuns(ctx context.Context) error {
	o := s.options.workflows
	c, err := s.openFlows(ctx, flowPackage, 1)
	if err != nil {
		return err
	}
	idle, err := s.footprintOf(ctx, c)
	if err != nil {
		return err
	}
	progress("starting %d runs", o.waiting)
	starts := &runLoad{name: "starts", url: c.gateway.URL, connections: o.connections, job: func(c runCaller, n int) error {
		if n > 0 && n%100_000 == 0 {
			progress("started %d", n)
		}
		return c.start("wait/"+strconv.Itoa(n), strconv.Itoa(n))
	}}
	var started sample
	peak, err := peakResident(c.workers[0].Process, func() (err error) {
		if started, err = starts.times(ctx, o.waiting); err != nil {
			return err
		}
		return c.awaitRest(ctx, "wait")
	})
	if err != nil {
		return err
	}
	full, err := s.footprintOf(ctx, c)
	if err != nil {
		return err
	}
	woken, err := s.wakeSample(ctx, c)
	if err != nil {
		return err
	}

	s.note(fmt.Sprintf("goroutines with %d waiting runs", o.waiting), fmt.Sprintf("%d, and %d when idle", full.goroutines, idle.goroutines),
		fmt.Sprintf("at most %d more", spareGoroutines), full.goroutines <= idle.goroutines+spareGoroutines)
	s.noteGrowth("heap in use, after a collection", idle.heap, full.heap)
	s.noteGrowth("resident, after a collection", idle.resident, full.resident)
	s.tell("resident, before it", fmt.Sprintf("%d MiB; at most %d while they were started, at %s a second", full.uncollected>>20, peak>>20, rateOf([]sample{started})))
	s.tell("Redis memory for a run", fmt.Sprintf("%d bytes", (full.redis-idle.redis)/int64(o.waiting)))
	s.tell("a sample, woken", fmt.Sprintf("all %d were waiting, and are done", woken.Requests))
	return nil
}

func (s *stage) noteGrowth(what string, idle, full int64) {
	s.note(what, fmt.Sprintf("%.1f MiB, and %.1f when idle", float64(full)/(1<<20), float64(idle)/(1<<20)),
		fmt.Sprintf("under %d MiB more", waitingTarget>>20), full-idle < waitingTarget)
}

func (s *stage) footprintOf(ctx context.Context, c *cluster) (f footprint, err error) {
	w := c.workers[0]
	if f.uncollected, err = w.ResidentBytes(); err != nil {
		return f, err
	}
	if err := s.call(ctx, http.MethodPost, c.gateway.URL+"/v1/entities/heap/0/collect", "{}", &struct{}{}); err != nil {
		return f, err
	}
	resident, residentErr := w.ResidentBytes()
	heap, heapErr := metricOf(ctx, "go_memstats_heap_inuse_bytes", w.Admin)
	goroutines, goroutinesErr := metricOf(ctx, "go_goroutines", w.Admin)
	redis, redisErr := s.dataBytes(ctx)
	f.resident, f.heap, f.goroutines, f.redis = resident, int64(heap), int64(goroutines), redis
	return f, errors.Join(residentErr, heapErr, goroutinesErr, redisErr)
}

// wakeSample takes runs evenly from the first to the last. Each must be waiting, and end with the sum of its input and its signal.
func (s *stage) wakeSample(ctx context.Context, c *cluster) (sample, error) {
	o := s.options.workflows
	size := min(wokenRuns, o.waiting)
	wakes := &runLoad{name: "wakes", url: c.gateway.URL, connections: o.connections, job: func(c runCaller, i int) error {
		n := i * (o.waiting - 1) / max(size-1, 1)
		path := "wait/" + strconv.Itoa(n)
		answer, err := c.ask(http.MethodGet, path, "", "")
		if err != nil {
			return err
		} else if answer.Status != "waiting" {
			return fmt.Errorf("%s is %q, not waiting", path, answer.Status)
		}
		return c.finish(path+"/signals/wake", "7", strconv.Itoa(n+7))
	}}
	return wakes.times(ctx, size)
}
