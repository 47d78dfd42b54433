package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

const socketWritesTarget = 2.0

// socketWrites compares adds over sockets with the reference's under wrk, on as many connections.
func (s *stage) socketWrites(ctx context.Context) error {
	targets, err := startTargets(ctx, s.rig, false)
	if err != nil {
		return err
	}
	w, err := newWrk(s.dir, 1)
	if err != nil {
		return err
	}
	shardkeel, reference, load, o := targets[0], targets[1], scenarios[0], s.options
	sides := func(d time.Duration) []contender {
		return []contender{
			{shardkeel.name, func(ctx context.Context) (sample, error) {
				return shardkeel.addOverSockets(ctx, load, o.sockets.inFlight, d)
			}},
			{reference.name, func(ctx context.Context) (sample, error) { return reference.measure(ctx, w, load, d) }},
		}
	}
	if _, err := alternate(ctx, "warming up", 1, sides(time.Second)...); err != nil {
		return err
	}
	samples, err := alternate(ctx, s.name, o.rounds, sides(o.duration)...)
	if err != nil {
		return err
	}
	if err := errors.Join(shardkeel.audit(ctx), reference.audit(ctx)); err != nil {
		return err
	}
	for i, side := range []string{fmt.Sprintf("%d sockets with %d calls in flight", load.connections, o.sockets.inFlight), reference.name} {
		s.tell(side, fmt.Sprintf("%s calls/s; p50 and p99 %s ms", rateOf(samples[i]), latencyOf(samples[i])))
	}
	ratios := ratiosOf(samples[0], samples[1], sample.rate)
	s.note("ratio (range)", ratioOf(ratios), fmt.Sprintf("%.1f", socketWritesTarget), median(ratios) >= socketWritesTarget)
	return nil
}

// addOverSockets waits for every answer, so the counters must then add up exactly.
func (t *target) addOverSockets(ctx context.Context, s scenario, inFlight int, d time.Duration) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, d+patience)
	defer cancel()
	open := make(chan *socket, s.connections)
	for range s.connections {
		conn, err := dialSocket(ctx, t.url)
		if err != nil {
			return sample{}, err
		}
		open <- conn
	}
	until := time.Now().Add(d)
	return t.drive(ctx, s.connections, func(context.Context) ([]time.Duration, error) {
		conn, calls := <-open, adds{ids: s.ids, began: time.Now()}
		for {
			if calls.unanswered() <= inFlight/2 && time.Now().Before(until) {
				if err := conn.write(calls.next(inFlight - calls.unanswered())); err != nil {
					return nil, err
				}
			}
			if calls.unanswered() == 0 {
				return calls.took, nil
			}
			frame, err := conn.read()
			if err == nil {
				err = calls.answered(frame)
			}
			if err != nil {
				return nil, err
			}
		}
	})
}

// adds is the calls of one socket. It reads and writes JSON as plain bytes, because it shares its cores with what it measures.
type adds struct {
	ids   int
	began time.Time
	// sent has, by a call's id, when it left. That is -1 once it is answered.
	sent, took []time.Duration
	frame      []byte
}

func (a *adds) unanswered() int { return len(a.sent) - len(a.took) }

// next returns a frame of n calls.
func (a *adds) next(n int) []byte {
	b, now := append(a.frame[:0], '['), time.Since(a.began)
	for range n {
		b = strconv.AppendInt(append(b, `{"id":`...), int64(len(a.sent)), 10)
		b = strconv.AppendInt(append(b, `,"op":"call","type":"counter","entity":"`...), int64(rand.IntN(a.ids)), 10)
		b = append(b, `","method":"add","input":{"by":1}},`...)
		a.sent = append(a.sent, now)
	}
	b[len(b)-1] = ']'
	a.frame = b
	return b
}

// answered fails unless each message of the frame is a counter's value, for a call that had no answer yet.
func (a *adds) answered(frame []byte) error {
	now, before := time.Since(a.began), len(a.took)
	for _, rest, found := bytes.Cut(frame, []byte(`"id":`)); found; _, rest, found = bytes.Cut(rest, []byte(`"id":`)) {
		id, err := strconv.Atoi(string(rest[:max(bytes.IndexAny(rest, ",}"), 0)]))
		if err != nil || id < 0 || id >= len(a.sent) || a.sent[id] < 0 {
			return fmt.Errorf("an answer is to no open call: %.300s", frame)
		}
		a.took, a.sent[id] = append(a.took, now-a.sent[id]), -1
	}
	if n := len(a.took) - before; n == 0 || n != bytes.Count(frame, []byte(`"result":{"value":`)) {
		return fmt.Errorf("an add has failed: %.600s", frame[max(bytes.Index(frame, []byte(`"problem"`)), 0):])
	}
	return nil
}
