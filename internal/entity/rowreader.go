package entity

import (
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// rowReader reads for a turn, and gives up the dispatcher's slot meanwhile.
type rowReader struct {
	shard    *Shard
	slot     *dispatch.Slot
	deadline time.Time
	// turn, if set, holds what is read until it ends.
	turn *Turn
	// uncounted is the bytes that it holds, and that the worker's limit on inputs does not count yet.
	uncounted int
	// lost is how much longer than prompt ones its reads have taken, waits for a slot included.
	lost time.Duration
}

func (r *rowReader) Get(fields []string) ([][]byte, error) {
	values, err := awaitRead(r, func(done func([][]byte)) {
		r.shard.ledger.journal.Get(append(slices.Clip(fields), storage.PageEnd), done)
	})
	if err != nil {
		return nil, err
	}
	n, bytes := 0, 0
	for ; n < len(fields) && bytes < storage.PageBytes; n++ {
		bytes += len(values[n])
	}
	r.shard.rt.Telemetry.Rows(r.shard.typ.Name, telemetry.RowsRead, n)
	return values[:n], r.hold(bytes)
}

func (r *rowReader) Range(span storage.Range) (storage.Ranged, error) {
	return awaitRead(r, func(done func(storage.Ranged)) { r.shard.ledger.journal.Range(span, done) })
}

// hold counts what a turn has read as it would an input, since any number of turns may be waiting for more.
func (r *rowReader) hold(bytes int) error {
	if r.uncounted += bytes; r.uncounted <= smallTurn {
		return nil
	}
	t, s := r.turn, r.shard
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.returned {
		return errLate
	}
	bytes, r.uncounted = min(t.heldBytes+r.uncounted, table.MaxHeldBytes), 0
	t.releaseRows()
	entry, fits := s.rt.load.Enter(s.typ.Name, bytes)
	t.held, t.heldBytes = entry, bytes
	if !fits {
		return errNoMemory
	}
	return nil
}

// releaseRows is called under the turn's lock.
func (t *Turn) releaseRows() {
	if s := t.entity.shard; t.heldBytes > 0 {
		s.rt.load.Leave(s.typ.Name, t.held)
		t.heldBytes = 0
	}
}

// The time of a read is the handler's own doing up to promptRead and two round trips: that of the commit on its way, and its own.
const promptRead = 10 * time.Millisecond

// errReadsTooSlow is the failure of a handler whose reads were all answered promptly, and were too many for its time.
var errReadsTooSlow = call.Errorf(call.CodeHandlerFailed, "the handler ran out of time while it read a table; read a range with one scan, and not row by row")

func awaitRead[T any](r *rowReader, ask func(done func(T))) (value T, _ error) {
	s, began, answer := r.shard, time.Now(), make(chan T, 1)
	if !began.Before(r.deadline) {
		return value, r.outOfTime()
	} else if err := s.journal.AdmitSpare(); err != nil {
		return value, refusal(err)
	}
	ctx, cancel := context.WithDeadline(s.ctx, r.deadline)
	defer cancel()
	var failure *call.Error
	read := func() {
		ask(func(value T) { answer <- value })
		value, failure = receive(ctx, answer)
	}
	if dispatch.Wait(dispatch.Into(ctx, r.slot), read) != nil {
		read() // It keeps its slot where too many wait, since a read needs no other handler.
	}
	r.lost += max(time.Since(began)-promptRead-2*s.ledger.journal.Distance(), 0)
	if t := r.turn; t != nil && r.lost > t.deadline.Sub(t.now)/10 {
		t.delayed.Store(true)
	}
	if failure != nil {
		return value, r.outOfTime()
	}
	return value, nil
}

// outOfTime blames the handler unless Redis or its neighbours have kept it waiting, which is never a failure.
func (r *rowReader) outOfTime() error {
	if t := r.turn; t == nil || t.delayed.Load() || r.shard.ctx.Err() != nil {
		return errStalled
	} else if !t.Durable() {
		return errOverran
	}
	return errReadsTooSlow
}
