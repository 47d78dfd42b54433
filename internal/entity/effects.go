package entity

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// What one turn may ask for. Beyond these it fails with "too_large".
const (
	maxEffects     = 1024
	maxEffectBytes = 8 << 20
	maxEventBytes  = 64 << 10
	maxName        = 256
)

// Fail makes the turn fail once its handler has returned.
func (t *Turn) Fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fail(err)
}

// The three functions below are called under the turn's lock.

func (t *Turn) fail(err error) {
	if t.inTime() {
		t.mistake = cmp.Or(t.mistake, err)
	}
}

// inTime is false for a goroutine that has outlived the handler, as the commit has left without it.
func (t *Turn) inTime() bool {
	if t.returned {
		t.lateOnce.Do(func() {
			s := t.entity.shard
			s.rt.Log.Error("a goroutine used its turn after the handler had returned, to no effect; make the handler wait for it",
				"type", s.typ.Name, "id", t.ID, "method", t.Method())
		})
	}
	return !t.returned
}

// ask makes room for one more effect, or fails the turn.
func (t *Turn) ask(what string, value []byte, limit int) bool {
	if !t.inTime() {
		return false
	}
	if t.effects == nil {
		t.effects = new(Effects) // most turns have none
	}
	fx := t.effects
	t.effectBytes += len(value)
	switch {
	case !t.entity.shard.policy.fenced:
		t.fail(fmt.Errorf("a local region has no fenced commit, so it cannot have %s; host the type as a shard region", what))
	case t.reads():
		t.fail(fmt.Errorf("a query, a view or an authorization changes nothing, so it cannot have %s; make it a command", what))
	case len(value) > limit:
		t.fail(call.Errorf(call.CodeTooLarge, "the handler made %s of %d bytes, and the limit is %d", what, len(value), limit))
	case call.TooDeep(value):
		t.fail(tooDeep(what))
	case t.effectBytes > maxEffectBytes || len(fx.Timers)+len(fx.Sends)+len(fx.Events)+len(fx.CancelSends) >= maxEffects:
		t.fail(call.Errorf(call.CodeTooLarge, "one turn may have %d timers, sends and events, of %d bytes together; spread the work over several", maxEffects, maxEffectBytes))
	}
	return t.mistake == nil
}

func tooDeep(what string) *call.Error {
	return call.Errorf(call.CodeTooLarge, "%s is nested more than %d levels deep; make it flatter", what, call.MaxDepth)
}

func checkName(what, name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) {
		return fmt.Errorf("%s's name is 1 to %d bytes of UTF-8, and %.40q is not", what, maxName, name)
	}
	return nil
}

// SetTimer sets a timer, in place of any of its name. One with a Cron needs no Due.
func (t *Turn) SetTimer(timer record.Timer) {
	err := checkName("a timer", timer.Name)
	if err == nil && timer.Cron != "" {
		timer.Due, err = timers.NextCron(timer.Cron, t.now)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.fail(err)
	} else if t.ask("a timer", timer.Input, outbox.MaxInputBytes) {
		// One that is long overdue must still read as a time.
		timer.Due = max(timer.Due, record.Earliest)
		timer.ID = cmp.Or(t.derive(timerTarget(&timer), timer.Input), t.entity.shard.newID())
		timer.Trace, timer.Relative = t.span.Origin(), timer.After != nil && (timer.Relative || t.varies.Load())
		t.effects.Timers = append(t.effects.Timers, timers.Change{Name: timer.Name, Timer: timer.Seal()})
	}
}

// CancelTimer does nothing if no timer has the name.
func (t *Turn) CancelTimer(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ask("a timer", nil, 0) {
		t.effects.Timers = append(t.effects.Timers, timers.Change{Name: name})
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
		for _, change := range slices.Backward(fx.Timers) {
			if change.Name == name {
				return change.Timer != nil
			}
		}
	}
	// Once the handler has returned, the next turn may be changing the timers.
	return !t.returned && t.meta.timers.Get(name) != nil
}

