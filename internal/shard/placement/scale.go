package placement

import (
	"cmp"
	"maps"
	"slices"
)

// These are multiples of the mean load. Evening the counts stops below where giving up shards
// ends, and that is well below where it begins, so neither undoes the other.
const (
	// room is how busy a host may be made for the sake of even counts.
	room = 1.1
	// A host above trigger gives up shards until it is at goal.
	goal, trigger = 1.15, 1.25
	// bound is what no host should stay above. Even a small gain is worth a move that gets it there.
	bound = 1.3
)

// Scale is the hosts' loads during one round. Each plan that it makes is taken as carried out.
type Scale struct {
	meter *Meter
	// load is by UID, with each shard at the host where it will end up.
	load map[string]float64
	// takers may be given shards of some space that has load. They are sorted.
	takers []string
	// mean is what each of them would have, with the shards that need a home.
	mean, total float64
	// negligible is so little that all shards with that load come to a hundredth of the mean.
	negligible float64
	// unsettled says that some load is on its way to another host.
	unsettled bool
}

// Scale weighs the hosts of the spaces that m knows.
func (m *Meter) Scale(spaces []Space) *Scale {
	return m.weigh(spaces, func(r reading) float64 { return r.load })
}

func (m *Meter) weigh(spaces []Space, loadOf func(reading) float64) *Scale {
	sc := &Scale{meter: m, load: map[string]float64{}}
	takers, shards := map[string]bool{}, 0
	for _, s := range spaces {
		gauges := m.gauges(s)
		if gauges == nil {
			continue
		}
		p := plan{roster: newRoster(s)}
		for _, t := range p.takers {
			takers[t.UID] = true
		}
		shards += len(gauges)
		for i, shard := range s.Shards {
			if load := loadOf(gauges[i].reading); load > 0 {
				home := p.home(shard)
				sc.load[home] += load
				sc.unsettled = sc.unsettled || len(p.takers) > 0 && (shard.Moving || home == "")
			}
		}
	}
	sc.takers, sc.total = slices.Sorted(maps.Keys(takers)), sc.load[""]
	for _, uid := range sc.takers {
		sc.load[uid] += loadOf(m.fixed[uid])
		sc.total += sc.load[uid]
	}
	if len(takers) > 0 {
		sc.mean = sc.total / float64(len(takers))
		sc.negligible = sc.mean / 100 / float64(shards)
	}
	return sc
}

// gauges is nil for a space without load, or one that has been made anew with another count.
func (m *Meter) gauges(s Space) []gauge {
	if gauges := m.spaces[s.Name]; len(gauges) == len(s.Shards) {
		return gauges
	}
	return nil
}

func (sc *Scale) shift(load float64, from, to string) {
	sc.load[from] -= load
	sc.load[to] += load
}

// doubt is a difference between two loads that noise does not explain.
func (sc *Scale) doubt() float64 { return 3 * sc.meter.noise * sc.mean }

// lighter orders hosts by load.
func (sc *Scale) lighter(a, b *seat) int {
	return cmp.Or(cmp.Compare(sc.load[a.UID], sc.load[b.UID]), cmp.Compare(a.rank, b.rank))
}

// Plan is the function Plan, with regard to load. A shard that needs a home avoids a host that it
// would make too busy, and the counts are evened only with shards for which the taker has room.
func (sc *Scale) Plan(s Space, l Limits) []Move {
	gauges := sc.meter.gauges(s)
	if gauges == nil {
		return Plan(s, l)
	}
	p := plan{roster: newRoster(s), shards: s.Shards, scale: sc, gauges: gauges}
	return p.run(s, l)
}

// roomier returns a better home for a shard than the one that the counts have chosen, or nil. It
// is of the same version, so a rolling update moves each shard no more often than without load.
func (p *plan) roomier(shard int, chosen *seat) (other *seat) {
	sc := p.scale
	if sc == nil {
		return nil
	}
	load := p.gauges[shard].load
	if load <= sc.negligible || sc.load[chosen.UID]+load <= max(trigger*sc.mean, sc.meter.floor) {
		return nil
	}
	for _, t := range p.takers {
		if t.tier == chosen.tier && sc.load[t.UID] < sc.load[cmp.Or(other, chosen).UID] {
			other = t
		}
	}
	return other
}

// balanceUnderLoad is balance, less the moves for which there is no room.
func (p *plan) balanceUnderLoad(budget int, over, under []*seat, quotas []int) {
	stocks := map[*seat]*stock{}
	give := func(to *seat) bool {
		for _, from := range over {
			if from.count <= quotas[from.rank] {
				continue
			}
			if stocks[from] == nil {
				stocks[from] = p.newStock(from)
			}
			if shard, found := p.pick(stocks[from], from, to); found {
				p.move(shard, to.UID)
				from.count--
				to.count++
				return true
			}
		}
		return false
	}
	fuller := func(a, b *seat) int { return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(b.rank, a.rank)) }
	for budget > 0 && len(under) > 0 {
		slices.SortFunc(over, fuller)
		to := slices.MaxFunc(under, fuller)
		if to.count < quotas[to.rank] && give(to) {
			budget--
		} else {
			under = slices.DeleteFunc(under, func(t *seat) bool { return t == to })
		}
	}
}

// stock is the shards that a host can give, in two orders.
type stock struct {
	byNumber, byLoad []int
	given            map[int]bool
}

func (p *plan) newStock(from *seat) *stock {
	st := &stock{byNumber: from.settled, byLoad: slices.Clone(from.settled), given: map[int]bool{}}
	slices.SortStableFunc(st.byLoad, func(i, j int) int {
		a, b := p.gauges[i], p.gauges[j]
		return cmp.Or(cmp.Compare(min(a.rest, 1), min(b.rest, 1)), cmp.Compare(a.load, b.load))
	})
	return st
}

// first drops from a list those that have been given, and reports whether any is left.
func (st *stock) first(list *[]int) (shard int, found bool) {
	for len(*list) > 0 && st.given[(*list)[0]] {
		*list = (*list)[1:]
	}
	if len(*list) == 0 {
		return 0, false
	}
	return (*list)[0], true
}

// pick takes the next shard by number if that evens the load too, so a host that joins gets its
// share of the load with its share of the shards. Otherwise it takes the lightest, if there is room.
func (p *plan) pick(st *stock, from, to *seat) (shard int, found bool) {
	sc := p.scale
	giver, taker := sc.load[from.UID], sc.load[to.UID]
	if shard, found = st.first(&st.byNumber); found {
		st.byNumber = st.byNumber[1:]
		if g := p.gauges[shard]; g.rest == 0 && taker+g.load <= min(sc.mean, giver-g.load) {
			st.given[shard] = true
			return shard, true
		}
	}
	if shard, found = st.first(&st.byLoad); !found {
		return 0, false
	}
	g := p.gauges[shard]
	limit := max(room*sc.mean, giver)
	if sc.meter.gave[to.UID] {
		limit -= sc.doubt() // or each dip in its load would undo a move
	}
	fits := g.load <= sc.negligible || taker+g.load <= limit
	st.given[shard] = fits && g.rest == 0 || taker+g.load <= sc.meter.light()
	return shard, st.given[shard]
}
