package commit

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// masters is a Store in which the master "frozen" never answers.
type masters struct{ homes sync.Map }

func (m *masters) Lane(shard record.ShardKey) string {
	home, _ := m.homes.LoadOrStore(shard, "frozen")
	return home.(string)
}

func (*masters) TryWrite(context.Context, record.ShardKey) error { return nil }

func (m *masters) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	results := make([]storage.Result, len(batch))
	for i, c := range batch {
		if m.Lane(c.Shard) == "frozen" {
			<-ctx.Done()
			results[i] = failed
		}
	}
	return results
}

func TestAFrozenMasterHoldsUpOnlyItsLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m masters
		m.homes.Store(record.ShardKey("well"), "healthy")
		c := New(&m, telemetry.Off(), slog.New(slog.DiscardHandler))
		go c.Run(t.Context())
		open := func(shard record.ShardKey) *Journal { return c.Open(shard, record.Fence{Token: "t"}, func() {}) }
		outcomes := make(chan Outcome, 8)
		note := waiter(func(o Outcome) { outcomes <- o })

		well, shards := open("well"), []record.ShardKey{"a", "b", "c", "d"}
		for _, shard := range shards {
			open(shard).Submit(Part{ReplyBytes: workerLimit.bytes / 8}, note)
		}
		late := open("late")
		if err := late.Admit(); !errors.Is(err, ErrFull) {
			t.Errorf("a lane with half of the worker's limit admits: %v", err)
		}
		late.Close()
		synctest.Wait()
		if err := well.Admit(); err != nil {
			t.Errorf("the healthy lane refuses: %v", err)
		}
		began := time.Now()
		well.Submit(Part{}, note)
		if o := <-outcomes; o != Applied || time.Since(began) > 0 {
			t.Errorf("got outcome %d after %v, want Applied at once", o, time.Since(began))
		}

		for _, shard := range shards {
			m.homes.Store(shard, "promoted")
		}
		for range shards {
			if o := <-outcomes; o != Applied {
				t.Errorf("got outcome %d after the promotion, want Applied", o)
			}
		}
		synctest.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		if l := c.lanes[laneName{master: "promoted"}]; len(c.lanes) != 2 || l == nil || l.held != (usage{}) || c.held != (usage{}) {
			t.Errorf("got the lanes %v holding %v, want two that hold nothing", c.lanes, c.held)
		}
	})
}

func TestTurnsSettleInOrderAcrossAChangeOfLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const shard = record.ShardKey("a")
		var m masters
		m.homes.Store(shard, "old")
		c := New(&m, telemetry.Off(), slog.New(slog.DiscardHandler))
		go c.Run(t.Context())
		j := c.Open(shard, record.Fence{Token: "t"}, func() {})
		m.homes.Store(shard, "new")

		settled := make(chan string, 2)
		j.Submit(Part{}, waiter(func(Outcome) {
			j.Submit(Part{}, waiter(func(Outcome) { settled <- "next group" }))
			time.Sleep(time.Second) // as if the old lane's goroutine had lost its processor
			settled <- "first group"
		}))
		if first, second := <-settled, <-settled; first != "first group" {
			t.Errorf("the %s settled before the %s", first, second)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if j.lane.name.master != "new" {
			t.Errorf("the journal is in the lane %q", j.lane.name.master)
		}
	})
}
