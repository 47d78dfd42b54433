package entity

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// erasedAtOnce is how many messages or answers one eraser has under way.
	erasedAtOnce = 64
	// rowsErasedAtOnce is how many names one of its commits takes from the order.
	rowsErasedAtOnce = 256
	// A step that has failed is taken again after a pause between these.
	firstErasePause, lastErasePause = 10 * time.Millisecond, 2 * time.Second
	receiptPatience                 = 2 * time.Second
	// clockSlack is how far a sender's clock may be ahead. Later messages wait for the id to open, so that no stream of them keeps an erasure from ending.
	clockSlack = time.Minute
)

// An eraser removes the data of one closed id. It keeps nothing that must last: a new owner's begins again.
type eraser struct {
	*Shard
	id    string
	mark  *record.Erasure
	ended chan struct{}
	// stepBegan is its own goroutine's.
	stepBegan time.Time
	// doing says what it does or waits for, as the end of a sentence. The shard's lock guards it.
	doing string
	// forgotten has the receipts that their senders have had dropped since it began, which a scrub
	// that has read one earlier must not store again. The shard's lock guards it.
	forgotten map[string]bool
}

// startEraser returns that of a mark, which it starts if there is none. The caller holds the lock.
func (s *Shard) startEraser(id string, mark *record.Erasure) *eraser {
	x := s.ledger.erasers[id]
	if x == nil || x.mark.ID != mark.ID {
		x = &eraser{Shard: s, id: id, mark: mark, ended: make(chan struct{}), doing: "has just begun", forgotten: map[string]bool{}}
		s.ledger.erasers[id] = x
		go x.run(s.serving)
	}
	return x
}

