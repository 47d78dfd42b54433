package remote

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const maxCronBytes = 256

type timerSpec struct {
	Name   string         `json:"name"`
	Method string         `json:"method"`
	Input  jsontext.Value `json:"input"`
	After  *int64         `json:"after_ms"`
	At     *time.Time     `json:"at"`
	Every  *int64         `json:"every_ms"`
	Cron   *string        `json:"cron"`
	Zone   *string        `json:"zone"`
	// FromCaller says that a bad Cron or Zone is the caller's mistake, and not the handler's.
	FromCaller bool `json:"from_caller"`
}

type eventSpec struct {
	Name string         `json:"name"`
	Data jsontext.Value `json:"data"`
}

// effector is the part of an entity.Turn that takes effects.
type effector interface {
	Now() time.Time
	SetTimer(record.Timer)
	CancelTimer(name string)
	Send(m *record.Message, delay time.Duration) string
	Transact(steps []call.Step, m *record.Message, delay time.Duration) string
	CancelSend(name string)
	Delete()
	Erase(force bool)
	Emit(name string, data stdjson.RawMessage)
	ExpireAt(time.Time)
}

// apply hands the reply's effects to the turn of the entity with an id, which an error then fails as a whole.
func (r *reply) apply(t effector, typ *typeSpec, id string) error {
	for _, name := range r.CancelTimers {
		t.CancelTimer(name)
	}
	for _, spec := range r.Timers {
		timer, err := spec.timer(typ, t.Now())
		if refusal, ok := errors.AsType[*call.Error](err); ok {
			return refusal
		} else if err != nil {
			return fmt.Errorf("set the timer %.80q: %w", spec.Name, err)
		}
		t.SetTimer(timer)
	}
	for _, name := range r.CancelSends {
		t.CancelSend(name)
	}
	for i, spec := range r.Sends {
		m, err := spec.message(typ, id)
		if err != nil {
			return fmt.Errorf("sends[%d]: %w", i, err)
		}
		t.Send(m, millis(spec.Delay))
	}
	for i, spec := range r.Transactions {
		if err := spec.start(t, typ); err != nil {
			return fmt.Errorf("transactions[%d]: %w", i, err)
		}
	}
	for _, event := range r.Events {
		if !slices.Contains(typ.Events, event.Name) {
			return fmt.Errorf("emit %.80q: the manifest declares no such event", event.Name)
		}
		t.Emit(event.Name, orEmpty(event.Data))
	}
	if r.ExpireAt != nil {
		at, err := parseExpiry(*r.ExpireAt)
		if err != nil {
			return err
		}
		t.ExpireAt(at)
	}
	if r.Delete {
		t.Delete()
	}
	if r.Erase != nil {
		t.Erase(r.Erase.Force)
	}
	return nil
}

// parseExpiry gives the zero time for "never".
func parseExpiry(text string) (at time.Time, _ error) {
	if text != "never" && (at.UnmarshalText([]byte(text)) != nil || at.IsZero()) {
		return at, fmt.Errorf(`expire_at is %.80q; use an RFC 3339 time, or "never"`, text)
	}
	return at, nil
}

func orEmpty(v jsontext.Value) stdjson.RawMessage {
	if len(v) == 0 {
		return stdjson.RawMessage("{}")
	}
	return compact(v)
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func (t *typeSpec) checkCommand(name string) error {
	if m := t.Methods[name]; m == nil || m.Kind != kindCommand {
		return fmt.Errorf("%.80q is not a command of %q", name, t.Name)
	}
	return nil
}

func (s timerSpec) timer(typ *typeSpec, now time.Time) (record.Timer, error) {
	timer := record.Timer{Name: s.Name, Method: s.Method, Input: orEmpty(s.Input)}
	others := count(s.After != nil, s.At != nil, s.Every != nil)
	// An empty expression beside another schedule is how some encoders write none.
	byCron := s.Cron != nil && (*s.Cron != "" || others == 0)
	switch err := typ.checkCommand(s.Method); {
	case err != nil:
		return timer, err
	case others+count(byCron) != 1:
		return timer, errors.New("give it exactly one of after_ms, at, every_ms and cron")
	case byCron:
		timer.Cron, err = s.expression()
		return timer, err
	case s.Zone != nil || s.FromCaller:
		return timer, errors.New("zone and from_caller go only with cron")
	case s.After != nil && (*s.After < 0 || *s.After > maxMillis), s.Every != nil && (*s.Every < 1 || *s.Every > maxMillis):
		return timer, fmt.Errorf("after_ms is from 0 and every_ms from 1, up to %d", int64(maxMillis))
	case s.After != nil:
		delay := millis(*s.After)
		// Being relative, it keeps its time when a start hook sets it again.
		timer.Due, timer.After, timer.Relative = record.Millis(now.Add(delay)), &delay, true
	case s.Every != nil:
		timer.Every = millis(*s.Every)
		timer.Due = record.Millis(now.Add(timer.Every))
	case s.At != nil:
		timer.Due, timer.After = record.Millis(*s.At), new(s.At.Sub(now))
	}
	return timer, nil
}

// expression returns a cron expression that names its zone.
func (s timerSpec) expression() (string, error) {
	expression, schedule := *s.Cron, sk.Cron(*s.Cron)
	if s.Zone != nil && *s.Zone != "" {
		expression, schedule = "CRON_TZ="+*s.Zone+" "+expression, schedule.In(*s.Zone)
	}
	// A handler's own expression is judged as its timer is set, and may tick more often than a caller's.
	var refusal error
	if s.FromCaller {
		refusal = schedule.Check()
	} else if expression != *s.Cron {
		_, refusal = sk.Zone(*s.Zone)
	}
	var cause string
	if len(*s.Cron) > maxCronBytes {
		cause = fmt.Sprintf("a cron expression has at most %d bytes", maxCronBytes)
	} else if fault, ok := errors.AsType[*sk.Error](refusal); ok {
		cause = fault.Detail
	} else {
		return expression, nil
	}
	if s.FromCaller {
		return "", &call.Error{Status: http.StatusBadRequest, Code: "invalid_schedule", Detail: cause, Rejected: true}
	}
	return "", errors.New(cause)
}
