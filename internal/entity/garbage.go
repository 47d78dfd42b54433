package entity

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// One step of a sweep removes about sweptAtOnce rows, so that no call waits long. But a shard's writers could outrun that.
// So a step also takes twice as many as they have written since the last, up to mostSwept, and then waits for no place.
const (
	sweptAtOnce, mostSwept = 256, 16384
	// A step takes at least leastPerTable of each table.
	leastPerTable = 4
)

// garbage is the range of the first marks of unreachable rows.
func garbage(limit int) storage.Range {
	return storage.Range{Place: record.Order, From: string(record.KindGarbage), Before: string(record.KindGarbage) + key.End, Limit: limit}
}

// discards reports whether an operation makes rows unreachable.
func discards(op record.Op) bool {
	return op.Place == record.Order && !op.Remove && op.Name[0] == record.KindGarbage
}

// sweeper is how far a shard is with its unreachable rows.
type sweeper struct {
	// running says that they are being looked for or removed, and again that more have come since the last look.
	running, again bool
	// written counts the rows that turns have written since the last step.
	written int
}

// findGarbage has the shard's unreachable rows removed, if it has any. The caller holds the lock.
func (s *Shard) findGarbage() {
	w := &s.ledger.sweeper
	if w.again = w.running; w.running {
		return
	}
	w.running, w.written = true, 0
	s.ledger.list(garbage(1), func(marks storage.Ranged) {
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
		s.mu.Lock()
		w, places := &s.ledger.sweeper, s.rt.sweeps
		size := min(sweptAtOnce+2*w.written, mostSwept)
		w.again, w.written = false, 0
		s.mu.Unlock()
		if size > 2*sweptAtOnce {
			places = nil
		}
		stepped := s.step(places, func(ctx context.Context) bool {
			found := make(chan []string, 1)
			s.ledger.list(garbage(size/leastPerTable), func(marks storage.Ranged) { found <- marks.Names })
			marks, err := receive(ctx, found)
			left = err != nil || len(marks) > 0
			return !left || err == nil && s.sweepStep(ctx, marks, size/len(marks))
		})
		if !stepped && !pause.For(s.serving, pauseAfterRefusal) {
			return
		}
	}
}

// sweepStep removes the first rows under each of some marks.
func (s *Shard) sweepStep(ctx context.Context, marks []string, limit int) bool {
	edits := make(chan []record.Op, len(marks))
	for _, mark := range marks {
		rows := string(record.RowsOfGarbage(mark))
		s.ledger.list(storage.Range{Place: record.Order, From: rows, Before: rows + key.End, Limit: limit}, func(found storage.Ranged) {
			edits <- table.Sweep(mark, found.Names, len(found.Names) < limit)
		})
	}
	var ops []record.Op
	for range marks {
		some, err := receive(ctx, edits)
		if err != nil {
			return false
		}
		ops = append(ops, some...)
	}
	var swept []string
	for _, op := range ops {
		if op.Place == record.Fields && op.Name[0] == record.KindRow {
			swept = append(swept, op.Name)
		}
	}
	s.rt.Telemetry.Rows(s.typ.Name, telemetry.RowsSwept, len(swept))
	if len(swept) > 0 {
		// Redis shrinks a hash by one step with each lookup, and the removals alone are too few to finish that.
		defer s.ledger.journal.Get(swept[:min(len(swept), storage.MaxGet)], func([][]byte) {})
	}
	return s.commitOps(ctx, ops)
}
