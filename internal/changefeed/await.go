package changefeed

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxWaiters is how many callers may wait for consumers in one worker.
const maxWaiters = 1 << 15

var (
	errMoved          = call.Resendf("the entity's shard is moving; try again shortly")
	errTooManyWaiters = call.Errorf(call.CodeBusy, "too many calls wait for consumers in this worker; slow down and try again")
)

// Wait asks whether a consumer has a shard's changes.
type Wait struct {
	Consumer, Type string
	// UpTo is the last change that matters. Nil stands for all that are durable by now.
	UpTo *uint64
	// Until is when to say that it has not.
	Until time.Time
}

// Answered gets whether the consumer has the changes up to one. It must not block.
type Answered func(has bool, upTo uint64, err *call.Error)

type waiter struct {
	upTo   uint64
	answer Answered
	timer  *time.Timer
}

// Await answers once. The shard must be known.
func (s *Shard) Await(w Wait, answer Answered) {
	s.feeds.Follow() // the caller may have seen a consumer that is new
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.Consumer == w.Consumer && l.Type == w.Type })
	if at < 0 { // it may know the type by another name
		at = slices.IndexFunc(s.lanes, func(l *lane) bool { return l.Consumer == w.Consumer })
	}
	upTo := s.log.Durable.N
	if w.UpTo != nil {
		upTo = min(upTo, *w.UpTo)
	}
	switch {
	case s.stopped:
		answer(false, upTo, errMoved)
	case at < 0:
		answer(false, upTo, call.Errorf(call.CodeNotFound, "no consumer named %.80q takes the type %q", w.Consumer, w.Type))
	case s.lanes[at].Has(upTo) || !time.Now().Before(w.Until):
		answer(s.lanes[at].Has(upTo), upTo, nil)
	case s.feeds.waiters.Load() >= maxWaiters:
		answer(false, upTo, errTooManyWaiters)
	default:
		s.lanes[at].addWaiter(&waiter{upTo: upTo, answer: answer}, w.Until)
	}
}

func (l *lane) addWaiter(w *waiter, until time.Time) {
	l.shard.feeds.waiters.Add(1)
	l.waiters = append(l.waiters, w)
	l.pump.firsts.hurry()
	w.timer = time.AfterFunc(time.Until(until), func() {
		l.shard.mu.Lock()
		defer l.shard.mu.Unlock()
		l.endWaits(func(other *waiter) bool { return other == w })
	})
}

func (l *lane) answerWaiters() {
	if len(l.waiters) > 0 && (l.ended || l.Has(l.waiters[0].upTo)) {
		l.endWaits(func(w *waiter) bool { return l.ended || l.Has(w.upTo) })
	}
}

func (l *lane) endWaits(which func(*waiter) bool) {
	l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool {
		if !which(w) {
			return false
		}
		w.timer.Stop()
		l.shard.feeds.waiters.Add(-1)
		if l.ended {
			w.answer(false, w.upTo, errMoved)
		} else {
			w.answer(l.Has(w.upTo), w.upTo, nil)
		}
		return true
	})
}
