package watch

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// An attendee is a viewer's part in its entity's room.
type attendee struct {
	says atomic.Pointer[[]byte] // what Say has left

	room   *room // nil until it has joined
	member presence.Member
	// seen is the version of the room's list that it has been given, if listed says that it has been given one.
	seen   uint64
	listed bool
}

// Say makes the viewer a member of its entity with this JSON as its data, or changes that.
// Of several calls in quick succession only the last may count.
func (v *Viewer) Say(data []byte) {
	v.says.Store(&data)
	v.rouse()
}

// Key names the viewer among the members, once it has been given a list of them.
func (v *Viewer) Key() string { return v.member.Key }

// attend announces what the viewer has said, and writes what has changed in the room.
// Both need a permit. One that was given while the entity was absent will do, or each move of a cursor there would cost a read.
func (v *Viewer) attend(ctx context.Context, write func(frames [][]byte) error, quiet *time.Timer) error {
	v.adopt()
	if v.says.Load() != nil || v.room != nil && v.member.Caller != v.req.Caller {
		v.begun = 0
		if err := v.awaitPermit(ctx, write, quiet); err != nil {
			return err
		}
		if err := v.announce(); err != nil {
			return err
		}
	}
	if v.room == nil {
		return nil
	}
	frame, version, err := v.room.news(v.member.Key, v.seen, v.listed)
	if err != nil {
		return err
	} else if frame == nil {
		return nil
	}
	v.pending, v.seen, v.listed, v.begun = [][]byte{frame}, version, true, 0
	v.holdPending(true)
	return v.deliver(ctx, write, quiet)
}

func (v *Viewer) announce() error {
	m := v.member
	m.Caller = v.req.Caller
	if said := v.says.Swap(nil); said != nil {
		m.Data = *said
	}
	if v.room != nil && m.Caller == v.member.Caller && bytes.Equal(m.Data, v.member.Data) {
		return nil
	}
	r, m, err := v.topic.hub.seat(v.topic.address, m, v.rouse)
	if err != nil {
		return err
	}
	v.room, v.member = r, m
	return nil
}

func (v *Viewer) depart() {
	if v.room != nil {
		v.room.unseat(v.member.Key)
	}
}