// run takes the steps in an order in which none brings back what an earlier one has removed. Senders
// learn what has become of their messages before the receipts that say so are scrubbed.
func (x *eraser) run(ctx context.Context) {
	for _, step := range []struct {
		doing string
		do    func(context.Context) error
	}{
		{"waits for Redis", x.confirm},
		{"drops its own messages", x.dropOwn},
		// An operator may retry a dead letter, and a message may become one, while the other is being looked for.
		{"drops the dead letters for it", x.discardInbound},
		{"drops the messages that wait for it", x.dropInbound},
		{"drops the dead letters for it", x.discardInbound},
		{"removes its answers", x.scrubFields},
		{"removes its rows", x.removeRows},
		{"removes its changes from the feed", x.scrubFeed},
		{"waits for the receipts of its sends to go", x.awaitReceipts},
		{"removes what an export has saved of it", x.removeSaved},
		{"is about to end", x.finish},
	} {
		x.say(step.doing)
		x.stepBegan = time.Now()
		for backoff := pause.Doubling(firstErasePause, lastErasePause); ; {
			err := step.do(ctx)
			if err == nil {
				break
			}
			x.say(fmt.Sprintf("%s, which has to wait: %v", step.doing, err))
			if !pause.For(ctx, backoff.NextBackOff()) {
				return
			}
		}
	}
	x.rt.Log.Info("erased an entity", "type", x.typ.Name, "id", x.id)
	if x.policy.permanent {
		_ = x.ask(ctx, x.id, call.Start, "") // after a failure its next message tries again
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ledger.erasers[x.id] == x {
		delete(x.ledger.erasers, x.id)
	}
	close(x.ended)
}

func (x *eraser) say(doing string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.doing = doing
}

// asError keeps a nil *call.Error from becoming an error that is not nil.
func asError(err *call.Error) error {
	if err == nil {
		return nil
	}
	return err
}

// confirm passes the fence. So all earlier turns have landed, and the id was still closed at every earlier moment.
func (x *eraser) confirm(ctx context.Context) error {
	_, err := x.ledger.await(ctx, []string{record.MetaField(x.id)})
	return asError(err)
}

// inParallel returns the first error.
func inParallel[T any](ctx context.Context, all []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(erasedAtOnce)
	for _, one := range all {
		if ctx.Err() == nil {
			group.Go(func() error { return do(context.WithoutCancel(ctx), one) })
		}
	}
	stopped := ctx.Err()
	if err := group.Wait(); err != nil {
		return err
	}
	return stopped
}

// untilGone withdraws a message, and waits for one that is running.
func (x *eraser) untilGone(withdraw func(deadline time.Time) *call.Error) error {
	patience := time.Now().Add(x.rt.limits.CallTimeout)
	for backoff := pause.Doubling(firstErasePause, lastErasePause); ; {
		err := withdraw(time.Now().Add(x.rt.limits.CallTimeout))
		if err == nil || err.Code == call.CodeNotFound {
			return nil
		} else if err.Code != call.CodeAlreadyStarted && !err.Resend || time.Now().After(patience) || !pause.For(x.serving, backoff.NextBackOff()) {
			return err
		}
	}
}

// dropOwn goes on until none is left, since a request that is dropped leaves a reply.
func (x *eraser) dropOwn(ctx context.Context) error {
	spared := map[string]bool{}
	for {
		entries, _, err := storage.Unsent(ctx, x.rt.Store, x.ledger.journal.Shard(), x.id, storage.MaxFound/4, func(e record.Entry) bool { return !spared[e.ID()] })
		if err != nil {
			return errStalled
		} else if len(entries) == 0 {
			return nil
		}
		var doomed []*record.Message
		for _, entry := range entries {
			values, refusal := x.ledger.await(ctx, []string{entry.Field()})
			if refusal != nil {
				return refusal
			}
			switch m, damage := record.DecodeMessage(values[0]); {
			case damage != nil: // it goes with the other fields
				spared[entry.ID()] = true
			case x.mark.Spares(m):
				spared[entry.ID()] = true
			case !m.Done:
				m.Input = nil
				doomed = append(doomed, m)
			}
		}
		err = inParallel(ctx, doomed, func(_ context.Context, m *record.Message) error {
			return x.untilGone(func(deadline time.Time) *call.Error {
				ctx, cancel := context.WithDeadline(ctx, deadline)
				defer cancel()
				return x.dropSend(ctx, x.id, m.ID)
			})
		})
		if err != nil {
			return err
		}
	}
}

func (x *eraser) dropInbound(ctx context.Context) error {
	return x.withInbound(ctx, &x.rt.messageSearches, call.DropSend)
}

func (x *eraser) discardInbound(ctx context.Context) error {
	return x.withInbound(ctx, &x.rt.letterSearches, call.Discard)
}

// withInbound has the senders end what a search finds.
func (x *eraser) withInbound(ctx context.Context, searches *searches, kind call.Kind) error {
	for {
		found, err := searches.find(ctx, call.Member{Prefix: x.typ.Prefix, ID: x.id}, x.stepBegan.Add(clockSlack).UnixMilli())
		if err != nil || len(found) == 0 {
			return err
		}
		// An owner that has been replaced may have found messages from after the erasure.
		if err := x.confirm(ctx); err != nil {
			return err
		}
		err = inParallel(ctx, found, func(_ context.Context, in storage.Inbound) error {
			return x.untilGone(func(deadline time.Time) *call.Error {
				return x.callMember(ctx, in.Sender, &call.Request{Kind: kind, Target: in.ID, Deadline: deadline}).Err
			})
		})
		if err != nil || len(found) < storage.MaxFound {
			return err
		}
	}
}

// walk gives visit the shard's fields of some kinds, a few at a time.
func (x *eraser) walk(ctx context.Context, kinds string, visit func(fields []string) error) error {
	for cursor, more := "", true; more; more = cursor != "" {
		var fields []string
		var err error
		if !x.step(x.rt.sweeps, func(ctx context.Context) bool {
			fields, cursor, err = x.rt.Store.Walk(ctx, x.ledger.journal.Shard(), kinds, cursor)
			return err == nil
		}) {
			return errStalled
		}
		if err := visit(fields); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// scrubFields goes by record.FieldKinds. A field that must stay loses its data, and any other goes.
func (x *eraser) scrubFields(ctx context.Context) error {
	return x.walk(ctx, record.ErasedKinds(), func(fields []string) error {
		var own []string
		for _, field := range fields {
			if _, id, _ := record.SplitField(field); id == x.id {
				own = append(own, field)
			}
		}
		return inParallel(ctx, own, func(_ context.Context, field string) error { return x.ask(ctx, x.id, call.Scrub, field) })
	})
}

// ask gives the shard a message of an erasure's own, and waits for its commit.
func (s *Shard) ask(ctx context.Context, id string, kind call.Kind, target string) error {
	answered := make(chan *call.Error, 1)
	req := call.Request{ID: id, Kind: kind, Method: kind.Method(), Target: target, Deadline: time.Now().Add(s.rt.limits.CallTimeout)}
	s.Serve(&call.Envelope{Request: req}, func(r call.Reply) { answered <- r.Err })
	refusal, err := receive(ctx, answered)
	if err != nil {
		return err
	}
	return asError(refusal)
}

// scrub decides a Scrub, under the lock. Its field is read as a record, since a late message may be about to write that.
func (s *Shard) scrub(m *message) (edit outbox.Edit) {
	r, x := m.record, s.ledger.erasers[m.env.ID]
	send, damage := record.DecodeMessage(r.Value)
	switch kind := record.KindOf(r.Field[0]); {
	case x == nil || r.Value == nil || x.forgotten[r.Field]:
	case kind.Scrubbed():
		edit.Ops, r.Value = record.Scrub(r.Field, r.Value)
	case kind.Letter == record.KindDead && (damage != nil || !x.mark.Spares(send)):
		s.acquit(send)
		edit.DropLetter(r.Field)
		r.Value = nil
	case kind.Letter == record.KindDead, kind.Letter == record.KindMessage && damage == nil && (send.Done || x.mark.Spares(send)):
	case kind.Letter == record.KindMessage && damage == nil:
		// It is the reply to a request of the erasing turn.
		m.result.Err = errClaimed
		go func() {
			ctx, cancel := context.WithTimeout(s.serving, s.rt.limits.CallTimeout)
			defer cancel()
			_ = s.dropSend(ctx, send.From, send.ID) // the next look finds it again
		}()
	default:
		edit.Ops, r.Value = []record.Op{record.Delete(r.Field), record.Unschedule(r.Field)}, nil
	}
	return edit
}

// removeRows does not wait for the sweep, which may have much else to do first, and knows nothing of a damaged entity's rows.
func (x *eraser) removeRows(ctx context.Context) error {
	from, before := record.RowsOf(x.id)
	for {
		var names []string
		if !x.step(x.rt.sweeps, func(ctx context.Context) bool {
			var err *call.Error
			names, err = x.Entries(ctx, from, before, rowsErasedAtOnce)
			var ops []record.Op
			for _, name := range names {
				ops = append(ops, record.Unlist(name), record.Delete(name))
			}
			return err == nil && (len(ops) == 0 || x.commitOps(ctx, ops))
		}) {
			return errStalled
		} else if len(names) < rowsErasedAtOnce {
			return ctx.Err()
		}
	}
}

func (x *eraser) scrubFeed(ctx context.Context) error {
	if !x.feed.Erase(ctx, x.id) {
		return errStalled
	}
	return nil
}

// awaitReceipts gives the receivers of its last sends the time to drop their answers, which may repeat its
// data. Those are the receivers' copies, so one that is away does not keep the erasure from ending.
func (x *eraser) awaitReceipts(ctx context.Context) error {
	for until := time.Now().Add(receiptPatience); ; {
		has, err := storage.HasReceipts(ctx, x.rt.Store, x.ledger.journal.Shard(), x.id)
		if err != nil {
			return errStalled
		} else if !has || time.Now().After(until) || !pause.For(ctx, receiptPatience/40) {
			return ctx.Err()
		}
	}
}

var errExporting = call.Errorf(call.CodeUnavailable, "an export is reading its shard")

// removeSaved waits for an export that is running, which removes the old values itself, and removes those that a dead one has left.
func (x *eraser) removeSaved(ctx context.Context) error {
	values, err := x.ledger.await(ctx, []string{record.FieldExport})
	if err != nil || values[0] == nil {
		return asError(err)
	} else if record.Exporting(values[0]) {
		// It takes a write to find that a mark has lapsed.
		if x.refuse(x.id, upkeep) == nil {
			x.commitOps(ctx, []record.Op{record.Delete(record.EntityField(x.id))})
		}
		return errExporting
	}
	return x.walk(ctx, record.SavedKind, func(fields []string) error {
		var ops []record.Op
		for _, saved := range fields {
			run, field := record.SplitSaved(saved)
			// Those of an export that has begun since are of no earlier moment, and it needs them.
			if _, id, _ := record.SplitField(field); id == x.id && strings.Contains(string(values[0]), " "+run+" ") {
				ops = append(ops, record.Delete(saved))
			}
		}
		if len(ops) > 0 && !x.commitOps(ctx, ops) {
			return errStalled
		}
		return nil
	})
}

func (x *eraser) finish(ctx context.Context) error {
	x.rt.Forget(ctx, x.typ.Name, x.id)
	return x.ask(ctx, x.id, call.Reopen, x.mark.ID)
}

// dropSend ends a message for an erasure. Its sender gets no dead letter, and a request gets its reply.
func (s *Shard) dropSend(ctx context.Context, from, id string) *call.Error {
	return s.withdraw(ctx, from, id, outbox.ErrErased)
}

var errErasing = call.Errorf(call.CodeUnavailable, "the sender is being erased")

// isDoomed reports whether a message's sender is being erased, which will drop it.
func (s *Shard) isDoomed(m *record.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.dooms(m)
}

// dooms is isDoomed under the lock.
func (l *ledger) dooms(m *record.Message) bool {
	x := l.erasers[m.From]
	return x != nil && !x.mark.Spares(m)
}
