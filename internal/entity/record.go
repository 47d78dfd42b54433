package entity

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

// Keys expire in steps of this many milliseconds, so that a scan removes many at once.
const expiryStep = 2000

// actedMark is the code in the receipt of a request whose failed runs have made calls.
const actedMark = "acted"

var (
	errMismatch = call.Errorf(call.CodeIdempotencyMismatch, "this idempotency key was used with another method or input; use a new key for a new request")
	errTooOld   = call.Errorf(call.CodeUnavailable, "the delivery may be a late duplicate; send it again")
	errNoLedger = call.Errorf(call.CodeInvalidRequest, "a local region has no fenced commit, so it takes no idempotency key and no durable message")
)

// record is a stored field that some messages depend on. It stays in memory from
// the arrival of the first until the answer to the last, which follows any write
// to it. So it is always at least as new as Redis.
type record struct {
	field string
	pins  int
	// waiting is nil once the field has been read.
	waiting []*message
	value   []byte
	// floor was read with a receipt.
	floor uint64
}

// digest is 128 bits that stand for some texts, none of which but the last has a NUL.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// recordFields names what must be read before a request can run, if anything.
func recordFields(env *call.Envelope) []string {
	switch {
	case env.Kind == call.Forget:
		return []string{store.FloorField(env.Delivery.Source)}
	case env.Kind == call.Retry || env.Kind == call.Discard:
		return []string{store.DeadField(env.ID, env.Target)}
	case env.Delivery.ID != "":
		return []string{store.ReceiptField(env.ID, env.Delivery.ID), store.FloorField(env.Delivery.Source)}
	case env.Key.Value != "" && !env.Kind.Reads():
		return []string{store.KeyField(env.ID, digest(strconv.FormatBool(env.Key.Own), strconv.Quote(cmp.Or(env.Key.Scope, env.Caller)), env.Key.Value))}
	}
	return nil
}

func number(value []byte) uint64 {
	n, _ := strconv.ParseUint(string(value), 10, 64) // absent is zero
	return n
}

// pin gives a message its record, and passes it on once that has been read. The
// caller holds the lock.
func (s *Shard) pin(m *message, fields []string) *call.Error {
	r := s.records[fields[0]]
	if r == nil {
		if err := refusal(s.journal.Admit()); err != nil {
			return err
		}
		r = &record{field: fields[0], waiting: make([]*message, 0, 1)}
		s.records[r.field] = r
		s.ledger.Fetch(fields, func(values [][]byte) { s.recordRead(r, values) })
	}
	m.record = r
	if r.pins++; r.waiting == nil {
		return s.proceed(m)
	}
	r.waiting = append(r.waiting, m)
	s.hold(m)
	return nil
}

func (s *Shard) recordRead(r *record, values [][]byte) {
	var refused []*message
	s.mu.Lock()
	waiting := r.waiting
	if r.waiting, r.value = nil, values[0]; len(values) > 1 {
		r.floor = number(values[1])
	}
	for _, m := range waiting {
		if !s.unhold(m) {
			continue
		}
		if m.refusal = s.proceed(m); m.refusal != nil {
			refused = append(refused, m)
		}
	}
	s.mu.Unlock()
	for _, m := range refused {
		m.answer(call.Reply{Err: m.refusal})
	}
}

func (s *Shard) unpin(r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.pins--; r.pins == 0 {
		delete(s.records, r.field)
	}
}

// canonical returns JSON as it is however it was spaced and ordered.
func canonical(input []byte) []byte {
	if len(input) == 0 {
		return []byte("{}")
	}
	value := jsontext.Value(input).Clone()
	_ = value.Format(jsontext.ReorderRawObjects(true)) // what is not JSON stays as it is
	return value
}

func (m *message) printOf(input []byte) string {
	var h xxhash.Digest
	h.Reset()
	_, _ = h.WriteString(m.env.Method + " " + strconv.FormatBool(m.env.Async))
	_, _ = h.Write(canonical(input))
	return strconv.FormatUint(h.Sum64(), 36)
}

// fingerprint stands for a request's method and input, in which a field that is null
// counts as absent. It is empty for a key that only one call can have. It is called
// under the shard's lock, or by the turn before its handler runs.
func (m *message) fingerprint() string {
	if key := m.env.Key; m.print == "" && (!key.Own || key.Derived) {
		withoutNulls := m.method.WithoutNulls
		if withoutNulls == nil {
			withoutNulls = codec.WithoutNulls
		}
		m.print = m.printOf(withoutNulls(m.env.Input))
	}
	return m.print
}

