package entity

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
)

// expiry is when an entity is to be removed, or zero for never. used is set where
// that follows from the type's TTL, and is the time of the command.
type expiry struct{ at, used int64 }

// underTTL returns x as the type's TTL of today has it. A deploy can put an expiry off
// or lift it, and never brings it forward, since that would delete what was promised longer.
func underTTL(x store.Extra, ttl time.Duration) store.Extra {
	if x.Used != 0 && ttl == 0 {
		x.Expires, x.Used = 0, 0
	} else if x.Used != 0 {
		x.Expires = max(x.Expires, x.Used+ttl.Milliseconds())
	}
	return x
}

// expired reports whether the entity's time is up.
func (x *extra) expired(now time.Time) bool { return x.Expires != 0 && x.Expires <= now.UnixMilli() }

// expireEntity removes an entity whose time is up, ahead of the turn that found it so.
func (s *Shard) expireEntity(e *entity) {
	p := removal(e)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entities[e.id] == e && s.hand(e, &store.Write{ID: e.id}, p, 0, hookWrite{e, e.Version, p}) {
		s.vanish(e)
	}
}
