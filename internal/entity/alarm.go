package entity

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// One scan finds up to scanPage new fields that are due, and a shard works on
	// at most maxAttending at once. The others are late by that much.
	scanPage     = 256
	maxAttending = 1024

	pauseWhenBehind   = 10 * time.Millisecond
	pauseAfterRefusal = 250 * time.Millisecond
)

// alarm is a shard's watch over its schedule. It holds only the next due time,
// so a shard with nothing due costs Redis nothing, whatever is pending.
type alarm struct {
	// next is the earliest score that no scan has covered, or zero.
	next     int64
	timer    *time.Timer
	scanning bool
	// attending counts the work under way for each field that was due.
	attending map[string]int
}

// The functions below are called under the shard's lock, unless they take it.

// expect notes a score that is in the schedule, or on its way there.
func (s *Shard) expect(score int64) {
	if a := &s.alarm; score > store.Admitted && (a.next == 0 || score < a.next) {
		a.next = score
		s.arm()
	}
}

func (s *Shard) arm() {
	a := &s.alarm
	if a.next == 0 || a.scanning || s.serving.Err() != nil {
		return
	}
	wait := time.Until(time.UnixMilli(a.next))
	if !s.rt.SteadyClock {
		// A timer counts elapsed time, and the schedule goes by the wall clock.
		wait = min(wait, time.Minute)
	}
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, s.ring)
	} else {
		a.timer.Reset(wait)
	}
}

func (s *Shard) ring() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := &s.alarm; a.next > time.Now().UnixMilli() {
		s.arm()
	} else if a.next != 0 && !a.scanning && s.serving.Err() == nil {
		s.scanDue()
	}
}

// scanDue asks what is due. The scan goes behind every commit handed in so far,
// so it covers all that expect has been told.
func (s *Shard) scanDue() {
	a := &s.alarm
	a.next, a.scanning = 0, true
	s.ledger.Scan(store.Scan{Min: store.Admitted + 1, Max: time.Now().UnixMilli(), Limit: len(a.attending) + scanPage}, s.attend)
}

func (s *Shard) attend(due store.Scanned) {
	var wake []string
	var stale plan
	s.mu.Lock()
	a, now, progress := &s.alarm, time.Now(), false
	for _, field := range due.Fields {
		if a.attending[field] > 0 || s.serving.Err() != nil {
			continue
		}
		switch kind, id, _ := store.SplitField(field); {
		case kind == store.KindKey && s.records[field] == nil:
			stale.remove(field)
		case kind == store.KindKey || len(a.attending) >= maxAttending:
			// A record that a call holds may be about to be written anew.
			s.expect(Millis(now.Add(pauseWhenBehind)))
			continue
		case kind == store.KindExtra:
			a.attending[field]++
			wake = append(wake, id)
		case kind == store.KindMessage:
			a.attending[field]++
			s.ledger.Fetch([]string{field}, func(values [][]byte) { s.admit(field, values[0]) })
		default:
			continue
		}
		progress = true
	}
	if len(stale.edits) > 0 {
		s.handAlone(&stale, nil)
	}
	if due.Total > len(due.Fields) && progress {
		s.expect(now.UnixMilli())
	} else if due.Total > len(due.Fields) {
		s.expect(Millis(now.Add(pauseWhenBehind)))
	}
	s.expect(due.Next)
	a.scanning = false
	s.arm()
	s.mu.Unlock()
	for _, id := range wake {
		s.wake(id)
	}
}

func (s *Shard) attended(field string) {
	if s.alarm.attending[field]--; s.alarm.attending[field] <= 0 {
		delete(s.alarm.attending, field)
	}
}

// attendLater has a field that is still due looked at again after a pause.
func (s *Shard) attendLater(field string) {
	time.AfterFunc(pauseAfterRefusal, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.attended(field)
		s.expect(time.Now().UnixMilli())
	})
}

// wake gives an entity, which is counted as attended, a turn of its own. It takes the lock.
func (s *Shard) wake(id string) {
	env := &call.Envelope{Request: call.Request{ID: id, Kind: call.Wake, Method: call.WakeMethod, Deadline: time.Now().Add(s.rt.limits.CallTimeout)}}
	s.Serve(env, func(r call.Reply) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.Err == nil || s.serving.Err() != nil {
			s.attended(store.ExtraField(id))
		} else {
			s.attendLater(store.ExtraField(id))
		}
	})
}

// wakeAgain follows a tick with the next one that is due, without waiting for a
// commit and a scan. It takes the lock.
func (s *Shard) wakeAgain(e *entity, now time.Time) {
	if e.extra.dueTimer(now) != nil {
		s.mu.Lock()
		s.alarm.attending[store.ExtraField(e.id)]++
		s.mu.Unlock()
		s.wake(e.id)
	}
}

// admit moves a delayed message that has fallen due to its queue. It takes the lock.
func (s *Shard) admit(field string, value []byte) {
	m, err := store.DecodeMessage(value)
	s.mu.Lock()
	defer s.mu.Unlock()
	var p plan
	switch {
	case value == nil:
		p.remove(field)
	case err != nil:
		s.rt.log.Error("a delayed send cannot be read; it stays, out of the schedule", "type", s.typ.Name, "field", field, "error", err)
		p.edits = []store.Edit{{Field: field, Value: value}}
	case m.Due == 0:
		s.attended(field)
		return
	case s.lane(m.To).full(&s.rt.limits, 1, 1):
		// Moving it on keeps it out of the way of the fields behind it.
		m.Due = Millis(time.Now().Add(time.Second))
		p.keep(m)
	default:
		m.Due, m.Order = 0, s.newOrder()
		p.keep(m)
	}
	s.handAlone(&p, func() { s.attended(field) })
}
