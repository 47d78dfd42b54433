package entity

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// Sweeping rows and building indexes are done in steps. A worker has a few places for each, which
// its shards take in turn, so neither makes a call wait long however much there is to do.
const (
	sweepPlaces, buildPlaces = 2, 2
	// longestStep is when a step that is waiting, for a stuck entity or a master that is away, loses its place.
	longestStep = 250 * time.Millisecond
	// One step of a sweep removes about sweptAtOnce rows, of at most sweptTables tables.
	sweptAtOnce, sweptTables = 256, 64
)

// step runs work in one of the places, and reports whether that succeeded. It takes the lock.
func (s *Shard) step(places chan struct{}, work func(context.Context) bool) bool {
	if s.journal.Admit() != nil || s.refuse("", upkeep) != nil {
		return false
	}
	select {
	case places <- struct{}{}:
	case <-s.serving.Done():
		return false
	}
	leave := sync.OnceFunc(func() { <-places })
	defer leave()
	defer time.AfterFunc(longestStep, leave).Stop()
	return work(s.serving)
}

// commitOps commits what is no entity's turn, and waits until that is durable.
func (s *Shard) commitOps(ctx context.Context, ops []record.Op) bool {
	outcome := make(chan commit.Outcome, 1)
	s.mu.Lock()
	st := new(staged)
	st.Ops = ops
	handed := s.serving.Err() == nil && s.hand(nil, st, waiterFunc(func(o commit.Outcome) { outcome <- o }))
	s.mu.Unlock()
	if !handed {
		return false
	}
	o, err := receive(ctx, outcome)
	return err == nil && o == commit.Applied
}

// garbage is the range of the marks of unreachable rows.
var garbage = storage.Range{Place: record.Order, From: string(record.KindGarbage), Before: string(record.KindGarbage) + key.End, Limit: sweptTables}

// discards reports whether an operation makes rows unreachable.
func discards(op record.Op) bool {
	return op.Place == record.Order && !op.Remove && strings.HasPrefix(op.Name, garbage.From)
}

// findGarbage has the shard's unreachable rows removed, if it has any. The caller holds the lock.
func (s *Shard) findGarbage() {
	l := s.ledger
	if l.sweepAgain = l.sweeping; l.sweeping {
		return
	}
	l.sweeping = true
	l.list(garbage, func(marks storage.Ranged) {
		if len(marks.Names) == 0 {
			s.swept()
			return
		}
		go func() {
			for !s.step(s.rt.sweeps, func(ctx context.Context) bool { return s.sweepRows(ctx, marks.Names) }) {
				if !pause.For(s.serving, pauseAfterRefusal) {
					return
				}
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			l.sweeping = false
			s.findGarbage()
		}()
	})
}

func (s *Shard) swept() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.sweeping = false
	if s.ledger.sweepAgain {
		s.findGarbage()
	}
}

// sweepRows removes the first rows under each of some marks.
func (s *Shard) sweepRows(ctx context.Context, marks []string) bool {
	limit, edits := sweptAtOnce/len(marks), make(chan []record.Op, len(marks))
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
		defer s.ledger.journal.Get(swept, func([][]byte) {})
	}
	return s.commitOps(ctx, ops)
}
