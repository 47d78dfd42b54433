package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	presenceEvery = 50 * time.Millisecond
	// The cluster's own commands come in rounds, so two equal spans can differ by this share.
	restingNoise = 0.1
)

// presence counts Redis's commands while the members of a room are still, and while each keeps changing its presence.
func (s *stage) presence(ctx context.Context) error {
	if err := s.openRooms(ctx); err != nil {
		return err
	}
	if err := s.fill(ctx, 1, 0); err != nil {
		return err
	}
	c := newCrowd(ctx)
	defer c.close()
	at := func(position int) []byte {
		return fmt.Appendf(nil, `{"id":1,"op":"watch","type":"room","entity":"0","presence":%d}`, position)
	}
	n, moves := s.options.sockets.members, int(s.options.duration/presenceEvery)
	members := make([]*socket, n)
	// joined counts the members that have seen all the others, and arrived those that have seen them all at their last position.
	var joined, arrived atomic.Int64
	for i := range members {
		var list roster
		var err error
		members[i], err = c.join(s.gateway.URL, at(0), func(frame []byte) error {
			wasWhole, wasLast := len(list.positions) == n, list.count(moves) == n
			err := list.apply(frame)
			if !wasWhole && len(list.positions) == n {
				joined.Add(1)
			}
			if !wasLast && list.count(moves) == n {
				arrived.Add(1)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	all := func(count *atomic.Int64, what string) error {
		err := await(c.ctx, func(context.Context) error {
			if got := count.Load(); got < int64(n) {
				return fmt.Errorf("%d of %d members have seen %s", got, n, what)
			}
			return nil
		})
		return cmp.Or(context.Cause(c.ctx), err)
	}
	if err := all(&joined, "all the others"); err != nil {
		return err
	}
	pause(ctx, 2*time.Second) // for the cluster to settle after its start
	still, err := s.commandRate(ctx, func() error { pause(ctx, s.options.duration); return nil })
	if err != nil {
		return err
	}
	moving, err := s.commandRate(ctx, func() error {
		for position := 1; position <= moves && pause(c.ctx, presenceEvery); position++ {
			for _, m := range members {
				if err := m.write(at(position)); err != nil {
					return err
				}
			}
		}
		return all(&arrived, "every last change")
	})
	if err != nil {
		return err
	}
	s.note(fmt.Sprintf("Redis's commands a second during %d changes", n*moves), fmt.Sprintf("%.0f, and %.0f with none", moving, still),
		"the same", moving <= still*(1+restingNoise))
	return nil
}

// A roster is what one watcher knows of who is present.
type roster struct{ positions map[string]int }

func (r *roster) count(position int) (n int) {
	for _, p := range r.positions {
		if p == position {
			n++
		}
	}
	return n
}

func (r *roster) apply(frame []byte) error {
	var messages []struct {
		Event string
		Data  struct {
			Present, Set []struct {
				Key  string
				Data int
			}
			Gone []string
		}
	}
	if !bytes.HasPrefix(frame, []byte("[")) {
		frame = fmt.Appendf(nil, "[%s]", frame)
	}
	if err := json.Unmarshal(frame, &messages); err != nil {
		return err
	}
	for _, m := range messages {
		if m.Event == "" || len(m.Data.Gone) > 0 {
			return fmt.Errorf("a member has been refused or dropped: %.300s", frame)
		}
		if m.Data.Present != nil || r.positions == nil {
			r.positions = map[string]int{}
		}
		for _, member := range append(m.Data.Present, m.Data.Set...) {
			r.positions[member.Key] = member.Data
		}
	}
	return nil
}
