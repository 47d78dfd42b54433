package entity

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A laggard is forgotten after laggardFor, and there are at most maxLaggards.
	laggardFor  = time.Minute
	maxLaggards = 1024
)

// laggards are the entities that have lately kept an attempt of this worker waiting until it had to make way. Later attempts
// wait for a turn of those before they hold anything. Otherwise each would keep the same neighbours from their calls again.
type laggards struct {
	mu    sync.Mutex
	since map[call.Member]time.Time
	// watched has those for which a stored transaction is waiting.
	watched sync.Map
	// any spares the usual transaction the lock.
	any atomic.Bool
}

func (l *laggards) add(m call.Member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.since == nil {
		l.since = map[call.Member]time.Time{}
	}
	if len(l.since) < maxLaggards {
		l.since[m] = time.Now()
	}
	l.any.Store(true)
}

func (l *laggards) remove(m call.Member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.since, m)
}

// among returns the parts whose entities are laggards.
func (l *laggards) among(parts []call.Part) (found []*call.Part) {
	if !l.any.Load() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(l.since, func(_ call.Member, since time.Time) bool { return now.Sub(since) > laggardFor })
	l.any.Store(len(l.since) > 0)
	for i := range parts {
		if _, lags := l.since[parts[i].Member]; lags {
			found = append(found, &parts[i])
		}
	}
	return found
}

var errLags = call.Errorf(call.CodeUnavailable, "the step's entity takes no turns just now")

// awaitLaggards returns the failure of a transaction one of whose later entities still takes no turn. Its last entity
// is not at fault, so a sender is told to pause this message alone.
func (s *Shard) awaitLaggards(m *message) call.Reply {
	for _, part := range s.rt.laggards.among(m.env.Transaction.Parts[1:]) {
		if err := s.awaitLaggard(m, part.Member); err != nil {
			return call.Reply{Err: err.At(part.Steps[0].Index), Receipt: call.Receipt{Pause: firstTellPause}}
		}
	}
	return call.Reply{}
}

// awaitLaggard lets one stored transaction wait at a time. The others wait in their outboxes, where they take no places.
func (s *Shard) awaitLaggard(m *message, member call.Member) *call.Error {
	l := &s.rt.laggards
	if m.durable() {
		if _, watched := l.watched.LoadOrStore(member, true); watched {
			return errLags
		}
		defer l.watched.Delete(member)
	}
	err := s.callMember(s.rt.life, member, &call.Request{Kind: call.Probe, Chain: m.env.Chain, Deadline: m.env.Deadline, Trace: m.serve.Context()}).Err
	if err != nil && err.Code != call.CodeCallCycle {
		l.add(member)
		return err
	}
	l.remove(member)
	return nil
}

// probed is the turn of a Probe. Its transaction would come just after the next turn had begun, and
// so never pass an entity whose turns are all long. So the last of the probes reserves that turn.
func (s *Shard) probed(e *entity, m *message) Change {
	m.passivate = !e.started
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.started && (len(e.mailbox) == 0 || e.mailbox[0].env.Kind != call.Probe) {
		s.ledger.reserved[e] = make(chan struct{})
	}
	return Change{}
}

// keepReserved follows the turn of a Probe, and waits for a transaction for up to a tenth of the time that this has waited.
func (s *Shard) keepReserved(e *entity, m *message, slot *dispatch.Slot) {
	s.mu.Lock()
	come := s.ledger.reserved[e]
	s.mu.Unlock()
	if come == nil {
		return
	}
	waited := min(m.began.Sub(s.rt.began)-m.arrived, s.rt.limits.CallTimeout)
	_ = dispatch.Wait(dispatch.Into(s.serving, slot), func() { // if too many wait, the turn is not kept
		select {
		case <-come:
		case <-time.After(waited / 10):
		case <-s.serving.Done():
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ledger.reserved, e)
}

// takeReserved reports whether an entity has kept its next turn for a transaction, which now has it. The caller holds the lock.
func (s *Shard) takeReserved(e *entity) bool {
	come := s.ledger.reserved[e]
	if come != nil {
		close(come)
		delete(s.ledger.reserved, e)
	}
	return come != nil
}
