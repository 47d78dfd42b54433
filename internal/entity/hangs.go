package entity

import (
	"context"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
)

// longTurn is how long a turn may run before it counts as hanging. A wait for a lull looks every lullPoll.
const longTurn, lullPoll = 500 * time.Millisecond, 10 * time.Millisecond

// Turns reports whether a handler is running, and whether one hangs, so that a hand-off would be likely to wait for it and keep the
// other entities from their calls. A handler that has overrun or was left behind hangs too, since its message is usually tried again.
func (s *Shard) Turns() (runs, hangs bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if len(s.leftBehind) > 0 || now.Sub(s.overranAt) < s.rt.limits.CallTimeout {
		return true, true
	} else if !s.mayRun {
		return false, false
	}
	busy := false
	for _, e := range s.entities {
		m := e.current
		if m != nil && m.stage != committing {
			if runs = true; now.Sub(m.began) >= longTurn {
				return true, true
			}
		}
		busy = busy || m != nil
	}
	s.mayRun = busy
	return runs, false
}

// AwaitLull waits, while the shard serves, until no handler runs or one hangs. It gives up once those that were running at first have done either.
func (s *Shard) AwaitLull(ctx context.Context) {
	for until := time.Now().Add(longTurn); pause.For(ctx, lullPoll) && time.Now().Before(until); {
		if runs, hangs := s.Turns(); hangs || !runs {
			return
		}
	}
}
