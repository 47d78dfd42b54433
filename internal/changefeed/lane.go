package changefeed

import (
	"fmt"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/changefeed/progress"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// partBytes is the most that a part has of changes, and of a page, unless that is a single one.
	partBytes = 1 << 20
	// A lane that could not read Redis rests for restAfterRead, and one that cannot go on for longestPause.
	restAfterRead = 250 * time.Millisecond
	// A consumer whose refusals have begun so many snapshots in a row does not store its position.
	maxResets = 3
)

// A lane carries one subscription's parts, one at a time. The shard's lock guards it.
type lane struct {
	*progress.Sub
	shard *Shard
	pump  *pump

	// busy says that a part is being read, is queued or is on its way. Whoever has set it may use scan, parcel and claim without the lock.
	busy   bool
	scan   scan
	parcel *parcel
	// claim is empty while an earlier batch of the shard may still be running.
	claim string
	// answered is set while a part is on its way, and is closed then.
	answered chan struct{}
	// place is where it holds a place for reading Redis. asked says that it waits for one.
	place *way
	asked bool

	// probe says that a part is due even if it is empty.
	probe bool
	// failing says that its last part has failed, and failures counts the retries in a row in which it has failed alone.
	failing  bool
	failures int
	resets   int
	// heldSince is when its parts began to wait for an earlier batch, or zero.
	heldSince time.Time
	resting   *time.Timer
	ended     bool
	waiters   []*waiter
}

// parcel is a part with its encoded changes.
type parcel struct {
	progress.Part
	changes [][]byte
	bytes   int
	paged   bool
}

// add takes as many of some entries as fit, up to a change, and returns the point that it reaches.
func (p *parcel) add(from record.Point, entries []entry, upTo uint64) record.Point {
	for _, e := range entries {
		if e.N > upTo || p.bytes > 0 && p.bytes+len(e.change) > partBytes {
			break
		}
		p.changes, p.bytes, from = append(p.changes, e.change), p.bytes+len(e.change), e.Point
	}
	return from
}

// keepsUp reports whether the latest changes are worth holding in memory for it.
func (l *lane) keepsUp() bool { return l.Keeps() && !l.Waits && !l.failing }

func (l *lane) behind() bool { return l.Keeps() && l.N < l.shard.log.Durable.N }

func (l *lane) mayGo() bool { return !l.ended && !l.shard.stopped && l.shard.log.Ready(l.Sub) }

func (l *lane) way() *way {
	if l.failing {
		return &l.pump.retries
	}
	return &l.pump.firsts
}

// review starts the lane's next part, if one is due.
func (l *lane) review() {
	l.answerWaiters()
	if l.busy {
		return
	}
	goes := l.mayGo() && l.resting == nil
	behind := l.behind()
	uncached := behind && l.shard.cache.after(l.N) == nil
	reads := goes && (l.Scans() || uncached)
	if !reads {
		l.leavePlace()
	} else if l.place == nil && !l.asked {
		l.asked = true
		l.way().askForPlace(l)
	}
	switch {
	case reads && l.place != nil:
		l.busy = true
		go l.read()
	case goes && !uncached && (behind || !l.Scans() && (l.probe || l.Phase == record.SnapshotDue)):
		l.busy = true
		l.way().enqueue(l, len(l.waiters) > 0 || l.Phase == record.SnapshotDue)
	}
}

// leavePlace also drops a page that waits for its changes, since only the places bound those.
func (l *lane) leavePlace() {
	if l.place != nil {
		l.place.freePlace()
	}
	l.place, l.scan.page = nil, nil
}

// granted takes the lock.
func (l *lane) granted(w *way) {
	l.shard.mu.Lock()
	defer l.shard.mu.Unlock()
	l.place, l.asked = w, false
	if l.busy {
		w.hurry() // its next page waits for the part that is queued
	}
	l.review()
}

// pack returns the part of a lane that was queued, or nil if it has none after all. It takes the lock.
func (l *lane) pack() *parcel {
	s := l.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	// Its changes may have left the cache meanwhile, and an empty part in their place would pass for a success.
	if !l.mayGo() || l.parcel == nil && l.behind() && s.cache.after(l.N) == nil {
		l.finish()
		return nil
	}
	if l.parcel == nil {
		l.parcel = new(parcel)
		to := l.Point
		if l.Keeps() {
			to = l.parcel.add(to, s.cache.after(l.N), s.log.Durable.N)
		}
		l.parcel.Part = l.Part(to, nil)
	}
	if l.answered == nil {
		l.answered = make(chan struct{})
	}
	return l.parcel
}

