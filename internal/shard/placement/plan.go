package placement

import (
	"cmp"
	"container/heap"
	"slices"
)

// Plan returns the moves to make now. It names no shard twice, and returns no
// move that changes nothing.
//
// Shards without a living owner, and those whose owner must give them up, are
// all placed at once. They go to the highest version, but to no host beyond
// twice its fair share while another could take them. A hand-off whose target
// can no longer accept is redirected, or called off.
//
// A balancing round then moves shards from the fullest host to the emptiest, until
// they are within one of each other. It waits while versions differ: in a rolling
// update each new worker inherits an old one's shards, so they move only once.
func Plan(s Space, l Limits) []Move {
	p := plan{roster: newRoster(s), shards: s.Shards}
	return p.run(s, l)
}

func (p *plan) run(s Space, l Limits) []Move {
	balancing := l.Balances(s)
	p.place(p.survey(balancing))
	if balancing {
		p.balance(allowance(l.Rate, len(s.Shards)) - p.handOffs)
	}
	return p.moves
}

type plan struct {
	*roster
	shards []Shard
	moves  []Move
	// handOffs counts those under way once the moves so far are applied.
	handOffs int
	// scale and gauges are nil in a plan that goes by counts alone.
	scale  *Scale
	gauges []gauge
}

// survey counts every shard at the host where it will end up, and returns those
// that need a taker. It returns none where there is no taker.
func (p *plan) survey(balancing bool) (homeless []int) {
	for i, shard := range p.shards {
		owner := p.byUID[shard.Owner]
		next := p.target(shard)
		switch {
		case next != nil && owner != nil:
			next.count++
			p.handOffs++
		case next != nil:
			// The owner died in mid hand-off, and the choice of its heir stands.
			next.count++
			p.move(i, next.UID)
		case owner != nil && p.retains(owner):
			owner.count++
			if shard.Moving {
				p.move(i, owner.UID)
			} else if balancing && owner.role == takes {
				owner.settled = append(owner.settled, i)
			}
		case len(p.takers) > 0:
			homeless = append(homeless, i)
			if owner != nil {
				p.handOffs++
			}
		default:
			releasing := owner != nil && shard.Moving && shard.Next == ""
			if shard.Owner != "" && !releasing {
				p.move(i, "")
			}
		}
	}
	return homeless
}

// target is the host to which the shard is moving, if that can still take it.
func (p *plan) target(shard Shard) *seat {
	if !shard.Moving {
		return nil
	}
	if next := p.byUID[shard.Next]; next != nil && next.role == takes {
		return next
	}
	return nil
}

func (p *plan) retains(owner *seat) bool {
	return owner.role == takes || owner.role == keeps || (owner.role == yields && len(p.takers) == 0)
}

func (p *plan) place(homeless []int) {
	if len(homeless) == 0 {
		return
	}
	takers := newQueue(slices.Clone(p.takers), func(a, b *seat) bool {
		if a.tier != b.tier && a.count < p.ceiling && b.count < p.ceiling {
			return a.tier < b.tier
		}
		return emptier(a, b)
	})
	p.moves = slices.Grow(p.moves, len(homeless))
	for _, shard := range homeless {
		if other := p.roomier(shard, takers.seats[0]); other != nil {
			other.count++
			heap.Init(takers)
			p.move(shard, other.UID)
		} else {
			p.move(shard, takers.shift(+1).UID)
		}
	}
}

// balance makes at most budget moves. Each goes from a host above its final
// count to one below, so no later round has to undo it.
func (p *plan) balance(budget int) {
	if budget <= 0 || len(p.takers) == 0 {
		return
	}
	quotas := p.quotas()
	var over, under []*seat
	for _, t := range p.takers {
		if t.count < quotas[t.rank] {
			under = append(under, t)
		} else {
			p.withholdHung(t, t.count-quotas[t.rank])
			over = append(over, t)
		}
	}
	if p.scale != nil {
		p.balanceUnderLoad(budget, over, under, quotas)
		return
	}
	givers := newQueue(over, func(a, b *seat) bool { return emptier(b, a) })
	receivers := newQueue(under, emptier)
	for budget > 0 && givers.Len() > 0 && receivers.Len() > 0 {
		from, to := givers.seats[0], receivers.seats[0]
		switch {
		case from.count == quotas[from.rank] || len(from.settled) == 0:
			heap.Pop(givers)
		case to.count == quotas[to.rank]:
			heap.Pop(receivers)
		default:
			p.move(from.settled[0], to.UID)
			from.settled = from.settled[1:]
			givers.shift(-1)
			receivers.shift(+1)
			budget--
		}
	}
}

// withholdHung takes the hung shards out of those that a host may give, but for as many as its surplus needs.
func (p *plan) withholdHung(from *seat, surplus int) {
	var hung []int
	from.settled = slices.DeleteFunc(from.settled, func(i int) bool {
		if p.shards[i].Hung {
			hung = append(hung, i)
		}
		return p.shards[i].Hung
	})
	needed := max(0, surplus-len(from.settled))
	from.settled = append(from.settled, hung[:min(needed, len(hung))]...)
}

// quotas returns each taker's even count, by rank. The remainder stays with those
// that have the most now, which takes the fewest moves.
func (p *plan) quotas() []int {
	slices.SortFunc(p.takers, func(a, b *seat) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.rank, b.rank))
	})
	total := 0
	for _, t := range p.takers {
		total += t.count
	}
	n := len(p.takers)
	quotas := make([]int, n)
	for i, t := range p.takers {
		quotas[t.rank] = total / n
		if i < total%n {
			quotas[t.rank]++
		}
	}
	return quotas
}

func (p *plan) move(shard int, to string) {
	p.moves = append(p.moves, Move{Shard: shard, To: to})
	if p.scale != nil {
		p.scale.shift(p.gauges[shard].load, p.home(p.shards[shard]), to)
	}
}

// home is the host that is to have a shard as things stand, or empty if the shard needs another.
func (p *plan) home(shard Shard) string {
	if next := p.target(shard); next != nil {
		return next.UID
	}
	if owner := p.byUID[shard.Owner]; owner != nil && p.retains(owner) {
		return owner.UID
	}
	return ""
}

func emptier(a, b *seat) bool {
	if a.count != b.count {
		return a.count < b.count
	}
	return a.rank < b.rank
}

// allowance is how many shards balancing may have in hand-off at one time.
func allowance(rate float64, shards int) int {
	// In floating point 0.29 * 100 is just short of 29.
	const slack = 1e-9
	return max(1, int(min(rate, 1)*float64(shards)+slack))
}
