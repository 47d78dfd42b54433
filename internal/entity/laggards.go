package entity

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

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
