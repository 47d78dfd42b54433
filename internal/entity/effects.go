package entity

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/store"
)

// What one turn may ask for. Beyond these it fails with "too_large".
const (
	maxEffects      = 1024
	maxEffectBytes  = 8 << 20
	maxMessageBytes = 1 << 20
	maxEventBytes   = 64 << 10
	maxTimerName    = 256
)

// effects is what a handler has asked for beside its state.
type effects struct {
	timers []timerChange
	sends  []*store.Message
	events []call.Event
	// expires is nil unless the handler has set it.
	expires *int64
	bytes   int
	// err fails the turn, whatever the handler returns.
	err error
}

// timerChange sets a timer, or cancels it where that is nil.
type timerChange struct {
	name  string
	timer *store.Timer
}

// then returns the effects of fx followed by those of later. Either may be nil.
func (fx *effects) then(later *effects) *effects {
	if fx == nil || later == nil {
		return cmp.Or(fx, later)
	}
	return &effects{
		timers: slices.Concat(fx.timers, later.timers), sends: slices.Concat(fx.sends, later.sends),
		events: slices.Concat(fx.events, later.events), expires: cmp.Or(later.expires, fx.expires),
	}
}

// Now is when the turn began.
func (t *Turn) Now() time.Time { return t.now }

// Caller is who made the call through the REST API, if anyone is known.
func (t *Turn) Caller() string {
	if t.message == nil || t.hook {
		return ""
	}
	return t.message.env.Caller
}

// MessageID is the same for every run of one message.
func (t *Turn) MessageID() string {
	s := t.entity.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.messageID == "" {
		t.messageID = cmp.Or(t.lastingID(), s.newID())
	}
	return t.messageID
}

// lastingID is the id of a message that may be run again, and otherwise empty.
func (t *Turn) lastingID() string {
	switch m := t.message; {
	case m == nil || t.hook:
		return ""
	case t.tick != nil:
		return tickID(t.tick)
	case m.env.Key.Value != "" && m.record != nil:
		return digest(t.entity.shard.typ.Prefix, m.record.field, m.fingerprint())
	default:
		return m.env.Delivery.ID
	}
}

// newID returns an id that no shard has used or will use.
func (s *Shard) newID() string { return s.token + "-" + strconv.FormatUint(s.ids.Add(1), 36) }

// Fail makes the turn fail once its handler has returned.
func (t *Turn) Fail(err error) {
	fx := t.ownEffects()
	fx.err = cmp.Or(fx.err, err)
}

// ownEffects makes the handler's effects on demand, since most have none.
func (t *Turn) ownEffects() *effects {
	if t.effects == nil {
		t.effects = new(effects)
	}
	return t.effects
}

// ask makes room for one more effect, or fails the turn.
func (t *Turn) ask(what string, size, limit int) bool {
	fx := t.ownEffects()
	fx.bytes += size
	switch {
	case t.entity.shard.ledger == nil:
		t.Fail(fmt.Errorf("a local region has no fenced commit, so it cannot have %s; host the type as a shard region", what))
	case t.reads():
		t.Fail(fmt.Errorf("a query, a view or an authorization changes nothing, so it cannot have %s; make it a command", what))
	case size > limit:
		t.Fail(call.Errorf(call.CodeTooLarge, "the handler made %s of %d bytes, and the limit is %d", what, size, limit))
	case fx.bytes > maxEffectBytes || len(fx.timers)+len(fx.sends)+len(fx.events) >= maxEffects:
		t.Fail(call.Errorf(call.CodeTooLarge, "one turn may have %d timers, sends and events, of %d bytes together; spread the work over several", maxEffects, maxEffectBytes))
	}
	return fx.err == nil
}

// SetTimer sets a timer, in place of any of its name. One with a Cron needs no Due.
func (t *Turn) SetTimer(timer store.Timer) {
	var err error
	if timer.Name == "" || len(timer.Name) > maxTimerName || !utf8.ValidString(timer.Name) {
		err = fmt.Errorf("a timer's name is 1 to %d bytes of UTF-8, and %.40q is not", maxTimerName, timer.Name)
	} else if timer.Cron != "" {
		timer.Due, err = nextCron(timer.Cron, t.now)
	}
	if err != nil {
		t.Fail(err)
	} else if t.ask("a timer", len(timer.Input), maxMessageBytes) {
		// One that is long overdue must still read as a time.
		timer.Due = max(timer.Due, store.Admitted+1)
		timer.ID, timer.Trace = t.entity.shard.newID(), t.span.Origin()
		t.effects.timers = append(t.effects.timers, timerChange{timer.Name, timer.Seal()})
	}
}

// CancelTimer does nothing if no timer has the name.
func (t *Turn) CancelTimer(name string) {
	if t.ask("a timer", 0, 0) {
		t.effects.timers = append(t.effects.timers, timerChange{name: name})
	}
}

// HasTimer reports whether a timer is set, as this turn has left it so far.
func (t *Turn) HasTimer(name string) bool {
	if fx := t.before.then(t.effects); fx != nil {
		for _, change := range slices.Backward(fx.timers) {
			if change.name == name {
				return change.timer != nil
			}
		}
	}
	return slices.ContainsFunc(t.extra.Timers, func(timer *store.Timer) bool { return timer.Name == name })
}

// Send sends a message with the turn's commit, and returns its id. The caller
// gives its destination, method, input and ReplyTo.
func (t *Turn) Send(m *store.Message, delay time.Duration) string {
	if err := call.CheckID(m.To.ID); err != nil && !m.To.Singleton && !m.To.Service {
		t.Fail(call.Errorf(call.CodeInvalidID, "the handler sent to an id that cannot be one: %s", err.Detail))
	} else if len(m.To.ID) > call.MaxIDBytes || !utf8.ValidString(m.To.ID) {
		t.Fail(errors.New("a routing key is at most 512 bytes of UTF-8"))
	} else if t.ask("a send", len(m.Input), maxMessageBytes) {
		m.Trace = t.span.Origin()
		t.effects.sends = append(t.effects.sends, t.entity.shard.stamp(m, t.ID, t.now, delay))
	}
	return m.ID
}

// Emit adds an event to the entity's log.
func (t *Turn) Emit(name string, data json.RawMessage) {
	if t.ask("an event", len(data), maxEventBytes) {
		t.effects.events = append(t.effects.events, call.Event{Name: name, Data: data})
	}
}

// ExpireAt has the entity removed at a time, or never where that is zero.
func (t *Turn) ExpireAt(at time.Time) {
	if t.entity.shard.typ.Shape == store.Singleton {
		t.Fail(errors.New("a singleton cannot expire"))
	} else if t.ask("an expiry", 0, 0) {
		if t.effects.expires = new(int64); !at.IsZero() {
			*t.effects.expires = max(Millis(at), store.Admitted+1)
		}
	}
}

// Millis is a time as it is stored. It rounds up, so that nothing happens early.
func Millis(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
