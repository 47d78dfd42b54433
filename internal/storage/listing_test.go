package storage_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// deadLetters follows the cursor to the end, and calls between after each page.
func (p *pile) deadLetters(limit int, between func([]storage.DeadLetter)) (all []storage.DeadLetter) {
	for after := new(storage.DeadPlace); after != nil; {
		page, next, err := storage.DeadLetters(p.t.Context(), p, []*record.Space{p.space}, "", *after, limit)
		if err != nil || len(page) > limit || next != nil && !next.Valid() {
			p.t.Fatalf("got %d letters and the cursor %+v: %v", len(page), next, err)
		}
		all, after = append(all, page...), next
		between(page)
	}
	return all
}

func TestAPageOfDeadLettersCostsItsSize(t *testing.T) {
	const letters, limit, shards = 2500, 250, 32
	for name, c := range map[string]struct{ senders, perMilli int }{
		"spread": {letters, 1}, "in one shard": {1, 1}, "in a few shards": {5, 1},
		"in one millisecond": {letters, letters}, "in one shard and millisecond": {1, letters},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPile(t, shards)
			for i := range letters {
				m := record.Message{ID: fmt.Sprint(i), From: fmt.Sprint(i % c.senders), Died: p.now + int64(i/c.perMilli)}
				p.put(m.From, m.Store()...)
			}
			all := p.deadLetters(limit, func([]storage.DeadLetter) {
				if p.read > 7*limit+2*shards {
					t.Errorf("a page of %d took %d names and values", limit, p.read)
				}
				p.read = 0
			})
			var order []string
			for _, l := range all {
				order = append(order, fmt.Sprintf("%d %02d %s", 3*p.now-l.Died, l.Shard, l.Field))
			}
			if !slices.IsSorted(order) || len(all) != letters || len(slices.Compact(order)) != letters {
				t.Errorf("got %d letters, want %d in order and each once", len(all), letters)
			}
		})
	}
}

// A cursor's offset in its millisecond is wrong once letters before it come or go.
func TestDeadLettersComeOnceWhileOthersComeAndGo(t *testing.T) {
	p, random := newPile(t, 2), rand.New(rand.NewPCG(1, 2))
	const letters = 3000
	for i := range letters {
		m := record.Message{ID: fmt.Sprint("kept", i), From: fmt.Sprint(i % 3), Died: p.now - int64(i%2)}
		p.put(m.From, m.Store()...)
	}
	var listed []storage.DeadLetter
	all := p.deadLetters(37, func(page []storage.DeadLetter) {
		listed = append(listed, page...)
		switch last := page[len(page)-1]; random.IntN(4) {
		case 0:
			for _, l := range listed {
				p.put(l.Sender, record.Delete(l.Field), record.Unschedule(l.Field))
			}
			listed = nil
		case 1:
			for range random.IntN(200) {
				m := record.Message{ID: fmt.Sprint("added", random.Int()), From: last.Sender, Died: last.Died}
				p.put(m.From, m.Store()...)
			}
		}
	})
	fields := map[string]bool{}
	for _, l := range all {
		fields[l.Field] = true
	}
	if len(all) != letters || len(fields) != letters {
		t.Errorf("got %d letters, %d different, want %d", len(all), len(fields), letters)
	}
}

func TestAPageOfLargeDeadLettersReadsNoMore(t *testing.T) {
	p := newPile(t, 1)
	for i := range 16 {
		field := record.DeadField("c", fmt.Sprint(i))
		p.put("c", record.Put(field, make([]byte, 1<<20+1)), record.Schedule(field, -p.now))
	}
	if all := p.deadLetters(100, func([]storage.DeadLetter) {}); len(all) != 16 || p.bytes > 17<<20 {
		t.Errorf("got %d letters of 1 MiB for %d MiB", len(all), p.bytes>>20)
	}
}

func TestAPageOfWaitingMessagesCostsItsSize(t *testing.T) {
	for _, c := range []struct{ senders, sends, limit int }{{1, 34_000, 1000}, {1, 2000, 20}, {2000, 2000, 20}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			p := newPile(t, 256)
			ops := map[string][]record.Op{}
			for i := range c.sends {
				m := record.Message{ID: fmt.Sprint(i), From: fmt.Sprint(i % c.senders), To: record.Address{Type: "order", ID: "o"}, Due: p.now}
				ops[m.From] = append(ops[m.From], m.Store()...)
			}
			for sender := range ops {
				p.put(sender, ops[sender]...)
			}
			if got, _ := p.list(admin.MessageFilter{}, c.limit); len(got) != c.sends || p.total > 6*c.sends {
				t.Errorf("got %d of %d sends that are due in one millisecond, for %d reads", len(got), c.sends, p.total)
			}
		})
	}
}
