package storage

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// Work is counted in fields. These say what else costs as much, and how it is spent.
const (
	// shardWork is what a step in a shard costs before its first field.
	shardWork = 8
	// footprintFields is how many fields of a footprint are the work of one.
	footprintFields = 8
	// tripWork is about the most for one round trip, during which a server does nothing else.
	tripWork = 1024
	// The first step in each shard is between these.
	leastStep, mostStep = 8, 512
	// entriesAtOnce is fewer, since index entries are moved whole.
	entriesAtOnce = 128
	// suspects is how many shards are read first for seeming large, and how many more for having had the largest entities.
	suspects = 8
)

// A Census measures what spaces store, with bounded work. It is not for concurrent use.
//
// It takes a first step in every shard, which is a fair sample of that. If the budget is enough it then reads
// the rest. If not, it reads whole those shards that are most likely to hide a large entity, and then those
// that it has not read for longest. So each census looks where the earlier ones did not, and keeps what they found.
type Census struct {
	Store Store
	// Budget is the work after the first steps. Those take up to four times as much, where the shards are very many.
	Budget int

	taken int
	// lastWhole is the number of the last census that read to its end a shard which takes several steps.
	lastWhole map[record.ShardKey]int
	// hadLargest has the shards of the last census's largest entities, of those that stood out.
	hadLargest []record.ShardKey
}

// SpaceSize is what one space stores. The first three fields are the question, and the rest is the answer.
type SpaceSize struct {
	Prefix  string
	Shards  int
	Indexed bool

	// Kinds has the bytes of names and values, by the kinds' words.
	Kinds map[string]int64
	// visited counts the shards behind those.
	visited int
}

// EntitySize is all that is stored under one id.
type EntitySize struct {
	Prefix, ID string
	Bytes      int64
	shard      record.ShardKey
}

// Sizes is the result of a census, beside its spaces' Kinds.
type Sizes struct {
	// Largest has up to admin.MaxTop entities, largest first.
	Largest []EntitySize
	// Whole counts the shards that were read to their end.
	Shards, Whole int
	// Work is set even if the census has failed.
	Work int
}

// round is one census under way.
type round struct {
	*Census
	Sizes
	// open has the shards of which a part was read.
	open []*shardCount
	// floor is the size that an entity must exceed to be among the largest.
	floor int64
}

// Take takes a census, and fills in the spaces.
func (c *Census) Take(ctx context.Context, spaces []*SpaceSize) (Sizes, error) {
	if c.taken++; c.lastWhole == nil {
		c.lastWhole = map[record.ShardKey]int{}
	}
	r := &round{Census: c}
	if err := r.read(ctx, spaces); err != nil {
		return Sizes{Work: r.Work}, err
	}
	for _, s := range r.open {
		r.close(s)
		if s.whole() {
			c.lastWhole[s.key] = c.taken
		}
	}
	for _, space := range spaces {
		for word, bytes := range space.Kinds {
			space.Kinds[word] = int64(float64(bytes) * (float64(space.Shards) / float64(space.visited)))
		}
	}
	r.rank()
	c.hadLargest = nil
	for _, e := range r.Largest[:min(len(r.Largest), suspects)] {
		if len(r.Largest) < admin.MaxTop || e.Bytes > 2*r.Largest[admin.MaxTop-1].Bytes {
			c.hadLargest = append(c.hadLargest, e.shard)
		}
	}
	return r.Sizes, nil
}

