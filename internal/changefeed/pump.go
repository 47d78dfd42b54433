package changefeed

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

const (
	// A batch has at most so many parts, and so many bytes unless it has one part.
	batchParts, batchBytes = 512, 2 << 20
	// places is how many lanes of a way hold what they have read from Redis.
	places = 8
	// The pause after a failed retry doubles between these, with the failures of the lane that is next.
	firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second
	// maxFailures reach the longest pause. Lanes that have so many take turns, and share that pause down to crowdedPause.
	maxFailures, crowdedPause = 8, 250 * time.Millisecond
	// fencePatience is how long a batch waits to learn that its claims are laid, and again that its fences stand.
	fencePatience = 2 * time.Second
	warnEvery     = time.Minute
)

type route struct{ consumer, typ string }

// A pump sends the parts of one route. Those that have failed go another way, at first one
// by one. So a change that the consumer cannot take holds up only its own shard.
type pump struct {
	route
	feeds           *Feeds
	firsts, retries way
	// These are the times of the last warnings, in Unix nanoseconds.
	failureWarned, lapseWarned, rewindWarned atomic.Int64
}

// A way has one batch in flight, and a goroutine while it has work.
type way struct {
	*pump
	retrying bool
	hurried  chan struct{}

	mu      sync.Mutex
	queue   line
	running bool
	// reading counts the places that are held, and asking waits for one.
	reading int
	asking  line

	// Only its goroutine uses these.
	parts int
	// failedAt is when its last batch failed, and zero if that has not.
	failedAt time.Time
}

// A line has lanes in the order in which they came, but those that have failed more often stand further back.
type line []standing

type standing struct {
	*lane
	failures int
}

func (q *line) join(l *lane) {
	at := sort.Search(len(*q), func(i int) bool { return (*q)[i].failures > l.failures })
	*q = slices.Insert(*q, at, standing{l, l.failures})
}

func (q *line) pop() (first standing) {
	if len(*q) > 0 {
		first, (*q)[0], *q = (*q)[0], standing{}, (*q)[1:]
	}
	return first
}

func (f *Feeds) pump(r route) *pump {
	known, found := f.pumps.Load(r)
	if !found {
		p := &pump{route: r, feeds: f}
		p.firsts = way{pump: p, hurried: make(chan struct{}, 1), parts: batchParts}
		p.retries = way{pump: p, retrying: true, hurried: make(chan struct{}, 1), parts: 1}
		known, _ = f.pumps.LoadOrStore(r, p)
	}
	return known.(*pump)
}

func (p *pump) count(event telemetry.FeedEvent, n int) {
	p.feeds.Telemetry.Feed(p.consumer, p.typ, event, n)
}

// warn logs once for many shards and attempts.
func (p *pump) warn(last *atomic.Int64, message string, args ...any) {
	if was, now := last.Load(), time.Now().UnixNano(); time.Duration(now-was) >= warnEvery && last.CompareAndSwap(was, now) {
		p.feeds.Log.With("consumer", p.consumer, "type", p.typ).Warn(message, args...)
	}
}

func (w *way) askForPlace(l *lane) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reading == places {
		w.asking.join(l)
		return
	}
	w.reading++
	go l.granted(w)
}

func (w *way) freePlace() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.asking) == 0 {
		w.reading--
		return
	}
	go w.asking.pop().granted(w)
}

func (w *way) enqueue(l *lane, urgent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queue.join(l); urgent || w.retrying {
		w.hurry()
	}
	if !w.running {
		w.running = true
		go w.run()
	}
}

// hurry has the next batch leave without waiting for more.
func (w *way) hurry() {
	select {
	case w.hurried <- struct{}{}:
	default:
	}
}

func (w *way) run() {
	for w.goesOn() {
		w.backOff()
		next, failed := time.Now().Add(w.feeds.Cadence.Gather), false
		if lanes := w.confirmed(w.claimed(w.gather())); len(lanes) > 0 {
			failed = !w.send(lanes)
		}
		switch {
		case w.retrying && failed:
			w.parts, w.failedAt = 1, time.Now()
		case w.retrying:
			w.parts, w.failedAt = min(2*w.parts, batchParts), time.Time{}
		default:
			w.idle(next)
		}
	}
}

// idle reports whether it was hurried before a time.
func (w *way) idle(until time.Time) bool {
	select {
	case <-w.hurried:
		return true
	case <-time.After(time.Until(until)):
	case <-w.feeds.life.Done():
	}
	return false
}

