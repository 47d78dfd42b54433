package entity

import (
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/roster"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// maxPresenceBytes is what a worker keeps of who is present. An entity takes no more than it leaves free.
const maxPresenceBytes = 128 << 20

var (
	errPresenceFull = call.Errorf(call.CodeBusy, "the entity's worker has its limit of presence; try again later")
	errOvertaken    = call.Errorf(call.CodeUnavailable, "a later announcement has come first")
)

// attendance is who is present at a shard's entities. It loads none of them, takes no
// turn and passes no fence, so it costs Redis nothing, and a stuck handler does not hold it up.
type attendance struct {
	mu     sync.Mutex
	rolls  map[string]*roll // by id
	closed bool
}

// A roll is one entity's roster, and the calls that wait for it to change.
type roll struct {
	*roster.Roster
	waiting map[string]standing // by lease
	timer   *time.Timer
	counted int // of Runtime.presenceBytes
}

type standing struct {
	cursor  presence.Cursor
	refused []string
	until   time.Time
	reply   func(call.Reply)
}

// replies are sent once the lock is released.
type replies []func()

func (r *replies) add(to func(call.Reply), reply call.Reply) { *r = append(*r, func() { to(reply) }) }

func (r *replies) send() {
	for _, send := range *r {
		send()
	}
}

// takePresence takes a gateway's announcement, or with no input reads the list.
func (s *Shard) takePresence(env *call.Envelope, reply func(call.Reply)) {
	var a presence.Announcement
	if len(env.Input) > 0 && presence.Decode(env.Input, &a) != nil {
		reply(call.Reply{Err: call.Errorf(call.CodeInvalidRequest, "the entity's worker cannot read this gateway's presence; run both at one version")})
		return
	}
	var out replies
	defer out.send()
	s.attendance.mu.Lock()
	defer s.attendance.mu.Unlock()
	r, free := s.attendance.rolls[env.ID], maxPresenceBytes-int(s.rt.presenceBytes.Load())
	switch {
	case s.attendance.closed:
		out.add(reply, call.Reply{Err: errMoved})
		return
	case a.Lease == "":
		var whole presence.Whole
		if r != nil {
			whole.Present = r.All()
		}
		out.add(reply, call.Reply{Body: presence.Encode(whole)})
		return
	case r == nil && free <= 0:
		out.add(reply, call.Reply{Err: errPresenceFull})
		return
	case r == nil:
		r = s.newRoll(env.ID)
	case r.Overtaken(&a):
		out.add(reply, call.Reply{Err: errOvertaken})
		return
	}
	if earlier, waits := r.waiting[a.Lease]; waits {
		out.add(earlier.reply, call.Reply{Err: errOvertaken})
		delete(r.waiting, a.Lease)
	}
	now := time.Now()
	if answer := r.Announce(now, &a, (free+r.Bytes())/2); answer.Unknown {
		out.add(reply, call.Reply{Body: presence.Encode(answer)})
	} else {
		wait := min(time.Duration(a.Wait)*time.Millisecond, presence.Renewal)
		r.waiting[a.Lease] = standing{a.Cursor, answer.Refused, sooner(now.Add(wait), env.Deadline), reply}
	}
	s.tendRoll(env.ID, r, now, &out)
}

func (s *Shard) newRoll(id string) *roll {
	r := &roll{Roster: roster.New(record.NewID()), waiting: map[string]standing{}}
	r.timer = time.AfterFunc(presence.Lease, func() {
		var out replies
		defer out.send()
		s.attendance.mu.Lock()
		defer s.attendance.mu.Unlock()
		if s.attendance.rolls[id] == r {
			s.tendRoll(id, r, time.Now(), &out)
		}
	})
	if s.attendance.rolls == nil {
		s.attendance.rolls = map[string]*roll{}
	}
	s.attendance.rolls[id] = r
	return r
}

// tendRoll ends lapsed leases, and answers the calls that have news or have stood long enough. The caller holds the lock.
func (s *Shard) tendRoll(id string, r *roll, now time.Time, out *replies) {
	next := r.Expire(now)
	s.rt.check(r.Roster)
	for lease, w := range r.waiting {
		if w.cursor == r.Head() && now.Before(w.until) {
			next = sooner(next, w.until)
			continue
		}
		delete(r.waiting, lease)
		answer := r.Changes(w.cursor)
		answer.Refused = w.refused
		*out = append(*out, func() { w.reply(call.Reply{Body: presence.Encode(answer)}) })
	}
	s.rt.presenceBytes.Add(int64(r.Bytes() - r.counted))
	r.counted = r.Bytes()
	if next.IsZero() {
		r.timer.Stop()
		delete(s.attendance.rolls, id)
	} else {
		r.timer.Reset(next.Sub(now))
	}
}

// closeAttendance forgets who is present. The gateways tell the next owner.
func (s *Shard) closeAttendance() {
	var out replies
	defer out.send()
	s.attendance.mu.Lock()
	defer s.attendance.mu.Unlock()
	for _, r := range s.attendance.rolls {
		r.timer.Stop()
		s.rt.presenceBytes.Add(-int64(r.counted))
		for _, w := range r.waiting {
			out.add(w.reply, call.Reply{Err: errMoved})
		}
	}
	s.attendance.rolls, s.attendance.closed = nil, true
}
