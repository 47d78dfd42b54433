package entity

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/dedupe"
	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/entity/txn"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// spentFor is how long the removal of a decision waits for a commit that removes something anyway.
	spentFor = 250 * time.Millisecond
	// drainPatience is how long a drain waits for other shards to do their part of a transaction.
	drainPatience = time.Second
)

// transactions is a shard's part in them, from its acquisition to its end. The shard's lock guards it.
type transactions struct {
	coordinator txn.Coordinator
	holds       txn.Holds

	// confirming has the answers that wait for some holder's indexes.
	confirming map[*message]struct{}
	// underWay has the stored transactions that it coordinates, by their receipts.
	underWay map[*dedupe.Record]*message
	// leaving counts the stored transactions that its own entities have on their way, for each entity in them.
	leaving map[record.Address]int
	// reserved has the entities that keep their next turn for a transaction. Its coming closes the channel.
	reserved map[*entity]chan struct{}
	// spent removes the decisions that are no longer needed. It is committed by spentBy.
	spent   []record.Op
	spentBy time.Time

	// inherited has the entities that a former owner may have left held. It is nil until
	// they are known, and settledAll is closed once none is left.
	inherited  map[string]bool
	settledAll chan struct{}
	// outwaited says that a drain's patience is over.
	outwaited bool
}

// findTransactions takes on what former owners have left. The caller holds the lock.
func (s *Shard) findTransactions() {
	l := s.ledger
	l.confirming, l.settledAll = map[*message]struct{}{}, make(chan struct{})
	l.underWay, l.leaving, l.reserved = map[*dedupe.Record]*message{}, map[record.Address]int{}, map[*entity]chan struct{}{}
	// Each stands for a call that was in flight, which bounds them. The marks of erasures lie next to them, and save a read by that.
	l.list(storage.Range{Place: record.Due, Min: record.IntentBand, Max: record.ErasureScore, Limit: math.MaxInt32}, func(found storage.Ranged) {
		inherited := map[string]bool{}
		var ids, decisions []string
		for _, name := range found.Names {
			switch kind, id, _ := record.SplitField(name); kind {
			case record.KindIntent:
				ids, inherited[id] = append(ids, id), true
			case record.KindMeta:
				go s.recoverErasure(id)
			default:
				decisions = append(decisions, name)
			}
		}
		s.mu.Lock()
		l.inherited = inherited
		s.mu.Unlock()
		if len(ids)+len(decisions) == 0 {
			close(l.settledAll)
			s.stepCoordinator((*txn.Coordinator).Recovered)
			return
		}
		go s.recoverDecisions(decisions)
		go func() {
			var recovering sync.WaitGroup
			for _, id := range ids {
				recovering.Go(func() { s.recoverHold(id) })
			}
			recovering.Wait()
			close(l.settledAll)
		}()
	})
}

func (s *Shard) recoverDecisions(fields []string) {
	for some := range slices.Chunk(fields, storage.MaxGet) {
		values, refusal := s.ledger.await(s.ctx, some)
		if refusal != nil {
			return
		}
		s.mu.Lock()
		for i, field := range some {
			if d, err := record.DecodeDecision(values[i]); err == nil && len(d.Holders) > 0 {
				s.tell(s.ledger.coordinator.Inherit(field, d), trace.SpanContext{})
			} else {
				s.rt.Log.Error("a transaction's decision cannot be read", "type", s.typ.Name, "field", field)
			}
		}
		s.mu.Unlock()
	}
	s.stepCoordinator((*txn.Coordinator).Recovered)
}

// recoverHold has an entity loaded, whereupon it asks about its intent, and waits until it has taken a turn again.
func (s *Shard) recoverHold(id string) {
	for answer := make(chan *call.Error, 1); ; {
		req := call.Request{ID: id, Kind: call.Probe, Method: call.Probe.Method(), Deadline: time.Now().Add(s.rt.limits.CallTimeout)}
		s.Serve(&call.Envelope{Request: req}, func(r call.Reply) { answer <- r.Err })
		if err := <-answer; err == nil || err == errDamaged || err == errExpiring {
			break
		} else if !pause.For(s.serving, txn.AskEvery) {
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ledger.inherited, id)
}

var errCrowded = call.Errorf(call.CodeBusy, "one of the transaction's entities has its share of those that are on their way")

// sendTransaction is the Courier for a stored transaction. The outbox shares its places by the last entity
// alone. So the others get a share here, or one that is stuck could take all the places through many receivers.
func (s *Shard) sendTransaction(to record.Address, req *call.Request) call.Reply {
	others := map[record.Address]bool{}
	for _, step := range req.Transaction.Steps {
		others[record.Address{Type: step.Name(), ID: step.ID, Singleton: step.Singleton != ""}] = true
	}
	delete(others, to)
	count := func(n int) (crowded bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for other := range others {
			s.ledger.leaving[other] += n
			crowded = crowded || s.ledger.leaving[other] > max(s.rt.limits.outbox().Places/4, 1)
			if s.ledger.leaving[other] == 0 {
				delete(s.ledger.leaving, other)
			}
		}
		return crowded
	}
	defer count(-1)
	if count(+1) {
		return call.Reply{Err: errCrowded, Receipt: call.Receipt{Pause: firstTellPause}}
	}
	return s.rt.Courier(s.serving, to, req)
}

// The functions below are called under the shard's lock, unless they take it.

// spend takes the removal of a decision, or nothing.
func (s *Shard) spend(ops []record.Op) {
	l := s.ledger
	if l.spent = append(l.spent, ops...); len(l.spent) > 0 && l.spentBy.IsZero() {
		l.spentBy = time.Now().Add(spentFor)
		s.arm()
	}
}

func (s *Shard) takeSpent() (ops []record.Op) {
	l := s.ledger
	ops, l.spent, l.spentBy = l.spent, nil, time.Time{}
	return ops
}

// tendTransactions does what is due.
func (s *Shard) tendTransactions(now time.Time) {
	s.askAboutHolds(now)
	if by := s.ledger.spentBy; by.IsZero() || now.Before(by) {
		return
	} else if ops := s.takeSpent(); s.refuse("", upkeep) == nil {
		s.commitEdit(outbox.Edit{Ops: ops})
	} else {
		s.spend(ops)
	}
}

// leaveTransactions stops waiting for other shards, and leaves the rest to the next owner. It takes the lock.
func (s *Shard) leaveTransactions() {
	if s.ledger == nil {
		return
	}
	s.mu.Lock()
	s.ledger.outwaited = true
	for _, e := range s.entities {
		if e.hold != nil && e.hold.suspended {
			s.hastenHold(e)
		}
	}
	waiting := s.takeConfirming(func(*message) bool { return true })
	s.mu.Unlock()
	refuseAll(waiting, errUnindexed)
}

// flushSpent ends a drain, since a type whose decisions stay behind cannot be deleted. It takes the lock.
func (s *Shard) flushSpent(ctx context.Context) {
	if s.ledger == nil {
		return
	}
	outcome := make(chan commit.Outcome, 1)
	s.mu.Lock()
	st := &staged{Edit: outbox.Edit{Ops: s.takeSpent()}}
	handed := len(st.Ops) > 0 && s.hand(nil, st, commit.WaiterFunc(func(o commit.Outcome) { outcome <- o }))
	s.mu.Unlock()
	if handed {
		_, _ = receive(ctx, outcome) // if it fails, the next owner removes them
	}
}
