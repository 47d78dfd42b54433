package entity

import "time"

// longTurn is how long a turn may run before it counts as hanging.
const longTurn = 500 * time.Millisecond

// Hangs reports whether a hand-off would be likely to wait for a handler, and so keep the other entities from
// their calls. A handler that has overrun or was left behind counts too, since its message is usually tried again.
func (s *Shard) Hangs() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if len(s.leftBehind) > 0 || now.Sub(s.overranAt) < s.rt.limits.CallTimeout {
		return true
	} else if !s.mayRun {
		return false
	}
	running := false
	for _, e := range s.entities {
		m := e.current
		if m != nil && m.stage != committing && now.Sub(m.began) >= longTurn {
			return true
		}
		running = running || m != nil
	}
	s.mayRun = running
	return false
}
