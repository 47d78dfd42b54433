package worker

import (
	"math"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

const (
	heatSets, heatWays = 256, 8
	// heatSeconds is how many seconds are counted, of which the last is under way.
	heatSeconds = 6
)

// heat counts the recent calls of a worker's busiest entities, in a fixed number of places.
//
// An entity's hash picks a set, and each set runs the Space-Saving algorithm: a newcomer takes the
// place with the least weight, and inherits that. So an entity with more than an eighth of its set's
// calls keeps its place, however many others pass through. What is reported is only what
// was counted since an entity took its place, and so is never too high.
type heat struct {
	began time.Time
	sets  [heatSets]heatSet
}

type heatSet struct {
	mu     sync.Mutex
	second int64
	// These are apart from the places so that a search reads two cache lines. A weight halves each second.
	hashes  [heatWays]uint64
	weights [heatWays]float64
	places  [heatWays]heatPlace
}

type heatPlace struct {
	prefix string
	// id is a copy, whose array the next entity uses again.
	id []byte
	// calls is a ring, by second.
	calls [heatSeconds]uint32
}

func newHeat() *heat { return &heat{began: time.Now()} }

// count adds calls to an entity.
func (h *heat) count(prefix, id string, calls int) {
	// Two entities whose 64 bits agree would be counted as one, which is too rare to check for.
	hash := xxhash.Sum64String(id) + 31*xxhash.Sum64String(prefix)
	second := int64(time.Since(h.began) / time.Second)
	// The low bits pick an id's shard, so those of one worker's ids are not even.
	s := &h.sets[(hash>>32)%heatSets]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(second)
	way := s.place(hash, prefix, id)
	s.weights[way] += float64(calls)
	s.places[way].calls[s.second%heatSeconds] += uint32(calls)
}

func (s *heatSet) place(hash uint64, prefix, id string) (way int) {
	for i := range heatWays {
		if s.hashes[i] == hash {
			return i
		} else if s.weights[i] < s.weights[way] {
			way = i
		}
	}
	s.hashes[way] = hash
	s.places[way] = heatPlace{prefix: prefix, id: append(s.places[way].id[:0], id...)}
	return way
}

// advance forgets what is too old in a second. Those who use a set do that, so it needs no goroutine.
func (s *heatSet) advance(second int64) {
	passed := second - s.second
	if passed <= 0 {
		return
	}
	for i := range heatWays {
		s.weights[i] = math.Ldexp(s.weights[i], -int(passed))
		for n := range min(passed, heatSeconds) {
			s.places[i].calls[(second-n)%heatSeconds] = 0
		}
	}
	s.second = second
}

// hottest lists the entities by their prefixes.
func (h *heat) hottest() []admin.HotEntity {
	age := time.Since(h.began)
	window := ((heatSeconds-1)*time.Second + age%time.Second).Seconds()
	found, floor := make([]admin.HotEntity, 0, 2*admin.MaxTop+heatWays), 0.0
	for i := range h.sets {
		s := &h.sets[i]
		s.mu.Lock()
		s.advance(int64(age / time.Second))
		for _, p := range &s.places {
			calls := 0.0
			for _, n := range p.calls {
				calls += float64(n)
			}
			if rate := calls / window; rate > floor {
				found = append(found, admin.HotEntity{Type: p.prefix, ID: string(p.id), CallsPerSecond: rate})
			}
		}
		s.mu.Unlock()
		if len(found) >= 2*admin.MaxTop {
			found = admin.Hottest(found, admin.MaxTop)
			floor = found[admin.MaxTop-1].CallsPerSecond
		}
	}
	return admin.Hottest(found, admin.MaxTop)
}