// Send sends a message with the turn's commit, and returns its id. The caller
// gives its destination, method, input, ReplyTo and Name, and may give its Intent and Round.
func (t *Turn) Send(m *record.Message, delay time.Duration) string {
	if m.Name != "" {
		t.CancelSend(m.Name)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := call.CheckID(m.To.ID); err != nil && !m.To.Singleton && !m.To.Service {
		t.fail(call.Errorf(call.CodeInvalidID, "the handler sent to an id that cannot be one: %s", err.Detail))
	} else if len(m.To.ID) > call.MaxIDBytes || !utf8.ValidString(m.To.ID) {
		t.fail(errors.New("a routing key is at most 512 bytes of UTF-8"))
	} else if t.ask("a send", m.Input, outbox.MaxInputBytes) {
		m.Trace, m.Trail, m.Intent = t.span.Origin(), t.trail(), cmp.Or(m.Intent, t.deriveSend(m))
		m.Baggage = telemetry.StoredBaggage(t.baggage())
		t.effects.Sends = append(t.effects.Sends, t.entity.shard.ledger.sender.Stamp(m, t.ID, t.now, delay))
	}
	return m.MessageID()
}

// Transact is Send for a transaction. The caller gives the message's ReplyTo and Name, and inputs that are valid JSON.
func (t *Turn) Transact(steps []call.Step, m *record.Message, delay time.Duration) string {
	err := call.CheckSteps(steps)
	if err == nil && slices.ContainsFunc(steps, func(s call.Step) bool { return call.TooDeep(s.Input) }) {
		err = tooDeep("a step's input")
	}
	if err != nil {
		t.Fail(call.Errorf(err.Code, "the handler started a transaction that cannot run: %s", err.Detail))
		return ""
	}
	names := t.entity.shard.rt.Names
	last := slices.MaxFunc(steps, func(a, b call.Step) int {
		return call.Member{Prefix: names(a.Name()).Prefix, ID: a.ID}.Compare(call.Member{Prefix: names(b.Name()).Prefix, ID: b.ID})
	})
	m.To = record.Address{Type: last.Name(), ID: last.ID, Singleton: last.Singleton != ""}
	m.Method, m.Input = call.Transact.Method(), record.Line(call.Steps{Steps: steps})
	return t.Send(m, delay)
}

// CancelSend keeps the send of that name from running, if there is one and it has not begun.
func (t *Turn) CancelSend(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := checkName("a send", name); err != nil {
		t.fail(err)
		return
	} else if t.message == nil || t.hook {
		t.fail(errors.New("a hook can neither name a send nor cancel one; do that in a command"))
		return
	} else if !t.ask("a send", nil, 0) {
		return
	}
	fx := t.effects
	i := slices.IndexFunc(fx.Sends, func(m *record.Message) bool { return m.Name == name && m.HoldsName() })
	switch {
	case i < 0 && !slices.Contains(fx.CancelSends, name):
		fx.CancelSends = append(fx.CancelSends, name)
	case i < 0:
	case fx.Sends[i].ReplyTo == "":
		fx.Sends = slices.Delete(fx.Sends, i, i+1)
	default:
		outbox.CancelUnsent(fx.Sends[i]) // it is still owed its reply
	}
}

// Delete has the turn remove its entity, in place of storing the state.
func (t *Turn) Delete() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.entity.shard.policy.permanent:
		t.fail(errors.New("a singleton cannot be deleted; reset its state"))
	case t.message == nil || t.hook || t.reads():
		t.fail(errors.New("only a command can delete its entity"))
	case t.inTime():
		t.removes = true
	}
}

// trail is that of the turn's sends. Only a delivery's turn continues one.
func (t *Turn) trail() uint64 {
	if m := t.message; m != nil && !t.hook && m.env.Delivery.ID != "" {
		return outbox.Extend(m.env.Delivery.Trail, t.entity.shard.chainName(t.ID), m.env.Method)
	}
	return 0
}

// Emit adds an event to the entity's log.
func (t *Turn) Emit(name string, data json.RawMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ask("an event", data, maxEventBytes) {
		t.effects.Events = append(t.effects.Events, call.Event{Name: name, Data: data})
	}
}

// ExpireAt has the entity removed at a time, or never where that is zero.
func (t *Turn) ExpireAt(at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entity.shard.policy.permanent {
		t.fail(errors.New("a singleton cannot expire"))
	} else if t.ask("an expiry", nil, 0) {
		t.effects.Expiry = new(Expiry)
		if !at.IsZero() {
			t.effects.Expiry.At = record.Millis(at)
		}
	}
}
