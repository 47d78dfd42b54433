package entity

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dedupe"
	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/keep"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// farthestTick keeps the life of a key within a time.Duration.
const farthestTick = 100 * call.MaxRetrying

// asks is the commands that one run of a handler has made under keys that follow from its
// message. It is guarded by the shard's lock, and does not change once the turn is over.
type asks struct {
	names func(typ string) record.Names
	count map[string]int // by the target's type, method and id
	// unanswered has the keys of the commands that got no result or rejection, by target and input.
	unanswered map[string][]string
	// lasting has the keys of all the commands, if a timer or a send is at the root.
	lasting keep.Keys
	// differs says that an earlier run had given one of them another input.
	differs *call.Error
}

func (a *asks) target(req *call.Request) string {
	return a.names(req.Type).First + " " + req.Method + " " + req.ID + req.Key.Set
}

func (a *asks) print(req *call.Request) string {
	return record.Digest(a.target(req), string(dedupe.Input(req)))
}

// deriveKey gives a command the key that it had in every earlier run of the turn's
// message, so that it takes effect once however often that runs. The caller holds the lock.
func (t *Turn) deriveKey(req *call.Request) {
	parent := t.lastingID()
	if parent == "" || !req.Kind.Keyed() {
		return
	}
	m, limits := t.message, &t.entity.shard.rt.limits
	key := call.Key{Lasting: m.env.Key.Lasting, Round: m.env.Key.Round, Keep: t.entity.shard.ledger.policy.Lasts(m.env.Key)}
	if m.durable() || t.tick != nil {
		key = call.Key{Lasting: true, Round: m.env.Delivery.Round, Keep: max(limits.KeyTTL, keep.AfterCrash) + m.retrySpan()}
	}
	if m.env.Kind == call.Fire && t.tick != nil {
		// Should this run come to nothing, the next is at the tick's own time.
		key.Keep += min(max(time.UnixMilli(t.tick.Next()).Sub(m.began), 0), farthestTick)
		key.Round = m.trial
	}
	// A key that the handler made of its message's id must last as long as a derived one.
	given := req.Key.Value != ""
	if given && (!key.Lasting || !strings.Contains(req.Key.Value, parent)) {
		return
	}
	if t.asks == nil {
		t.asks = &asks{names: t.entity.shard.rt.Names, count: map[string]int{}, unanswered: map[string][]string{}}
	}
	if given {
		req.Key.Keep = max(req.Key.Keep, keep.AfterCrash, key.Keep)
	} else {
		key.Value, key.Own, key.Derived, key.Set = t.asks.nextKey(parent, req), true, true, req.Key.Set
		req.Key = key
	}
	if key.Lasting {
		t.asks.lasting.Add(req)
	}
}

// retrySpan is how long a message's own policy may go on running it. Later runs
// can fail before they come to a call, so they cannot be counted on to renew its key.
func (m *message) retrySpan() time.Duration {
	if m.method.Retry == (call.Retrying{}) {
		return 0
	}
	return m.shard.rt.limits.retryOf(m.method).Span(cmp.Or(m.method.Timeout, m.shard.rt.limits.CallTimeout))
}

// nextKey counts a command, unless the handler is trying one again that got no answer.
// Its next run may need no second try, and must find that one's record.
func (a *asks) nextKey(parent string, req *call.Request) string {
	if len(a.unanswered) > 0 {
		if same := a.print(req); len(a.unanswered[same]) > 0 {
			key := a.unanswered[same][0]
			a.unanswered[same] = a.unanswered[same][1:]
			return key
		}
	}
	target := a.target(req)
	a.count[target]++
	return record.Digest(parent, strconv.Itoa(a.count[target]), target)
}

// note takes the answer to a call of the handler.
func (a *asks) note(req *call.Request, reply call.Reply) {
	a.lasting.Note(req, reply)
	switch err := reply.Err; {
	case err == nil || err.Rejected || !req.Key.Derived:
	case err.Code != call.CodeIdempotencyMismatch:
		same := a.print(req)
		a.unanswered[same] = append(a.unanswered[same], req.Key.Value)
	case a.differs == nil:
		a.differs = call.Errorf(call.CodeHandlerFailed,
			"the handler ran again for one message, and called %s of %s %q with another input than before; make the same calls in the same order on every run",
			req.Method, req.Type, req.ID)
	}
}

// keepAsks follows the end of a run, with its failure or nil. It returns that, unless it is a pause which the keys might not outlast.
func (s *Shard) keepAsks(t *Turn, failure *call.Error) *call.Error {
	if t.asks == nil {
		return failure
	}
	m, keys := t.message, t.asks.lasting
	end := keep.End{Last: failure == nil || failure.Rejected && m.env.Delivery.Awaited, Span: m.retrySpan(), Timeout: s.rt.limits.CallTimeout}
	if failure != nil && failure.After > 0 && m.durable() {
		var kept bool
		if dispatch.Wait(dispatch.Into(s.ctx, m.slot), func() { kept = keys.Confirm(s.ctx, s.rt.Courier, end) }) == nil && kept {
			return failure
		}
		failure = keep.ErrUnconfirmed
	}
	keys.Renew(s.ctx, s.rt.Courier, end)
	return failure
}
