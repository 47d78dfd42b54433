package watch

import (
	"context"
	"maps"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// run renews the room's lease with one call after another.
func (r *room) run() {
	backoff := newBackoff()
	hold := budget.Hold{Pool: r.hub.Answers, Urgent: true}
	for failingSince := time.Now(); ; {
		began := time.Now()
		wait, err := r.renew(&hold)
		if err == nil {
			backoff.Reset()
			failingSince = time.Now()
			wait -= time.Since(began)
		} else {
			wait = backoff.NextBackOff()
			if !err.Passing() {
				r.turnAway(err)
			}
		}
		// After a lease's time of failures the owner has dropped the members by itself.
		if r.closeIfEmpty(time.Since(failingSince) > presence.Lease || err != nil && !err.Passing()) {
			return
		}
		time.Sleep(wait)
	}
}

// renew makes one call, and returns how long after its beginning the next may follow.
func (r *room) renew(hold *budget.Hold) (time.Duration, *call.Error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer hold.Release()
	a := r.announcement(cancel)
	req := call.Request{
		Type: r.typ, ID: r.id, Singleton: r.singleton, Kind: call.Attend, Method: call.Attend.Method(), Input: presence.Encode(a),
		Deadline: time.Now().Add(attendTimeout),
	}
	reply := hold.Fetch(ctx, &req, feedCopies, func() call.Reply { return r.hub.caller.Call(ctx, new(req)) })
	var answer presence.Answer
	if reply.Err == nil && presence.Decode(reply.Body, &answer) != nil {
		reply.Err = call.Errorf(call.CodeHandlerFailed, "the entity's worker sent a presence that this gateway cannot read; run both at one version")
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.interrupt = nil
	gather := gatherTime + time.Duration(len(r.seats))*gatherEach
	switch {
	case reply.Err != nil && ctx.Err() != nil: // interrupted
	case reply.Err != nil:
		return 0, reply.Err
	case answer.Unknown:
		r.base = 0
	default:
		r.take(a, &answer)
	}
	return gather, nil
}

// announcement returns the next call's input. A change interrupts a call that has none, with cancel.
func (r *room) announcement(cancel context.CancelFunc) *presence.Announcement {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.number++
	a := &presence.Announcement{Lease: r.lease, Number: r.number, Base: r.base, Cursor: r.cursor}
	tell := func(key string) {
		if s := r.seats[key]; s != nil && s.refusal == nil {
			a.Changes.Set = append(a.Changes.Set, s.Member)
		} else {
			a.Changes.Gone = append(a.Changes.Gone, key)
		}
	}
	if r.base == 0 {
		for key := range r.seats {
			tell(key)
		}
	} else {
		for key := range r.unsent {
			tell(key)
		}
	}
	if r.base > 0 && a.Changes.Empty() {
		r.interrupt, a.Wait = cancel, presence.Renewal.Milliseconds()
		for _, until := range r.doubted {
			a.Wait = min(a.Wait, time.Until(until).Milliseconds())
		}
	}
	return a
}

// The methods below that do not take the room's lock are called under it.

// take applies the answer to an announcement, and rouses the viewers if it has news for them.
func (r *room) take(a *presence.Announcement, answer *presence.Answer) {
	if a.Number == r.number {
		r.base = a.Number
		maps.DeleteFunc(r.unsent, func(_ string, first uint64) bool { return first <= a.Number })
	}
	for _, key := range answer.Refused {
		r.refuse(key, errRoomFull)
	}
	version, bytes := r.list.Version(), r.list.Bytes()
	r.follow(answer)
	growth := r.list.Bytes() - bytes
	if r.hub.listBytes.Add(int64(growth)) > maxListBytes && growth > 0 && r.list.Bytes() > smallListBytes {
		for key := range r.seats {
			r.refuse(key, errListsFull)
		}
	}
	if r.list.Version() != version {
		r.frames, r.whole = nil, nil
		for _, s := range r.seats {
			s.rouse()
		}
	} else if answer.Changes.Empty() {
		r.frames, r.whole = nil, nil // a quiet room gives its memory back
	}
}

// follow makes the list what the owner's is, but for those in doubt.
func (r *room) follow(answer *presence.Answer) {
	now := time.Now()
	if answer.Whole {
		doubted := map[string]time.Time{}
		for _, m := range r.list.All() {
			doubted[m.Key] = now.Add(doubtTime)
		}
		maps.Copy(doubted, r.doubted) // or one who has left would stay for as long as the entity keeps moving
		r.doubted = doubted
	}
	for _, m := range answer.Changes.Set {
		delete(r.doubted, m.Key)
		r.list.Set(m)
	}
	for _, key := range answer.Changes.Gone {
		delete(r.doubted, key)
		r.list.Remove(key)
	}
	for key, until := range r.doubted {
		if !now.Before(until) {
			delete(r.doubted, key)
			r.list.Remove(key)
		}
	}
	r.cursor = answer.Cursor
	if !now.Before(r.forgetAt) {
		r.list.Forget(r.marked)
		r.marked, r.forgetAt = r.list.Version(), now.Add(presence.Lease)
	}
}

func (r *room) refuse(key string, why *call.Error) {
	if s := r.seats[key]; s != nil && s.refusal == nil {
		s.refusal = why
		r.changed(key)
		s.rouse()
	}
}

func (r *room) turnAway(why *call.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.seats {
		r.refuse(key, why)
	}
}

// closeIfEmpty takes the room out of its hub if nobody is left, and the owner knows that or need not be told.
func (r *room) closeIfEmpty(untold bool) bool {
	h := r.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.seats) > 0 || len(r.unsent) > 0 && !untold {
		return false
	}
	delete(h.rooms, r.address)
	h.entities.Return(r.share)
	h.listBytes.Add(-int64(r.list.Bytes()))
	return true
}

// news returns the frame that brings a member from the version that it has seen to the list's, or nil. One that
// has been given no list, or is further behind than the list remembers, gets all of it. The first list has the member itself.
func (r *room) news(key string, seen uint64, listed bool) (_ []byte, version uint64, _ *call.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	version = r.list.Version()
	if _, joined := r.list.Get(key); r.seats[key].refusal != nil || listed && seen == version || !listed && !joined {
		return nil, seen, r.seats[key].refusal
	}
	if listed && r.frames[seen] != nil {
		return r.frames[seen], version, nil
	}
	if diff, remembered := r.diff(seen, listed); remembered {
		f := frame(call.Event{Name: presence.Event, Data: presence.Encode(diff)})
		if r.frames == nil {
			r.frames = map[uint64][]byte{}
		}
		if len(r.frames) < maxSharedFrames {
			r.frames[seen] = f
		}
		return f, version, nil
	}
	if r.whole == nil {
		r.whole = frame(call.Event{Name: presence.Event, Data: presence.Encode(presence.Whole{Present: r.list.All()})})
	}
	return r.whole, version, nil
}

func (r *room) diff(seen uint64, listed bool) (presence.Diff, bool) {
	if !listed {
		return presence.Diff{}, false
	}
	return r.list.Since(seen)
}
