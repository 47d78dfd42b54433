package placement

import (
	"cmp"
	"maps"
	"slices"
)

// MaxShed is the most shards that move for load in one period, of all spaces together.
const MaxShed = 8

const (
	// clearGain is the share of a giver's load by which a taker must stay below it. With less,
	// the two would only change places, and noise would soon have them change back.
	clearGain = 0.15
	// worthwhile is the least load, as a share of the mean, for which a host begins to give up shards.
	worthwhile = 0.02
	// An exchange is looked for among so many of the giver's heaviest shards, and of the lightest takers.
	exchangeShards, exchangeTakers = 8, 3
)

// Shed is a move for load.
type Shed struct {
	Space string
	Move
}

// Shed returns the moves for load of the period that has just been observed, and takes them as made.
// They are from hosts that have been too busy for a while, in the spaces for which balances is true.
// There are none while a report is overdue, or while load is already on its way somewhere.
//
// Each step leaves every host that it adds to lighter than the giver was. So under a steady load
// the steps come to an end, and a shard that is too much for any host stays where it is.
func (m *Meter) Shed(spaces []Space, balances func(Space) bool) []Shed {
	var givers []string
	for _, uid := range m.takers {
		if m.busy[uid] >= patience {
			givers = append(givers, uid)
		}
	}
	if len(givers) == 0 || m.stale {
		return nil
	}
	sh := shedding{Scale: m.Scale(spaces), pieces: map[string][]*piece{}}
	if sh.unsettled || !slices.Equal(sh.takers, m.takers) {
		return nil
	}
	for _, s := range spaces {
		if balances(s) {
			sh.survey(s)
		}
	}
	givers = slices.DeleteFunc(givers, func(uid string) bool { return sh.load[uid] <= m.threshold(uid, sh.mean) })
	m.giving = map[string]bool{}
	for len(givers) > 0 && len(sh.moves) < MaxShed {
		from := slices.MaxFunc(givers, func(a, b string) int { return cmp.Compare(sh.load[a], sh.load[b]) })
		if sh.load[from] > goal*sh.mean && (sh.giveOne(from) || sh.exchange(from)) {
			m.giving[from] = true
		} else {
			givers = slices.DeleteFunc(givers, func(uid string) bool { return uid == from })
		}
	}
	return sh.moves
}

// shedding is one call of Shed.
type shedding struct {
	*Scale
	// pieces are the shards that may move, by owner. One that rests has moved in this call.
	pieces map[string][]*piece
	moves  []Shed
}

// piece is a shard with load.
type piece struct {
	*gauge
	space  string
	shard  int
	takers []*seat
}

// step is a move that is being considered.
type step struct {
	*piece
	from, to string
}

func (sh *shedding) survey(s Space) {
	r := newRoster(s)
	gauges := sh.meter.gauges(s)
	for i := range gauges {
		g, shard := &gauges[i], s.Shards[i]
		if owner := r.byUID[shard.Owner]; g.load > sh.negligible && g.rest == 0 && !shard.Hung && owner != nil && owner.role == takes && len(r.takers) > 1 {
			sh.pieces[owner.UID] = append(sh.pieces[owner.UID], &piece{g, s.Name, i, r.takers})
		}
	}
}

// limit is the most that a host may have after it has taken load from a giver.
func (sh *shedding) limit(from string) float64 {
	giver := sh.load[from]
	limit := max(giver-max(clearGain*giver, sh.doubt()), min(goal*sh.mean, giver-max(worthwhile*sh.mean, sh.doubt())))
	if giver > bound*sh.mean {
		limit = max(limit, min(bound*sh.mean, giver-sh.negligible-sh.doubt()))
	}
	return limit
}

// lightest returns the taker with the least load for a piece, other than its owner.
func (sh *shedding) lightest(p *piece, owner string) string {
	var best *seat
	for _, t := range p.takers {
		if t.UID != owner && (best == nil || sh.lighter(t, best) < 0) {
			best = t
		}
	}
	return best.UID
}

// giveOne moves the shard that leaves the giver and its taker most even.
// One that alone is more than the mean goes only if no other can.
func (sh *shedding) giveOne(from string) bool {
	giver, limit := sh.load[from], sh.limit(from)
	var best step
	var bestPeak, spare float64
	for _, p := range sh.pieces[from] {
		to := sh.lightest(p, from)
		if p.rest > 0 || sh.load[to]+p.load > limit {
			continue
		}
		spare += p.load
		peak := max(giver-p.load, sh.load[to]+p.load)
		if p.load > sh.mean {
			peak += giver
		}
		if best.piece == nil || peak < bestPeak {
			best, bestPeak = step{p, from, to}, peak
		}
	}
	crosses := giver > bound*sh.mean && giver-spare <= bound*sh.mean
	if spare < worthwhile*sh.mean && !crosses {
		return false
	}
	sh.take(best)
	return true
}

// exchange moves a shard for which no taker has room, to one that can make room by passing others on.
func (sh *shedding) exchange(from string) bool {
	limit, pieces := sh.limit(from), sh.heaviestFirst(from)
	for _, p := range pieces[:min(exchangeShards, len(pieces))] {
		if p.load < worthwhile*sh.mean {
			break
		}
		takers := slices.DeleteFunc(slices.Clone(p.takers), func(t *seat) bool { return t.UID == from })
		slices.SortFunc(takers, sh.lighter)
		for _, to := range takers[:min(exchangeTakers, len(takers))] {
			if steps := sh.makeRoom(step{p, from, to.UID}, limit); steps != nil {
				sh.begin(steps)
				return true
			}
		}
	}
	return false
}

// makeRoom returns first and the steps that then bring its taker within limit, or nil.
func (sh *shedding) makeRoom(first step, limit float64) []step {
	if first.load > limit {
		return nil
	}
	before := sh.load
	sh.load = maps.Clone(before)
	defer func() { sh.load = before }()
	steps, host := []step{first}, first.to
	sh.shift(first.load, first.from, host)
	for _, p := range sh.heaviestFirst(host) {
		if to := sh.lightest(p, host); sh.load[host] > limit && sh.load[to]+p.load <= limit {
			steps = append(steps, step{p, host, to})
			sh.shift(p.load, host, to)
		}
	}
	if sh.load[host] > limit {
		return nil
	}
	return steps
}

// begin takes as many steps of an exchange as the period has left. The taker
// then goes on as a giver, and the first shard rests until that is surely over.
func (sh *shedding) begin(steps []step) {
	left := MaxShed - len(sh.moves)
	for _, s := range steps[:min(left, len(steps))] {
		sh.take(s)
	}
	if first := steps[0]; len(steps) > left {
		sh.meter.busy[first.to], sh.meter.giving[first.to] = patience, true
		first.rest += int32(2 * len(steps) / MaxShed)
	}
}

func (sh *shedding) heaviestFirst(uid string) []*piece {
	pieces := slices.DeleteFunc(sh.pieces[uid], func(p *piece) bool { return p.rest > 0 })
	slices.SortStableFunc(pieces, func(a, b *piece) int { return cmp.Compare(b.load, a.load) })
	sh.pieces[uid] = pieces
	return pieces
}

func (sh *shedding) take(s step) {
	s.rest, sh.meter.gave[s.from] = restFor, true
	sh.shift(s.load, s.from, s.to)
	sh.moves = append(sh.moves, Shed{s.space, Move{Shard: s.shard, To: s.to}})
}
