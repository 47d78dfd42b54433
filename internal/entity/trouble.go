package entity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// This is what a worker can tell an operator of its entities, beyond what Redis has.

const (
	// maxUnloadable is how many entities that cannot be loaded one shard remembers.
	maxUnloadable = 16
	// An erasure needs attention after longErasure.
	longErasure = 30 * time.Second
)

// ErrUnreadable marks a handler's error that says that the stored state does not fit the code.
var ErrUnreadable = errors.New("decode the stored state (a changed form needs StateVersion)")

// noteUnloadable remembers why an entity takes no message, until it has taken one. The caller holds the lock.
func (s *Shard) noteUnloadable(id, why string) {
	if known, is := s.unloadable[id]; is || len(s.unloadable) < maxUnloadable {
		s.unloadable[strings.Clone(id)] = admin.Concern{Detail: call.Clip(why), Since: cmp.Or(known.Since, time.Now().UTC())}
	}
}

// cannotLoad is noteUnloadable for a caller that does not hold the lock.
func (s *Shard) cannotLoad(id, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteUnloadable(id, why)
}

// noteLoaded follows a turn that has succeeded. The caller holds the lock.
func (s *Shard) noteLoaded(e *entity, m *message, change *Change) {
	if len(s.unloadable) > 0 && change.Answer.Err == nil && (change.State != nil || m.turn.Load() != nil && !m.env.Async && m.env.Kind != call.Find) {
		delete(s.unloadable, e.id)
	}
}

// origin returns what a line in the log says of a turn's message and its sender.
func (t *Turn) origin() (attrs []any) {
	m := t.message
	if m == nil {
		return nil
	}
	f := m.described(t)
	for _, attr := range [][2]string{{"message_id", f.MessageID}, {"sender", f.Sender}, {"timer", f.Timer}, {"caller", f.Caller}} {
		if attr[1] != "" {
			attrs = append(attrs, attr[0], attr[1])
		}
	}
	return attrs
}

// described says which message has failed. The turn is nil if no user code has run.
func (m *message) described(t *Turn) admin.Failure {
	s, env := m.shard, m.env
	f := admin.Failure{
		To: admin.Address{Kind: "entity", Type: s.typ.Name, ID: env.ID}, Method: env.Method,
		MessageID: env.Delivery.Intent, Sender: env.Delivery.Sender, Timer: env.Delivery.Timer, Caller: env.Caller,
	}
	if s.policy.permanent {
		f.To.Kind = "singleton"
	}
	if t != nil {
		f.Method = t.Method()
	}
	if t != nil && t.tick != nil {
		f.MessageID, f.Timer, f.Attempt = t.tick.TickID(t.tick.Due), t.tick.Name, t.tick.Failures+1
	}
	return f
}

// noteFailure lists an answer that is the fault of a handler or a state. One that only tells its caller to wait is not.
func (m *message) noteFailure(r call.Reply) {
	err, t := r.Err, m.turn.Load()
	byHandler := t != nil && (err.Fault != nil || err.Code == call.CodeTooLarge || err.Detail == errOverran.Detail || m.durable() && err.IsFailure())
	misfit := m.durable() && err.Code == call.CodeInvalidInput
	if err.Rejected || r.Replayed || !byHandler && !m.unloadable && !misfit {
		return
	}
	f := m.described(t)
	f.Attempt = max(f.Attempt, r.Receipt.Failures)
	m.shard.rt.Failures.Note(f, err, m.serve)
}

// Concerns returns what needs an operator in the open shards: one for each type and kind, and for commits one for each cause.
func (r *Runtime) Concerns() []admin.Concern {
	type group struct{ kind, typ, cause string }
	found := map[group]admin.Concern{}
	add := func(g group, c admin.Concern) {
		sum, known := found[g]
		if !known || c.Since.Before(sum.Since) || c.Since.Equal(sum.Since) && c.ID < sum.ID {
			sum.Kind, sum.Name, sum.ID, sum.Detail, sum.Since = g.kind, g.typ, c.ID, c.Detail, c.Since
		}
		sum.Count, sum.More = sum.Count+1, sum.More || c.More
		found[g] = sum
	}
	for _, s := range r.openShards() {
		if why := s.whyNoCommits(); why != "" {
			add(group{admin.CannotCommit, s.typ.Name, why}, admin.Concern{Detail: why})
		}
		s.mu.Lock()
		for id, c := range s.unloadable {
			c.ID, c.More = id, len(s.unloadable) == maxUnloadable
			add(group{kind: admin.Unloadable, typ: s.typ.Name}, c)
		}
		if s.ledger != nil {
			for id, x := range s.ledger.erasers {
				if since := time.UnixMilli(x.mark.Since).UTC(); time.Since(since) > longErasure {
					add(group{kind: admin.LongErasure, typ: s.typ.Name}, admin.Concern{ID: id, Detail: fmt.Sprint("it ", x.doing), Since: since})
				}
			}
		}
		s.mu.Unlock()
	}
	return slices.Collect(maps.Values(found))
}

func (s *Shard) whyNoCommits() string {
	if err := s.refuse("", growth); err != nil {
		return err.Detail
	} else if errors.Is(s.journal.Admit(), commit.ErrStalled) {
		return "Redis does not answer its commits, or no replica confirms them"
	}
	return ""
}
