package changefeed

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

const (
	// A batch has at most so many parts, and so many bytes unless it has one part.
	batchParts, batchBytes = 512, 2 << 20
	// places is how many lanes of a way hold what they have read from Redis.
	places = 8
	// The pause after a failed retry doubles between these.
	firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second
	// fencePatience is how long a batch waits to learn that its fences stand.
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
	queue   []*lane
	running bool
	// reading counts the places that are held, and asking waits for one.
	reading int
	asking  []*lane

	// Only its goroutine uses these.
	parts   int
	backoff pause.Backoff
}

func (f *Feeds) pump(r route) *pump {
	known, found := f.pumps.Load(r)
	if !found {
		p := &pump{route: r, feeds: f}
		p.firsts = way{pump: p, hurried: make(chan struct{}, 1), parts: batchParts}
		p.retries = way{pump: p, retrying: true, hurried: make(chan struct{}, 1), parts: 1, backoff: pause.Doubling(firstPause, longestPause)}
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
		w.asking = append(w.asking, l)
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
	go w.asking[0].granted(w)
	w.asking[0], w.asking = nil, w.asking[1:]
}

func (w *way) enqueue(l *lane, urgent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queue = append(w.queue, l); urgent {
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
		next, failed := time.Now().Add(w.feeds.Cadence.Gather), false
		if lanes := w.confirmed(w.gather()); len(lanes) > 0 {
			failed = !w.send(lanes)
		}
		switch {
		case w.retrying && failed:
			w.parts = 1
			pause.For(w.feeds.life, w.backoff.NextBackOff())
		case w.retrying:
			w.parts = min(2*w.parts, batchParts)
			w.backoff.Reset()
		default:
			select {
			case <-time.After(time.Until(next)):
			case <-w.hurried:
			case <-w.feeds.life.Done():
			}
		}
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
	w.mu.Lock()
	queued := w.queue // which others only append to
	w.mu.Unlock()
	taken := 0
	for bytes := 0; taken < len(queued) && len(lanes) < w.parts; taken++ {
		p := queued[taken].pack()
		if p == nil {
			continue
		} else if bytes += p.bytes; len(lanes) > 0 && bytes > batchBytes {
			break
		}
		if lanes = append(lanes, queued[taken]); p.bytes > partBytes/2 {
			w.hurry() // it may have more
		}
	}
	if taken < len(queued) {
		w.hurry()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.queue[:taken])
	w.queue = w.queue[taken:]
	return lanes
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
			Shard: int32(l.shard.number), Follows: p.Follows, Position: p.Position, Snapshot: p.Snapshot, Begins: p.Begins, Ends: p.Ends, Changes: p.changes,
		})
	}
	refused, err := w.ask(batch)
	if err != nil {
		if w.feeds.life.Err() == nil {
			w.count(telemetry.FeedFailed, 1)
			w.warn(&w.failureWarned, "a consumer has failed, and will get its batch again", "error", err)
		}
		for _, l := range lanes {
			l.failed(err.Error())
		}
		return false
	}
	changes := 0
	for _, l := range lanes {
		if position, is := refused[int32(l.shard.number)]; is {
			go l.refused(position)
		} else {
			changes += len(l.parcel.changes)
			l.taken()
		}
	}
	w.count(telemetry.FeedTaken, changes)
	return true
}

func (w *way) ask(batch *feed.Batch) (refused map[int32]string, _ error) {
	reply := w.feeds.Ask(w.feeds.life, w.consumer, w.typ, !w.retrying, feed.Encode(batch))
	if reply.Err != nil {
		return nil, fmt.Errorf("%s", reply.Err.Detail)
	}
	var answer feed.Answer
	if err := proto.Unmarshal(reply.Body, &answer); err != nil {
		return nil, fmt.Errorf("read its answer: %w", err)
	}
	return answer.Refused, answer.Check(batch)
}
