package entity

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// sweptAtOnce is the storage.Weight that one step of a sweep removes: a few hundred rows, so that no call waits long.
const sweptAtOnce = 64 << 10

// firstGarbage is the range of the first mark of unreachable rows.
var firstGarbage = storage.Range{Place: record.Order, From: string(record.KindGarbage), Before: string(record.KindGarbage) + key.End, Limit: 1}

// sweeper is how far a shard is with its unreachable rows.
type sweeper struct {
	// running says that they are being looked for or removed, and again that more have come since the last look.
	running, again bool
}

// noteRows follows operations that the journal has just taken. Enough writers would outrun any sweep that
// goes in steps. So while one is under way, whoever adds rows removes as many. The caller holds the lock.
func (s *Shard) noteRows(ops []record.Op) {
	added, discarded := 0, false
	for _, op := range ops {
		if op.Place == record.Order && !op.Remove && op.Name[0] != record.KindIndex {
			added += storage.Weight(op.Name)
			discarded = discarded || op.Name[0] == record.KindGarbage
		}
	}
	if added > 0 && s.ledger.sweeper.running {
		s.ledger.journal.Sweep(added, s.countSwept)
	}
	if discarded {
		s.findGarbage()
	}
}

func (s *Shard) countSwept(rows int) { s.rt.Telemetry.Rows(s.typ.Name, telemetry.RowsSwept, rows) }

// findGarbage has the shard's unreachable rows removed, if it has any. The caller holds the lock.
func (s *Shard) findGarbage() {
	w := &s.ledger.sweeper
	if w.again = w.running; w.running {
		return
	}
	w.running = true
	s.ledger.list(firstGarbage, func(marks storage.Ranged) {
		if len(marks.Names) > 0 {
			go s.sweepRows()
		} else {
			s.swept()
		}
	})
}

func (s *Shard) swept() {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.ledger.sweeper
	if w.running = false; w.again {
		s.findGarbage()
	}
}

func (s *Shard) sweepRows() {
	defer s.swept()
	for left := true; left; {
		stepped := s.step(s.rt.sweeps, func(ctx context.Context) bool {
			found := make(chan []string, 1)
			s.mu.Lock()
			if ctx.Err() == nil {
				s.ledger.sweeper.again = false
				s.ledger.journal.Sweep(sweptAtOnce, s.countSwept)
				s.ledger.list(firstGarbage, func(marks storage.Ranged) { found <- marks.Names })
			}
			s.mu.Unlock()
			marks, err := receive(ctx, found)
			left = err != nil || len(marks) > 0
			return err == nil
		})
		if !stepped && !pause.For(s.serving, pauseAfterRefusal) {
			return
		}
	}
}