// finish ends what made the lane busy.
func (l *lane) finish() {
	if l.answered != nil {
		close(l.answered)
	}
	l.busy, l.parcel, l.answered = false, nil, nil
	// It has no use for its place unless a page waits, and other lanes have.
	if l.scan.page == nil {
		l.leavePlace()
	}
	l.review()
	l.shard.review()
}

func (l *lane) rest(d time.Duration) {
	if l.ended {
		return
	}
	l.resting = time.AfterFunc(d, func() {
		l.shard.mu.Lock()
		defer l.shard.mu.Unlock()
		l.resting = nil
		l.review()
	})
}

func (l *lane) fail(cause string) {
	l.failing, l.probe, l.scan.page = true, true, nil
	if !l.ended {
		cause, _, _ = strings.Cut(cause, "\ngoroutine ") // the log has a panic's stack
		line := fmt.Sprintf("%.500s", strings.Join(strings.Fields(cause), " "))
		l.shard.log.Failed(l.Sub, strings.ToValidUTF8(line, "?"), time.Now().UnixMilli())
	}
}

func (l *lane) lapse(why string) {
	l.shard.log.Lapse(l.Sub)
	l.pump.count(telemetry.FeedLapsed, 1)
	l.pump.warn(&l.pump.lapseWarned, "a consumer has lapsed, and will get a snapshot", "why", why)
}

// end is for a lane whose subscription or shard is gone.
func (l *lane) end() {
	l.ended = true
	if l.resting != nil {
		l.resting.Stop()
	}
	l.review()
}

// The functions below end a part, and take the lock.

func (l *lane) taken() {
	l.shard.mu.Lock()
	defer l.shard.mu.Unlock()
	p := l.parcel
	// The empty part before a snapshot says nothing of what has failed, which the snapshot may bring again.
	if l.Phase != record.SnapshotDue {
		l.failing, l.failures = false, 0
	}
	if !l.ended {
		l.shard.log.Taken(l.Sub, p.Part)
	}
	if p.paged {
		l.scan.passPage()
	}
	if !p.Begins && p.Snapshot != "" {
		l.resets = 0
	}
	l.probe, l.heldSince = false, time.Time{}
	l.finish()
}

func (l *lane) failed(cause string, alone bool) {
	l.shard.mu.Lock()
	defer l.shard.mu.Unlock()
	if alone && l.failing {
		l.failures = min(l.failures+1, maxFailures)
	}
	l.heldSince = time.Time{}
	l.fail(cause)
	l.finish()
}

// held is for a part that must wait for an earlier batch. That is usual after a move, so it counts as a failure only if it lasts.
func (l *lane) held(cause string) {
	l.shard.mu.Lock()
	defer l.shard.mu.Unlock()
	if l.heldSince.IsZero() {
		l.heldSince = time.Now()
	}
	waited := time.Since(l.heldSince)
	if l.claim, l.probe = "", true; waited > longestPause {
		l.pump.warn(&l.pump.failureWarned, "a consumer's batch waits for an earlier one", "why", cause)
		l.fail(cause)
	}
	l.rest(min(max(waited/4, firstPause), longestPause))
	l.finish()
}

// abandoned is for a part that was not sent, or whose refusal could not be judged.
func (l *lane) abandoned() {
	l.shard.mu.Lock()
	defer l.shard.mu.Unlock()
	l.probe = true
	l.rest(restAfterRead)
	l.finish()
}

// refused takes the consumer's own position. It may have to read Redis.
func (l *lane) refused(position string) {
	s := l.shard
	s.mu.Lock()
	n := s.log.Claims(l.Sub, position)
	s.mu.Unlock()
	var claimed record.Point
	if n > 0 {
		values, err := s.get([]string{record.FeedField(n)})
		if err != nil {
			l.abandoned()
			return
		}
		claimed, _, _ = record.CutPoint(values[0]) // one that is absent matches no position
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer l.finish()
	due := l.Phase == record.SnapshotDue
	l.scan, l.probe, l.heldSince = scan{}, true, time.Time{}
	if l.ended || !s.log.Refused(l.Sub, position, claimed) || due {
		return
	}
	l.pump.count(telemetry.FeedRewound, 1)
	l.pump.warn(&l.pump.rewindWarned, "a consumer's position is not in the feed, so it gets a snapshot; it or Redis has gone back", "shard", s.number, "position", fmt.Sprintf("%.100s", position))
	if l.resets++; l.resets >= maxResets {
		l.fail("it keeps refusing the position that it has just taken; store each part's position with its data")
		l.rest(longestPause)
	}
}
