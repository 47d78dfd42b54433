package storage_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// pile is the type "cart", which is hosted as "order" is, and counts what is read of it.
type pile struct {
	storage.Store
	t     *testing.T
	space *record.Space
	now   int64
	// read counts names and gets until it is reset, total all of those, and bytes the values.
	read, total, bytes int
}

func newPile(t *testing.T, shards int) *pile {
	t.Parallel()
	return &pile{Store: memory.New().Connect(), t: t, space: &record.Space{Prefix: "cart", Shards: make([]record.Assignment, shards)}, now: 1e12}
}

func (p *pile) StepObstacle(to record.Address, method string) string { return p.Obstacle(to, method) }

func (*pile) Paused(record.Address) bool { return false }

func (p *pile) Obstacle(to record.Address, _ string) string {
	if to.Type == "cart" || to.Type == "order" {
		return ""
	}
	return admin.NoType
}

func (p *pile) Space(record.Address) *record.Space { return p.space }

func (p *pile) Peek(ctx context.Context, looks []storage.Look) ([]storage.Reads, error) {
	found, err := p.Store.Peek(ctx, looks)
	before := p.read
	for _, reads := range found {
		p.read += len(reads.Got)
		for _, got := range reads.Got {
			p.bytes += len(got.Values[0])
		}
		for _, ranged := range reads.Ranged {
			p.read += len(ranged.Names)
		}
	}
	p.total += p.read - before
	return found, err
}

func (p *pile) put(id string, ops ...record.Op) {
	shard := p.ShardKey("cart", record.ShardOf(id, len(p.space.Shards)))
	fence := p.Acquire(p.t.Context(), "", []storage.Claim{{Shard: shard}})[0].Fence
	if r := p.Commit(p.t.Context(), []storage.Commit{{Shard: shard, Fence: fence, Ops: ops}})[0]; r.Err != nil || r.Fenced {
		p.t.Fatalf("got %+v", r)
	}
}

// timers gives an entity two timers that are due and one that is not, of which one is on a page.
func (p *pile) timers(id string, wake int64) {
	timer := func(name string, due int64) *record.Timer {
		return record.Timer{Name: name, ID: id + name, Method: "tick", Due: due, After: new(time.Second)}.Seal()
	}
	meta := record.Meta{Pages: 1, Timers: []*record.Timer{timer("b", p.now), timer("c", p.now+1)}}
	p.put(id, record.Put(record.MetaField(id), meta.Encode()), record.Schedule(record.MetaField(id), wake),
		record.Put(record.PageField(id, 1), record.EncodeTimers([]*record.Timer{timer("a", p.now-1)})))
}

// list follows the cursor to the end, and returns the reasons by message id.
func (p *pile) list(filter admin.MessageFilter, limit int) (reasons map[string]string, pages int) {
	p.t.Helper()
	q := storage.WaitingQuery{Senders: []storage.Sender{{Type: "cart", Space: p.space, Horizon: time.Minute}}, Receivers: p, Filter: filter, Now: time.UnixMilli(p.now), Limit: limit}
	for reasons = map[string]string{}; ; {
		p.read, pages = 0, pages+1
		page, next, err := storage.WaitingMessages(p.t.Context(), p, q)
		if err != nil || len(page) > limit || p.read > 100_000 || pages > 10_000 || next != nil && !next.Valid() {
			p.t.Fatalf("page %d has %d messages after %d reads, and the cursor %+v: %v", pages, len(page), p.read, next, err)
		}
		for _, m := range page {
			if reasons[m.MessageID] != "" {
				p.t.Fatalf("%+v came twice", m)
			}
			reasons[m.MessageID] = m.Reason
		}
		if next == nil {
			return reasons, pages
		}
		q.After = *next
	}
}

func TestWhatIsWaiting(t *testing.T) {
	p := newPile(t, 300)
	order, sent := record.Address{Type: "order", ID: "o"}, record.Stamp(1000)
	for _, m := range []record.Message{
		{ID: "queued", To: order, Order: sent},
		{ID: "failing", To: order, Order: sent},
		{ID: "taken", To: order, Order: sent},
		{ID: "fallen due", To: order, Due: p.now},
		{ID: "delayed", To: order, Due: p.now + 1},
		{ID: "done", To: order, Done: true},
		{ID: "dead", To: order, Died: p.now},
		{ID: "pool", To: record.Address{Type: "order", ID: "a\tkey", Service: true}, Order: sent, Failures: 1},
		{ID: "lost", To: record.Address{Type: "orders", ID: "a"}, Order: sent},
		{ID: "damaged", To: order, Order: sent},
	} {
		m.From, m.Method = "c", "place"
		p.put("c", m.Store()...)
	}
	p.put("c", record.Put(record.MessageField("c", "damaged"), []byte("{")))
	p.put("o", record.Put(record.ReceiptField("o", "failing"), (&record.Answer{Failures: 2}).Encode()),
		record.Put(record.ReceiptField("o", "taken"), (&record.Answer{Status: 200}).Encode()))
	p.timers("x", p.now)
	p.timers("y", p.now+30_000) // as for an entity that cannot be loaded

	const sends = "damaged:queued failing:retrying fallen due:queued"
	for filter, want := range map[admin.MessageFilter]string{
		{}:                            sends + " lost:no_type pool:retrying queued:queued xa:queued xb:queued ya:retrying yb:retrying",
		{Type: "order"}:               sends + " pool:retrying queued:queued",
		{Type: "order", ID: "o"}:      sends + " queued:queued",
		{Type: "order", ID: "c"}:      "",
		{Type: "order", ID: "a\tkey"}: "pool:retrying",
		{Type: "cart", ID: "x"}:       "xa:queued xb:queued",
		{ID: "a"}:                     "lost:no_type",
		{ID: "c", Reason: "retrying"}: "failing:retrying pool:retrying",
		{Reason: "no_type"}:           "lost:no_type",
	} {
		for _, limit := range []int{1, 100} {
			if got, _ := p.list(filter, limit); fmt.Sprint(got) != "map["+want+"]" {
				t.Errorf("%+v in pages of %d: got %v, want %s", filter, limit, got, want)
			}
		}
	}
}

func TestPagesOfALargePile(t *testing.T) {
	p := newPile(t, 1)
	const entities, sends = 1500, 70_000
	for i := range entities {
		p.timers(fmt.Sprint(i), p.now-int64(i/1400)) // most share a millisecond
	}
	if got, _ := p.list(admin.MessageFilter{}, 333); len(got) != 2*entities {
		t.Errorf("got %d ticks, want %d", len(got), 2*entities)
	}

	// Names alone will do, since no filter below reads these.
	var ops []record.Op
	for i := range sends {
		m := record.Message{ID: fmt.Sprint(i), From: "c", To: record.Address{Type: "order", ID: "o"}, Due: p.now - 5}
		ops = append(ops, m.Index(), record.Append(m.Entry()))
	}
	last := record.Message{ID: "last", From: "c", To: record.Address{Type: "zoo", ID: "z"}, Order: record.Stamp(1)}
	p.put("c", append(ops, last.Store()...)...)
	if got, pages := p.list(admin.MessageFilter{Reason: "no_type"}, 100); len(got) != 1 || pages < 2 {
		t.Errorf("got %v in %d pages, want the last message after an empty page", got, pages)
	}
}
