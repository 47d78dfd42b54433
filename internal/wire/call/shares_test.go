package call

import (
	"strconv"
	"testing"
)

const testLimit = 2048

// spread is the i-th of many calls to one worker, each to an entity of its own.
func spread(worker string, i int) Party {
	return Party{Worker: worker, Type: "t", Shard: i % 64, ID: strconv.Itoa(i)}
}

// offer makes n calls that are never answered, and returns those that were admitted.
func offer(s *Shares, n int, amount int64, party func(i int) Party) (held []Share) {
	for i := range n {
		if share, ok := s.Take(amount, func() Party { return party(i) }); ok {
			held = append(held, share)
		}
	}
	return held
}

func TestEvenLoadGetsExactlyTheLimit(t *testing.T) {
	for name, party := range map[string]func(int) Party{
		"one worker":    func(i int) Party { return spread("w", i) },
		"three workers": func(i int) Party { return spread(strconv.Itoa(i%3), i) },
		"one entity":    func(int) Party { return Party{} },
	} {
		for _, limit := range []int{1, 4, 100, testLimit} {
			if got := len(offer(&Shares{Limit: int64(limit)}, 3*limit, 1, party)); got != limit {
				t.Errorf("%s got %d of %d", name, got, limit)
			}
		}
	}
}

func TestAStuckPartyLeavesRoomForItsNeighbours(t *testing.T) {
	healthy := func(i int) Party { return spread("w", i) }
	for name, stuck := range map[string]func(int) Party{
		"a worker":     func(i int) Party { return spread("frozen", i) },
		"five workers": func(i int) Party { return spread(strconv.Itoa(i%5), i) },
		"a worker with hot entities and many types": func(i int) Party {
			return Party{Worker: "frozen", Type: strconv.Itoa(i % 2 * i % 200), Shard: i % 4 / 2 * i % 64, ID: strconv.Itoa(i % 8 / 4 * i)}
		},
		"a type":       func(i int) Party { return Party{Worker: "w", Type: "stuck", Shard: i % 64, ID: strconv.Itoa(i)} },
		"a shard":      func(i int) Party { return Party{Worker: "w", Type: "t", ID: "stuck" + strconv.Itoa(i)} },
		"two entities": func(i int) Party { return Party{Worker: "w", Type: "t", Shard: i % 2, ID: "stuck"} },
		"a caller":     func(i int) Party { p := spread("w", i); p.Caller = "greedy"; return p },
	} {
		for _, amount := range []int64{1, 1 << 20} {
			s := &Shares{Limit: testLimit * amount}
			held := offer(s, 10*testLimit, amount, stuck)
			if len(held) < testLimit || len(held) > testLimit*7/4 {
				t.Errorf("%s holds %d of %d", name, len(held), testLimit)
			}
			others := offer(s, 100, amount, func(i int) Party { return healthy(64*i + 2 + i%62) })
			if len(others) != 100 {
				t.Errorf("beside %s, %d of 100 calls were admitted", name, len(others))
			}
			for _, share := range append(held, others...) {
				s.Return(share)
			}
			if !s.Idle() || len(s.tallies) > 0 {
				t.Errorf("after %s, %d and %d tallies are left", name, s.held.Load(), len(s.tallies))
			}
		}
	}
}

func TestSharesEndAtTwiceTheLimit(t *testing.T) {
	s := &Shares{Limit: testLimit}
	offer(s, testLimit, 1, func(int) Party { return Party{} })
	offer(s, 10*testLimit, 1, func(i int) Party { return Party{Worker: strconv.Itoa(i)} })
	if held := s.held.Load(); held > 2*testLimit {
		t.Errorf("%d are held", held)
	}
}
