package entity

import (
	"context"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/store"
)

// A timer or a send runs again however much later, so the keys of its handler's
// commands do not go by the setting for callers' keys alone.
const (
	// keepAfterCrash covers a run that ended with its worker.
	keepAfterCrash = 24 * time.Hour
	// keepAfterFailure covers a run that is known to have failed, whose message waits
	// for its next attempt or for an operator.
	keepAfterFailure = 365 * 24 * time.Hour
)

// asks is the commands that one run of a handler has made under derived keys. It
// is guarded by the shard's lock, and does not change once the turn is over.
type asks struct {
	count map[string]int // by the target's type, method and id
	// lasting has a Keep request for each command, if a timer or a send is at the root.
	lasting []call.Request
	// replayed says that an earlier run had made one of them, and differs that it had
	// given one another input.
	replayed bool
	differs  *call.Error
}

// deriveKey gives a command the key that it had in every earlier run of the turn's
// message, so that it takes effect once however often that runs. The caller holds the lock.
func (t *Turn) deriveKey(req *call.Request) {
	parent := t.lastingID()
	if parent == "" || req.Key.Value != "" || req.Kind != call.Command && req.Kind != call.Delete {
		return
	}
	if t.asks == nil {
		t.asks = &asks{count: map[string]int{}}
	}
	target := req.Type + " " + req.Method + " " + req.ID
	t.asks.count[target]++

	m, limits := t.message, &t.entity.shard.rt.limits
	key := call.Key{Lasting: m.env.Key.Lasting, Round: m.env.Key.Round, Keep: limits.keep(m.env.Key)}
	if m.durable() {
		key = call.Key{Lasting: true, Round: m.env.Delivery.Round, Keep: max(limits.KeyTTL, keepAfterCrash)}
	}
	key.Value, key.Own, key.Derived = digest(parent, strconv.Itoa(t.asks.count[target]), target), true, true
	req.Key = key
	if key.Lasting {
		t.asks.lasting = append(t.asks.lasting, call.Request{Type: req.Type, ID: req.ID, Singleton: req.Singleton, Kind: call.Keep, Method: call.KeepMethod, Key: key})
	}
}

// note takes the answer to one of the commands.
func (a *asks) note(req *call.Request, reply call.Reply) {
	a.replayed = a.replayed || reply.Replayed
	if err := reply.Err; err != nil && err.Code == call.CodeIdempotencyMismatch && !err.Rejected && a.differs == nil {
		a.differs = call.Errorf(call.CodeHandlerFailed,
			"the handler ran again for one message, and called %s of %s %q with another input than before; make the same calls in the same order on every run",
			req.Method, req.Type, req.ID)
	}
}

// keepAsks has the keys of a run's commands outlast the wait for the next run, and
// lets them go again after a run that needs none.
func (s *Shard) keepAsks(t *Turn, failure *call.Error) {
	if t.asks == nil || len(t.asks.lasting) == 0 {
		return
	}
	last := failure == nil || failure.Rejected && t.message.env.Delivery.Awaited
	if last && !t.asks.replayed {
		return
	}
	deadline := time.Now().Add(s.rt.limits.CallTimeout)
	go func() {
		for _, req := range t.asks.lasting {
			if !last {
				req.Key.Keep = max(req.Key.Keep, keepAfterFailure)
			}
			req.Deadline = deadline
			// If this fails the key still has its day, and the next failed run asks again.
			s.rt.Courier(context.WithoutCancel(s.ctx), store.Address{Type: req.Type, ID: req.ID, Singleton: req.Singleton}, &req)
		}
	}()
}

// prolong serves a Keep. The caller holds the lock.
func (s *Shard) prolong(m *message) *plan {
	a, err := store.DecodeAnswer(m.record.value)
	if err != nil { // the command left no answer
		return nil
	}
	return &plan{edits: []store.Edit{s.keepAnswer(m, a, time.Now())}}
}