// backOff makes the pause after a failed retry. A lane that comes meanwhile and has failed less often cuts it short.
func (w *way) backOff() {
	for again := !w.failedAt.IsZero(); again; {
		w.mu.Lock()
		doublings, waiting := max(w.queue[0].failures-1, 0), time.Duration(len(w.queue)+len(w.asking))
		w.mu.Unlock()
		until := w.failedAt.Add(min(firstPause<<doublings, max(longestPause/waiting, crowdedPause)))
		again = time.Now().Before(until) && w.idle(until)
	}
}

func (w *way) goesOn() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = len(w.queue) > 0
	return w.running
}

// gather takes the lanes of the next batch from the queue.
func (w *way) gather() (lanes []*lane) {
	select {
	case <-w.hurried:
	default:
	}
	for bytes := 0; ; {
		w.mu.Lock()
		next := w.queue.pop()
		w.mu.Unlock()
		if next.lane == nil {
			return lanes
		}
		full := len(lanes) == w.parts
		if !full {
			p := next.pack()
			if p == nil {
				continue
			} else if p.bytes > partBytes/2 {
				w.hurry() // it may have more
			}
			bytes += p.bytes
			full = len(lanes) > 0 && bytes > batchBytes
		}
		if full {
			w.hurry()
			w.mu.Lock()
			defer w.mu.Unlock()
			w.queue = slices.Insert(w.queue, 0, next)
			return lanes
		}
		lanes = append(lanes, next.lane)
	}
}

// claimed leaves out the lanes of whose shards an earlier batch may still be running, in any host of the consumer.
func (w *way) claimed(lanes []*lane) []*lane {
	claims := new(feed.Batch)
	for _, l := range lanes {
		if l.claim == "" {
			l.claim = record.NewID()
			claims.Parts = append(claims.Parts, &feed.Part{Shard: int32(l.shard.number), Claim: l.claim})
		}
	}
	if len(claims.Parts) == 0 {
		return lanes
	}
	held := w.feeds.Claim(w.feeds.life, w.consumer, w.typ, claims, fencePatience)
	return slices.DeleteFunc(lanes, func(l *lane) bool {
		cause, is := held[int32(l.shard.number)]
		if is {
			l.held(cause)
		}
		return is
	})
}

// confirmed leaves out the lanes that have changes of a shard which may have another owner by now.
func (w *way) confirmed(lanes []*lane) (sure []*lane) {
	checks := make([]func(context.Context) bool, len(lanes))
	for i, l := range lanes {
		if p := l.parcel; len(p.changes) > 0 || p.Begins || p.Ends {
			checks[i] = l.shard.checkFence()
		}
	}
	ctx, cancel := context.WithTimeout(w.feeds.life, fencePatience)
	defer cancel()
	for i, l := range lanes {
		if checks[i] == nil || checks[i](ctx) {
			sure = append(sure, l)
		} else {
			l.abandoned()
		}
	}
	return sure
}

// send reports whether the consumer has answered the batch.
func (w *way) send(lanes []*lane) bool {
	batch := &feed.Batch{Shards: int32(lanes[0].shard.space.terms.Load().shards)}
	for _, l := range lanes {
		p := l.parcel
		batch.Parts = append(batch.Parts, &feed.Part{
			Shard: int32(l.shard.number), Follows: p.Follows, Position: p.Position, Snapshot: p.Snapshot, Begins: p.Begins, Ends: p.Ends, Changes: p.changes, Claim: l.claim,
		})
	}
	answer, err := w.ask(batch)
	if err != nil {
		if w.feeds.life.Err() == nil {
			w.count(telemetry.FeedFailed, 1)
			w.warn(&w.failureWarned, "a consumer has failed, and will get its batch again", "error", err.Detail)
		}
		for _, l := range lanes {
			if err.Outcome() == call.Unknown {
				l.claim = ""
			}
			l.failed(err.Detail, len(lanes) == 1)
		}
		return false
	}
	changes := 0
	for _, l := range lanes {
		if position, is := answer.Refused[int32(l.shard.number)]; is {
			go l.refused(position)
		} else if slices.Contains(answer.Held, int32(l.shard.number)) {
			l.held("another worker sends it the same shard")
		} else {
			changes += len(l.parcel.changes)
			l.taken()
		}
	}
	w.count(telemetry.FeedTaken, changes)
	return true
}

func (w *way) ask(batch *feed.Batch) (*feed.Answer, *call.Error) {
	reply := w.feeds.Ask(w.feeds.life, w.consumer, w.typ, !w.retrying, feed.Encode(batch))
	if reply.Err != nil {
		return nil, reply.Err
	}
	answer := new(feed.Answer)
	if err := cmp.Or(proto.Unmarshal(reply.Body, answer), answer.Check(batch)); err != nil {
		return nil, call.Errorf(call.CodeHandlerFailed, "%v", err)
	}
	return answer, nil
}