func (r *round) read(ctx context.Context, spaces []*SpaceSize) error {
	for _, space := range spaces {
		r.Shards += space.Shards
	}
	first := min(max(r.Budget/4/max(r.Shards, 1), leastStep), mostStep)
	for i, space := range spaces {
		// What one space leaves of its share goes to those after it.
		if err := r.begin(ctx, space, first, r.Work+max(4*r.Budget-r.Work, 0)/(len(spaces)-i)); err != nil {
			return err
		}
	}
	left, end := 0, r.Work+r.Budget
	for _, s := range r.open {
		left += s.workLeft()
	}
	if left > r.Budget {
		if err := r.takeFootprints(ctx, r.Work+r.Budget*2/3); err != nil {
			return err
		}
	}
	r.prioritize()
	// No shard gets more than a part of the budget until all have had their turn.
	for _, share := range []int{r.Budget / 8, r.Budget} {
		for _, s := range r.open {
			for until := min(r.Work+share, end); !s.whole() && r.Work < until; {
				if err := r.step(ctx, []*shardCount{s}, mostStep); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// begin takes the first step in each shard of a space, or in as many as it can until the work reaches end.
func (r *round) begin(ctx context.Context, space *SpaceSize, work, end int) error {
	space.Kinds, space.visited = map[string]int64{}, 0
	start := r.taken * 7919 // a prime, so that each census leaves out other shards
	for n := 1; space.visited < space.Shards && (space.visited == 0 || r.Work < end); {
		batch := make([]*shardCount, min(n, space.Shards-space.visited))
		for i := range batch {
			key := r.Store.ShardKey(space.Prefix, (start+space.visited+i)%space.Shards)
			batch[i] = &shardCount{key: key, space: space, kinds: map[byte]int64{}, entities: map[string]entityCount{}}
			if space.Indexed {
				batch[i].nextEntry = string(record.KindIndex) + ":"
			}
		}
		before := r.Work
		if err := r.step(ctx, batch, work); err != nil {
			return err
		}
		space.visited += len(batch)
		for _, s := range batch {
			if s.whole() {
				r.close(s)
			} else {
				r.open = append(r.open, s)
			}
		}
		// The shards of a space are alike, so these tell how many the next round trip can take.
		n = min(max(tripWork*len(batch)/(r.Work-before), 1), 2*n)
	}
	return nil
}

// step reads on in some shards of one space, which are all at their start, or are only one.
func (r *round) step(ctx context.Context, shards []*shardCount, work int) error {
	var steps []Weighing
	var looks []Look
	limit := min(work, entriesAtOnce)
	for _, s := range shards {
		if s.passed < 1 {
			steps = append(steps, Weighing{Shard: s.key, Cursor: s.cursor, Work: work})
		}
		if s.nextEntry != "" {
			looks = append(looks, Look{Shard: s.key, Ranges: s.entryRanges(limit)})
		}
	}
	r.Work += shardWork * len(shards)
	if len(steps) > 0 {
		weighed, err := r.Store.Weigh(ctx, steps)
		if err != nil {
			return err
		}
		for i, w := range weighed {
			r.Work += shards[i].addFields(w)
		}
	}
	if len(looks) > 0 {
		reads, err := r.Store.Peek(ctx, looks)
		if err != nil {
			return err
		}
		for i, read := range reads {
			r.Work += shards[i].addEntries(read.Ranged, limit)
		}
	}
	return nil
}

// takeFootprints asks for those of the open shards until the work reaches end.
// A footprint shows a large state that the sample of its shard has missed.
func (r *round) takeFootprints(ctx context.Context, end int) error {
	fields := func(s *shardCount) int { return int(s.scaled(int64(s.fields))) }
	waiting := slices.DeleteFunc(slices.Clone(r.open), func(s *shardCount) bool { return fields(s) > MaxFootprintFields })
	for len(waiting) > 0 && r.Work < end {
		var keys []record.ShardKey
		work := 0
		for len(keys) < len(waiting) && work < tripWork/2 {
			s := waiting[len(keys)]
			keys, work = append(keys, s.key), work+shardWork+fields(s)/footprintFields
		}
		footprints, err := r.Store.Footprints(ctx, keys)
		if err != nil {
			return err
		}
		if slices.Max(footprints) == 0 {
			work = shardWork * len(keys) // the store has visited no field
		}
		r.Work += work
		for i, bytes := range footprints {
			waiting[i].footprint = bytes
		}
		waiting = waiting[len(keys):]
	}
	return nil
}

// prioritize puts the open shards in the order in which they are read on.
func (r *round) prioritize() {
	// Footprints are compared with footprints, and estimates with estimates.
	type peers struct {
		space     *SpaceSize
		footprint bool
	}
	sizes := map[peers][]int64{}
	for _, s := range r.open {
		p := peers{s.space, s.footprint > 0}
		sizes[p] = append(sizes[p], s.size())
	}
	for _, list := range sizes {
		slices.Sort(list)
	}
	for _, s := range r.open {
		s.excess = s.size()
		if list := sizes[peers{s.space, s.footprint > 0}]; len(list) > suspects {
			s.excess -= list[len(list)/2]
		}
	}
	slices.SortStableFunc(r.open, func(a, b *shardCount) int { return cmp.Compare(b.excess, a.excess) })
	// The suspects and the earlier finds alternate, so that neither uses up the budget.
	turns := make(map[*shardCount]int, len(r.open))
	for i, s := range r.open {
		turns[s] = 2*suspects + r.lastWhole[s.key]
		if i < suspects && s.excess > s.size()/8 {
			turns[s] = 2*i + 1
		}
		if found := slices.Index(r.hadLargest, s.key); found >= 0 {
			turns[s] = min(turns[s], 2*found)
		}
	}
	slices.SortStableFunc(r.open, func(a, b *shardCount) int { return cmp.Compare(turns[a], turns[b]) })
}

// close adds what was seen of a shard to the result.
func (r *round) close(s *shardCount) {
	s.addTo(s.space.Kinds)
	if s.whole() {
		r.Whole++
	}
	for id, e := range s.entities {
		if bytes := s.estimate(e); bytes >= r.floor {
			r.Largest = append(r.Largest, EntitySize{Prefix: s.space.Prefix, ID: id, Bytes: bytes, shard: s.key})
		}
	}
	if len(r.Largest) > 16*admin.MaxTop {
		r.rank()
		r.floor = r.Largest[admin.MaxTop-1].Bytes
	}
}

func (r *round) rank() {
	slices.SortFunc(r.Largest, func(a, b EntitySize) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Prefix, b.Prefix), cmp.Compare(a.ID, b.ID))
	})
	r.Largest = r.Largest[:min(len(r.Largest), admin.MaxTop)]
}
