package entity

import (
	"log/slog"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
)

// These are what a turn can tell its handler.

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

// Claims are those of that caller's JWT, as a JSON object, or empty.
func (t *Turn) Claims() string {
	if t.message == nil || t.hook {
		return ""
	}
	return t.message.env.Claims
}

// baggage is that of the turn's message. A hook has none, since it runs for whoever happens to call first.
func (t *Turn) baggage() string {
	if t.message == nil || t.hook {
		return ""
	}
	return t.message.env.Baggage
}

// Origin is the turn's span and its caller's baggage, as they are stored.
func (t *Turn) Origin() (span, baggage string) {
	return t.span.Origin(), telemetry.StoredBaggage(t.baggage())
}

// Request is the input of the call that an authorization judges.
func (t *Turn) Request() []byte { return t.message.env.Input }

// Exists reports whether the entity was stored when the turn began.
func (t *Turn) Exists() bool { return t.existed }

// Tick returns the timer that the turn runs, and when that was due. The name is empty for any other turn.
func (t *Turn) Tick() (name string, due time.Time) {
	switch {
	case t.tick != nil:
		return t.tick.Name, time.UnixMilli(t.tick.Due).UTC()
	case t.message == nil || t.hook || t.message.env.Delivery.Timer == "":
		return "", time.Time{}
	case t.message.env.Delivery.TimerDue == 0: // a dead letter of format 1
		return t.message.env.Delivery.Timer, t.now
	}
	return t.message.env.Delivery.Timer, time.UnixMilli(t.message.env.Delivery.TimerDue).UTC()
}

// Logger returns the worker's, with what tells this turn from others.
func (t *Turn) Logger() *slog.Logger {
	s := t.entity.shard
	return telemetry.InSpan(s.rt.Log, t.span.Context()).With("type", s.typ.Name, "id", t.ID, "method", t.Method(), "message_id", t.MessageID())
}
