package storage

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Nothing lists the messages of one sender, or the delayed ones and the dead letters for one receiver. An erasure is rare
// and a send is not, so it is the erasure that pays, with a pass over the names of all. Each read of that pass is small.
const (
	shardsPerPass, namesPerPass = 64, 256
	// MaxFound is how many messages one search gives for one entity.
	MaxFound = 4096
)

// Where a shard's messages lie. A message moves only from one of these to a later one, unless an operator retries it.
var (
	delayedSends = Range{Place: record.Due, Min: record.DelayedBand, Max: record.IntentBand - 1}
	queuedSends  = Range{Place: record.Queue}
	deadSends    = Range{Place: record.Due, Min: math.MinInt64, Max: -1}
)

// eachName passes over a range in some shards. A name that is there throughout comes at least once.
func eachName(ctx context.Context, s Peeker, shards []record.ShardKey, r Range, visit func(shard record.ShardKey, names []string) error) error {
	r.Limit = namesPerPass
	for some := range slices.Chunk(shards, shardsPerPass) {
		scans := make([]*scan, len(some))
		for i, shard := range some {
			scans[i] = newScan(shard, r, bookmark{})
		}
		for len(scans) > 0 {
			if err := runScans(ctx, s.Peek, scans...); err != nil {
				return err
			}
			var next []*scan
			for _, sc := range scans {
				names := make([]string, len(sc.found))
				for i, b := range sc.found {
					names[i] = b.name
				}
				if err := visit(sc.shard, names); err != nil {
					return err
				}
				if sc.more && len(names) > 0 {
					next = append(next, newScan(sc.shard, r, sc.found[len(names)-1]))
				}
			}
			scans = next
		}
	}
	return nil
}

// eachEntry passes over the messages of some shards that have not ended. One that falls due meanwhile can come twice.
func eachEntry(ctx context.Context, s Peeker, shards []record.ShardKey, visit func(record.ShardKey, record.Entry) error) error {
	for _, r := range []Range{delayedSends, queuedSends} {
		err := eachName(ctx, s, shards, r, func(shard record.ShardKey, names []string) error {
			for _, name := range names {
				e := record.Entry(name)
				if r == delayedSends {
					e = record.DelayedEntry(name)
				}
				if e.Done() {
					continue
				} else if err := visit(shard, e); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Unsent returns the first of an entity's messages that have not ended and that pass a test, and counts them all.
func Unsent(ctx context.Context, s Peeker, shard record.ShardKey, id string, limit int, test func(record.Entry) bool) (first []record.Entry, total int, _ error) {
	err := eachEntry(ctx, s, []record.ShardKey{shard}, func(_ record.ShardKey, e record.Entry) error {
		if e.From() == id && test(e) && !slices.Contains(first, e) {
			if total++; len(first) < limit {
				first = append(first, e)
			}
		}
		return nil
	})
	return first, total, err
}

// HasReceipts reports whether some receiver has yet to drop the receipt of one of an entity's messages.
func HasReceipts(ctx context.Context, s Peeker, shard record.ShardKey, id string) (has bool, _ error) {
	r := Range{Place: record.Queue}
	r.From, r.Before = record.DoneEntries()
	err := eachName(ctx, s, []record.ShardKey{shard}, r, func(_ record.ShardKey, names []string) error {
		has = has || slices.ContainsFunc(names, func(name string) bool { return record.Entry(name).From() == id })
		return nil
	})
	return has, err
}

// Inbound is a message or a dead letter that one entity has for another.
type Inbound struct {
	Sender call.Member
	ID     string
}

// An InboundSearch finds what other entities have for some, or for a transaction with a step of theirs.
type InboundSearch struct {
	Store Peeker
	View  *record.View
	// Until has the entities, each with the latest time at which a message to be found was made, in Unix milliseconds.
	Until map[call.Member]int64
	// Found has up to MaxFound for each.
	Found map[call.Member][]Inbound
}

func (q *InboundSearch) shards() (shards []record.ShardKey) {
	for _, prefix := range slices.Sorted(maps.Keys(q.View.Spaces)) {
		// What a type had sent before it became a local region has no owner.
		for n := 0; n < len(q.View.Spaces[prefix].Shards) && !q.View.Spaces[prefix].Shape.IsLocal(); n++ {
			shards = append(shards, q.Store.ShardKey(prefix, n))
		}
	}
	return shards
}

func (q *InboundSearch) note(shard record.ShardKey, from, id string, to record.Address) {
	t := q.View.Types[to.Type]
	if t == nil || to.Service {
		return
	}
	prefix, _ := shard.Split()
	receiver, in := call.Member{Prefix: t.Prefix, ID: to.ID}, Inbound{call.Member{Prefix: prefix, ID: from}, id}
	until, wanted := q.Until[receiver]
	if wanted && in.Sender != receiver && record.MadeAt(id) <= until && len(q.Found[receiver]) < MaxFound {
		q.Found[receiver] = append(q.Found[receiver], in)
	}
}

// read notes the receivers of some stored messages. One that is damaged has none that could be known.
func (q *InboundSearch) read(ctx context.Context, shard record.ShardKey, fields []string) error {
	for few := range slices.Chunk(fields, deadAtOnce) {
		found, err := q.Store.Peek(ctx, []Look{{Shard: shard, Gets: [][]string{few}}})
		if err != nil {
			return err
		}
		for _, value := range found[0].Got[0].Values {
			m, absent := record.DecodeMessage(value)
			if absent != nil || m.Done {
				continue
			}
			steps := m.Steps()
			if steps == nil {
				q.note(shard, m.From, m.ID, m.To)
			}
			for _, step := range steps {
				q.note(shard, m.From, m.ID, record.Address{Type: step.Name(), ID: step.ID})
			}
		}
	}
	return nil
}

// Messages finds those that have not ended.
func (q *InboundSearch) Messages(ctx context.Context) error {
	err := eachEntry(ctx, q.Store, q.shards(), func(shard record.ShardKey, e record.Entry) error {
		if e.Transacts() {
			return q.read(ctx, shard, []string{e.Field()})
		}
		q.note(shard, e.From(), e.ID(), e.To())
		return nil
	})
	if err != nil {
		return fmt.Errorf("look for the messages that wait for it: %w", err)
	}
	return nil
}

// Letters finds the dead letters.
func (q *InboundSearch) Letters(ctx context.Context) error {
	err := eachName(ctx, q.Store, q.shards(), deadSends, func(shard record.ShardKey, fields []string) error { return q.read(ctx, shard, fields) })
	if err != nil {
		return fmt.Errorf("look for the dead letters for it: %w", err)
	}
	return nil
}

// CountDeadLetters returns how many a space has.
func CountDeadLetters(ctx context.Context, s Peeker, space *record.Space) (n int64, _ error) {
	r := deadSends
	r.Limit = 1
	found, err := rangeAll(ctx, s, space, r)
	for _, ranged := range found {
		n += int64(ranged.Total)
	}
	return n, err
}
