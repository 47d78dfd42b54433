package entity

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A Companion does a type's work beside its turns, for one shard, until the shard's Tenure ends.
// It changes entities only through Shard.Act, so the fence guards all that it does.
type Companion interface {
	// Start follows once the shard takes messages, and again whenever its type is resumed. It must not block.
	Start()
	// Stop precedes a drain. The shard still takes its acts, until it returns.
	Stop(ctx context.Context)
	// Removed says that an entity is gone. The shard is locked, as for Turn.OnApplied.
	Removed(id string)
	// Replied offers it the result or the rejection of a request. It reports whether an act has given that to the sender, which
	// then gets no reply as a message. After a crash it is offered the same again.
	Replied(m *record.Message, r call.Reply) bool
}

// Act is a turn that a Companion asks for.
type Act struct {
	ID string
	// Reads says that the handler is as a query's, and not as a command's.
	Reads   bool
	Handler Handler
	Trace   trace.SpanContext
	Baggage string
}

// Act gives an entity a turn. It does not block, and nor may done, which follows the commit.
func (s *Shard) Act(a Act, done func(*call.Error)) {
	kind, as := call.Act, call.Command
	if a.Reads {
		kind, as = call.Peek, call.Query
	}
	env := &call.Envelope{Request: call.Request{
		ID: a.ID, Kind: kind, Method: kind.Method(), Deadline: time.Now().Add(s.rt.limits.CallTimeout), Trace: a.Trace, Baggage: a.Baggage,
	}}
	s.receive(env, Method{Kind: as, Run: a.Handler}, func(r call.Reply) { done(r.Err) })
}

func (s *Shard) act(e *entity, m *message) Change {
	if m.method.Run == nil {
		return failed(call.Errorf(call.CodeInvalidRequest, "only a shard's own companion can act"))
	}
	return s.run(e, m.env.Method, m.method, m.newTurn())
}

// Tenure ends when the shard closes.
func (s *Shard) Tenure() context.Context { return s.ctx }

// Token names this tenure of the shard, and no other.
func (s *Shard) Token() string { return s.token }

// Entries reads the shard's index entries between two places, behind the turns so far.
func (s *Shard) Entries(ctx context.Context, from, before string, limit int) ([]string, *call.Error) {
	listed := make(chan []string, 1)
	s.ledger.list(storage.Range{Place: record.Order, From: from, Before: before, Limit: limit}, func(found storage.Ranged) { listed <- found.Names })
	return receive(ctx, listed)
}

// Companion is that of the turn's shard, or nil.
func (t *Turn) Companion() Companion { return t.entity.shard.companion }

// Token is that of the turn's shard.
func (t *Turn) Token() string { return t.entity.shard.token }

// OnApplied has f called if the turn succeeds: in the order of its entity's turns, and before it is
// durable. If its commit then fails, the shard closes. The shard is locked, so f must not block or call it.
func (t *Turn) OnApplied(f func()) { t.applied = f }

// commandAttends is how long a command attends. If its worker dies meanwhile, its caller cannot tell that it has committed.
const commandAttends = 250 * time.Millisecond

// Attend has a call that is marked with Wait stay unanswered until the entity announces
// something. If its deadline comes first, it gets its own result. So does a command after a short time.
func (t *Turn) Attend() { t.attends = true }

// Announce answers the calls that attend, once the turn is durable.
func (t *Turn) Announce(result []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ask("an announcement", result, call.MaxPayloadBytes) {
		t.effects.Announcement = result
	}
}

// announcements is the field under which an entity's attending calls are parked. No async command has that one.
func announcements(id string) string { return record.StatusField(id, "") }

func (s *Shard) announce(id string, result []byte) {
	s.mu.Lock()
	waiting := s.takeWatchers(announcements(id))
	s.mu.Unlock()
	for _, m := range waiting {
		m.answer(call.Reply{Body: result})
	}
}
