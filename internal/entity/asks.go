package entity

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A timer or a send runs again however much later, so the keys of its handler's
// commands do not go by the setting for callers' keys alone.
const (
	// keepAfterCrash covers a run that ended with its worker.
	keepAfterCrash = 24 * time.Hour
	// keepAfterFailure covers a run that is known to have failed, whose message waits
	// for its next attempt or for an operator.
	keepAfterFailure = 365 * 24 * time.Hour

	// A receiver that is away is asked to keep a key again after a pause between these.
	firstKeepPause, lastKeepPause = 10 * time.Millisecond, time.Minute
)

// asks is the commands that one run of a handler has made under keys that follow from its
// message. It is guarded by the shard's lock, and does not change once the turn is over.
type asks struct {
	count map[string]int // by the target's type, method and id
	// unanswered has the keys of the commands that got no result or rejection, by target and input.
	unanswered map[string][]string
	// lasting has a Keep request for each command, by key, if a timer or a send is at the root.
	lasting map[string]call.Request
	// answered has those of their keys that a receiver is known to have recorded.
	answered map[string]bool
	// replayed says that an earlier run had made one of them, and differs that it had
	// given one another input.
	replayed bool
	differs  *call.Error
}

func askTarget(req *call.Request) string { return req.Type + " " + req.Method + " " + req.ID }

func askPrint(req *call.Request) string { return record.Digest(askTarget(req), string(req.Input)) }

// deriveKey gives a command the key that it had in every earlier run of the turn's
// message, so that it takes effect once however often that runs. The caller holds the lock.
func (t *Turn) deriveKey(req *call.Request) {
	parent := t.lastingID()
	if parent == "" || req.Kind != call.Command && req.Kind != call.Delete {
		return
	}
	m, limits := t.message, &t.entity.shard.rt.limits
	key := call.Key{Lasting: m.env.Key.Lasting, Round: m.env.Key.Round, Keep: t.entity.shard.ledger.policy.Lasts(m.env.Key)}
	if m.durable() {
		key = call.Key{Lasting: true, Round: m.env.Delivery.Round, Keep: max(limits.KeyTTL, keepAfterCrash) + m.retrySpan()}
	}
	// A key that the handler made of its message's id must last as long as a derived one.
	given := req.Key.Value != ""
	if given && (!key.Lasting || !strings.Contains(req.Key.Value, parent)) {
		return
	}
	if t.asks == nil {
		t.asks = &asks{count: map[string]int{}, unanswered: map[string][]string{}, lasting: map[string]call.Request{}, answered: map[string]bool{}}
	}
	if given {
		req.Key.Keep = max(req.Key.Keep, keepAfterCrash, key.Keep)
	} else {
		key.Value, key.Own, key.Derived = t.asks.nextKey(parent, req), true, true
		req.Key = key
	}
	if key.Lasting {
		t.asks.lasting[askTarget(req)+req.Key.Value] = call.Request{
			Type: req.Type, ID: req.ID, Singleton: req.Singleton, Kind: call.Keep, Method: call.Keep.Method(), Key: req.Key,
		}
	}
}

// retrySpan is how long a message's own policy may go on running it. Later runs
// can fail before they come to a call, so they cannot be counted on to renew its key.
func (m *message) retrySpan() time.Duration {
	if m.method.Retry == (call.Retrying{}) {
		return 0
	}
	return m.shard.rt.limits.retryOf(m.method).Span(m.allowance())
}

// nextKey counts a command, unless the handler is trying one again that got no answer.
// Its next run may need no second try, and must find that one's record.
func (a *asks) nextKey(parent string, req *call.Request) string {
	if len(a.unanswered) > 0 {
		if same := askPrint(req); len(a.unanswered[same]) > 0 {
			key := a.unanswered[same][0]
			a.unanswered[same] = a.unanswered[same][1:]
			return key
		}
	}
	target := askTarget(req)
	a.count[target]++
	return record.Digest(parent, strconv.Itoa(a.count[target]), target)
}

// note takes the answer to a call of the handler.
func (a *asks) note(req *call.Request, reply call.Reply) {
	a.replayed = a.replayed || reply.Replayed
	switch err := reply.Err; {
	case err == nil || err.Rejected:
		a.answered[askTarget(req)+req.Key.Value] = true
	case !req.Key.Derived:
	case err.Code != call.CodeIdempotencyMismatch:
		same := askPrint(req)
		a.unanswered[same] = append(a.unanswered[same], req.Key.Value)
	case a.differs == nil:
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
	// The goroutine may last a day, so it keeps nothing else of the turn.
	left, answered := maps.Clone(t.asks.lasting), t.asks.answered
	afterFailure := keepAfterFailure + t.message.retrySpan()
	go func() {
		// A receiver that has gone away since it answered is asked until its key would lapse.
		again := pause.Doubling(firstKeepPause, lastKeepPause)
		for end := time.Now().Add(keepAfterCrash); len(left) > 0 && time.Now().Before(end); {
			maps.DeleteFunc(left, func(name string, req call.Request) bool {
				if !last {
					req.Key.Keep = max(req.Key.Keep, afterFailure)
				}
				req.Deadline = time.Now().Add(s.rt.limits.CallTimeout)
				reply := s.rt.Courier(context.WithoutCancel(s.ctx), record.Address{Type: req.Type, ID: req.ID, Singleton: req.Singleton}, &req)
				return reply.Err == nil || reply.Err.Status < http.StatusTooManyRequests || last || !answered[name]
			})
			if len(left) > 0 && !pause.For(s.ctx, again.NextBackOff()) {
				return
			}
		}
	}()
}
