package entity

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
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
	// expiry is nil unless the turn sets it.
	expiry *expiry
	bytes  int
	// err fails the turn, unless the handler has an error of its own.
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
		events: slices.Concat(fx.events, later.events), expiry: cmp.Or(later.expiry, fx.expiry),
	}
}

// Now is when the turn began.
func (t *Turn) Now() time.Time { return t.now }

// Vary records that the result may differ from an earlier one of the same state.
func (t *Turn) Vary() { t.varies.Store(true) }

// Caller is who made the call through the REST API, if anyone is known.
func (t *Turn) Caller() string {
	if t.message == nil || t.hook {
		return ""
	}
	return t.message.env.Caller
}

// Fail makes the turn fail once its handler has returned.
func (t *Turn) Fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fail(err)
}

// The three functions below are called under the turn's lock.

func (t *Turn) fail(err error) {
	if fx := t.ownEffects(); fx != nil {
		fx.err = cmp.Or(fx.err, err)
	}
}

// ownEffects makes the handler's effects on demand, since most have none. It returns
// nil to a goroutine that has outlived the handler, as the commit has left without it.
func (t *Turn) ownEffects() *effects {
	if t.returned {
		t.lateOnce.Do(func() {
			s := t.entity.shard
			s.rt.log.Error("a goroutine used its turn after the handler had returned, to no effect; make the handler wait for it",
				"type", s.typ.Name, "id", t.ID, "method", t.Method())
		})
		return nil
	}
	if t.effects == nil {
		t.effects = new(effects)
	}
	return t.effects
}

// ask makes room for one more effect, or fails the turn.
func (t *Turn) ask(what string, value []byte, limit int) bool {
	fx := t.ownEffects()
	if fx == nil {
		return false
	}
	fx.bytes += len(value)
	switch {
	case t.entity.shard.ledger == nil:
		t.fail(fmt.Errorf("a local region has no fenced commit, so it cannot have %s; host the type as a shard region", what))
	case t.reads():
		t.fail(fmt.Errorf("a query, a view or an authorization changes nothing, so it cannot have %s; make it a command", what))
	case len(value) > limit:
		t.fail(call.Errorf(call.CodeTooLarge, "the handler made %s of %d bytes, and the limit is %d", what, len(value), limit))
	case call.TooDeep(value):
		t.fail(tooDeep(what))
	case fx.bytes > maxEffectBytes || len(fx.timers)+len(fx.sends)+len(fx.events) >= maxEffects:
		t.fail(call.Errorf(call.CodeTooLarge, "one turn may have %d timers, sends and events, of %d bytes together; spread the work over several", maxEffects, maxEffectBytes))
	}
	return fx.err == nil
}

func tooDeep(what string) *call.Error {
	return call.Errorf(call.CodeTooLarge, "%s is nested more than %d levels deep; make it flatter", what, call.MaxDepth)
}

// SetTimer sets a timer, in place of any of its name. One with a Cron needs no Due.
func (t *Turn) SetTimer(timer store.Timer) {
	var err error
	if timer.Name == "" || len(timer.Name) > maxTimerName || !utf8.ValidString(timer.Name) {
		err = fmt.Errorf("a timer's name is 1 to %d bytes of UTF-8, and %.40q is not", maxTimerName, timer.Name)
	} else if timer.Cron != "" {
		timer.Due, err = nextCron(timer.Cron, t.now)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.fail(err)
	} else if t.ask("a timer", timer.Input, maxMessageBytes) {
		// One that is long overdue must still read as a time.
		timer.Due = max(timer.Due, store.Admitted+1)
		timer.ID = cmp.Or(t.derive(timerTarget(&timer), timer.Input), t.entity.shard.newID())
		timer.Trace, timer.Relative = t.span.Origin(), timer.After != nil && (timer.Relative || t.varies.Load())
		t.effects.timers = append(t.effects.timers, timerChange{timer.Name, timer.Seal()})
	}
}

// CancelTimer does nothing if no timer has the name.
func (t *Turn) CancelTimer(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ask("a timer", nil, 0) {
		t.effects.timers = append(t.effects.timers, timerChange{name: name})
	}
}

// HasTimer reports whether a timer is set, as this turn has left it so far.
func (t *Turn) HasTimer(name string) bool {
	if t.reads() {
		t.Vary() // a timer can change under one version
	}
	t.mu.Lock()
	defer t.mu.Unlock()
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
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := call.CheckID(m.To.ID); err != nil && !m.To.Singleton && !m.To.Service {
		t.fail(call.Errorf(call.CodeInvalidID, "the handler sent to an id that cannot be one: %s", err.Detail))
	} else if len(m.To.ID) > call.MaxIDBytes || !utf8.ValidString(m.To.ID) {
		t.fail(errors.New("a routing key is at most 512 bytes of UTF-8"))
	} else if t.ask("a send", m.Input, maxMessageBytes) {
		m.Trace, m.Intent = t.span.Origin(), t.derive(sendTarget(m), m.Input)
		t.effects.sends = append(t.effects.sends, t.entity.shard.stamp(m, t.ID, t.now, delay))
	}
	return m.MessageID()
}

// Emit adds an event to the entity's log.
func (t *Turn) Emit(name string, data json.RawMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ask("an event", data, maxEventBytes) {
		t.effects.events = append(t.effects.events, call.Event{Name: name, Data: data})
	}
}

// ExpireAt has the entity removed at a time, or never where that is zero.
func (t *Turn) ExpireAt(at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entity.shard.typ.Shape == store.Singleton {
		t.fail(errors.New("a singleton cannot expire"))
	} else if t.ask("an expiry", nil, 0) {
		t.effects.expiry = new(expiry)
		if !at.IsZero() {
			t.effects.expiry.at = max(Millis(at), store.Admitted+1)
		}
	}
}

// lastSecond ends the year 9999, the last that RFC 3339 can spell.
const lastSecond = 253_402_300_799

// Millis is a time as it is stored. It rounds up, so that nothing happens early, and
// keeps to the years 1970 to 9999, so that a time which stands for "never" cannot overflow.
func Millis(t time.Time) int64 {
	seconds := t.Unix()
	if seconds < 0 || seconds >= lastSecond {
		return min(max(seconds, 0), lastSecond) * 1000
	}
	return t.Add(time.Millisecond - 1).UnixMilli()
}