// repeats reports whether the message is the call that an answer was recorded for.
// The very same input always is, whichever nulls the code of that day left out.
func (m *message) repeats(a *store.Answer) bool {
	return a.Print == "" || a.Print == m.fingerprint() || a.Print == m.printOf(m.env.Input)
}

// recall returns the answer that a message has had already. If it has had none,
// it notes how often the message has failed.
func (s *Shard) recall(m *message, now time.Time) (reply call.Reply, ends bool) {
	r, env := m.record, m.env
	if r.value == nil {
		if env.Delivery.Age < r.floor {
			return call.Reply{Err: errTooOld, Receipt: call.Receipt{Floor: r.floor}}, true
		}
		return reply, false
	}
	a, err := store.DecodeAnswer(r.value)
	switch {
	case err != nil:
		s.rt.log.Error("a recorded answer cannot be read", "type", s.typ.Name, "id", env.ID, "error", err)
		return call.Reply{Err: errDamaged}, true
	case a.Status == 0 || a.Expires != 0 && a.Expires <= now.Add(-env.Key.Age).UnixMilli():
		m.failures, m.acted = a.Failures, a.Status == 0 && a.Code == actedMark
		return reply, false
	case a.Status != http.StatusOK && a.Round < env.Key.Round:
		// The operator who retries a letter has mended something, perhaps what this refused.
		return reply, false
	case !m.repeats(a):
		return call.Reply{Err: errMismatch}, true
	case a.Status == http.StatusOK:
		if len(a.Body) == 0 {
			a.Body = nil
		}
		return call.Reply{Body: a.Body, Version: a.Version, Replayed: true}, true
	}
	failed := a.Failures > 0
	return call.Reply{
		Err:      &call.Error{Status: a.Status, Code: a.Code, Detail: string(a.Body), Rejected: !failed},
		Replayed: true, Receipt: call.Receipt{Failures: a.Failures, Final: failed},
	}, true
}

// remember adds a turn's answer to its plan, unless it is one of the runtime's
// passing errors. The caller holds the lock.
func (s *Shard) remember(m *message, p *plan, now time.Time) *plan {
	r, env := &m.result, m.env
	a := store.Answer{Status: http.StatusOK, Version: r.Version, Body: r.Body}
	switch err := r.Err; {
	case err == nil:
	case err.Rejected:
		a = store.Answer{Status: err.Status, Code: err.Code, Body: []byte(err.Detail), Round: env.Key.Round}
	case env.Delivery.ID == "" || !isFailure(err):
		return p
	default:
		r.Receipt = call.Receipt{Failures: m.failures + 1, Final: s.lastAttempt(m)}
		a = store.Answer{Failures: r.Receipt.Failures}
		acted := env.Delivery.Awaited && (m.acted || m.issued > 0)
		if acted && r.Receipt.Final {
			// Told that nothing happened, the sender would refund what those calls have paid.
			err = call.Errorf(call.CodeOutcomeUnknown, "its handler made calls that may have taken effect, and kept failing with %s: %s", err.Code, err.Detail)
			r.Err = err
		}
		if r.Receipt.Final {
			a.Status, a.Code, a.Body = err.Status, err.Code, []byte(err.Detail)
		} else if acted {
			a.Code = actedMark
		}
	}
	if p == nil {
		p = new(plan)
	}
	if env.Delivery.ID == "" {
		a.Print = m.fingerprint()
		p.edits = append(p.edits, s.keepAnswer(m, &a, now))
		return p
	}
	m.record.value = a.Encode()
	p.edits = append(p.edits, store.Edit{Field: m.record.field, Value: m.record.value})
	return p
}

// lastAttempt reports whether a send is given up if this run fails.
func (s *Shard) lastAttempt(m *message) bool { return m.failures+1 >= s.rt.limits.Attempts }

// keep is how long a key holds. That is never less than the runtime may send its call again.
func (l *Limits) keep(key call.Key) time.Duration {
	if key.Own {
		return key.Keep
	}
	return max(l.KeyTTL, key.Keep)
}

// keepAnswer records the answer to a keyed call, from now on. The caller holds the lock.
func (s *Shard) keepAnswer(m *message, a *store.Answer, now time.Time) store.Edit {
	key := m.env.Key
	a.Expires = Millis(now.Add(s.rt.limits.keep(key)))
	removal := a.Expires
	if !key.Own {
		// A repeat that begins at the key's last moment has resends of its own.
		removal = Millis(now.Add(s.rt.limits.KeyTTL).Add(key.Keep))
	}
	m.record.value = a.Encode()
	return store.Edit{Field: m.record.field, Value: m.record.value, Score: removal - removal%expiryStep + expiryStep + s.phase}
}
