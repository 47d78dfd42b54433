package remote

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxDetailBytes = 4096
	// maxListed is the runtime's limit on a turn's effects. It is applied while
	// decoding too, since "{}," would otherwise grow some fifty times in memory.
	maxListed = 1024
)

// reply is an endpoint's answer to a turn.
type reply struct {
	State     jsontext.Value `json:"state"`
	Result    jsontext.Value `json:"result"`
	Rejection *call.Cause    `json:"rejection"`

	CancelTimers list[string]    `json:"cancel_timers"`
	Timers       list[timerSpec] `json:"timers"`
	Sends        list[sendSpec]  `json:"sends"`
	Events       list[eventSpec] `json:"events"`
	ExpireAt     *string         `json:"expire_at"`
}

type timerSpec struct {
	Name   string         `json:"name"`
	Method string         `json:"method"`
	Input  jsontext.Value `json:"input"`
	After  *int64         `json:"after_ms"`
	At     *time.Time     `json:"at"`
	Every  *int64         `json:"every_ms"`
	Cron   string         `json:"cron"`
}

type sendSpec struct {
	Type      string         `json:"type"`
	Singleton string         `json:"singleton"`
	Service   string         `json:"service"`
	ID        string         `json:"id"`
	Method    string         `json:"method"`
	Input     jsontext.Value `json:"input"`
	Delay     int64          `json:"delay_ms"`
	ReplyTo   string         `json:"reply_to"`
}

type eventSpec struct {
	Name string         `json:"name"`
	Data jsontext.Value `json:"data"`
}

// list is an array of at most maxListed elements.
type list[T any] []T

// UnmarshalJSONFrom stops at the first element too many.
func (l *list[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if token, err := dec.ReadToken(); err != nil || token.Kind() == 'n' {
		return err
	} else if token.Kind() != '[' {
		return errors.New("it is not an array")
	}
	for dec.PeekKind() != ']' {
		if len(*l) == maxListed {
			return fmt.Errorf("it has more than %d elements", maxListed)
		}
		var element T
		if err := json.UnmarshalDecode(dec, &element); err != nil {
			return err
		}
		*l = append(*l, element)
	}
	_, err := dec.ReadToken()
	return err
}

// parseReply returns a rejection as a *call.Error. It refuses unknown members,
// since a misspelt "sends" would commit a debit without its credit.
func parseReply(data []byte) (*reply, error) {
	r := new(reply)
	err := scan(data, false)
	if err == nil {
		err = json.Unmarshal(data, r, json.RejectUnknownMembers(true))
	}
	switch c := r.Rejection; {
	case err != nil:
		return nil, fmt.Errorf("read the endpoint's reply: %.400s", err.Error())
	case c == nil && len(r.Result) == 0:
		return nil, errors.New("the endpoint's reply has neither a result nor a rejection")
	case c == nil:
		return r, nil
	case given(r.Result):
		return nil, errors.New("the endpoint's reply has both a result and a rejection")
	case c.Status < 400 || c.Status > 499:
		return nil, fmt.Errorf("the endpoint's rejection has status %d; use 400 to 499", c.Status)
	// Codes label metrics, where "ok" counts successes.
	case c.Code == "" || c.Code == "ok" || len(c.Code) > 64 || strings.ContainsFunc(c.Code, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fmt.Errorf("%.80q cannot be a rejection's code; use a word such as insufficient_funds", c.Code)
	default:
		detail := strings.ToValidUTF8(c.Detail[:min(len(c.Detail), maxDetailBytes)], "")
		return nil, &call.Error{Status: c.Status, Code: c.Code, Detail: detail, Rejected: true}
	}
}

func given(v jsontext.Value) bool { return len(v) > 0 && v.Kind() != 'n' }

func (r *reply) hasEffects() bool {
	return len(r.CancelTimers)+len(r.Timers)+len(r.Sends)+len(r.Events) > 0 || r.ExpireAt != nil
}

// effector is the part of an entity.Turn that takes effects.
type effector interface {
	Now() time.Time
	SetTimer(record.Timer)
	CancelTimer(name string)
	Send(m *record.Message, delay time.Duration) string
	Emit(name string, data stdjson.RawMessage)
	ExpireAt(time.Time)
}

// apply hands the reply's effects to a turn, which an error then fails as a whole.
func (r *reply) apply(t effector, typ *typeSpec) error {
	for _, name := range r.CancelTimers {
		t.CancelTimer(name)
	}
	for _, spec := range r.Timers {
		timer, err := spec.timer(typ, t.Now())
		if err != nil {
			return fmt.Errorf("set the timer %.80q: %w", spec.Name, err)
		}
		t.SetTimer(timer)
	}
	for i, spec := range r.Sends {
		m, err := spec.message(typ)
		if err != nil {
			return fmt.Errorf("sends[%d]: %w", i, err)
		}
		t.Send(m, time.Duration(spec.Delay)*time.Millisecond)
	}
	for _, event := range r.Events {
		if !slices.Contains(typ.Events, event.Name) {
			return fmt.Errorf("emit %.80q: the manifest declares no such event", event.Name)
		}
		t.Emit(event.Name, orEmpty(event.Data))
	}
	if r.ExpireAt != nil {
		var at time.Time
		if *r.ExpireAt != "never" {
			if err := at.UnmarshalText([]byte(*r.ExpireAt)); err != nil || at.IsZero() {
				return fmt.Errorf(`expire_at is %.80q; use an RFC 3339 time, or "never"`, *r.ExpireAt)
			}
		}
		t.ExpireAt(at)
	}
	return nil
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
	timer := record.Timer{Name: s.Name, Method: s.Method, Input: orEmpty(s.Input), Cron: s.Cron}
	switch {
	case count(s.After != nil, s.At != nil, s.Every != nil, s.Cron != "") != 1:
		return timer, errors.New("give it exactly one of after_ms, at, every_ms and cron")
	case s.After != nil && (*s.After < 0 || *s.After > maxMillis), s.Every != nil && (*s.Every < 1 || *s.Every > maxMillis):
		return timer, fmt.Errorf("after_ms is from 0 and every_ms from 1, up to %d", int64(maxMillis))
	case len(s.Cron) > 256:
		return timer, errors.New("a cron expression has at most 256 bytes")
	case s.After != nil:
		delay := time.Duration(*s.After) * time.Millisecond
		timer.Due, timer.After = record.Millis(now.Add(delay)), &delay
	case s.Every != nil:
		timer.Every = time.Duration(*s.Every) * time.Millisecond
		timer.Due = record.Millis(now.Add(timer.Every))
	case s.At != nil:
		timer.Due, timer.After = record.Millis(*s.At), new(s.At.Sub(now))
	}
	return timer, typ.checkCommand(s.Method)
}

func (s sendSpec) message(typ *typeSpec) (*record.Message, error) {
	to := record.Address{Type: cmp.Or(s.Type, s.Singleton, s.Service), ID: s.ID, Singleton: s.Singleton != "", Service: s.Service != ""}
	switch {
	case count(s.Type != "", to.Singleton, to.Service) != 1:
		return nil, errors.New("give it exactly one of type, singleton and service")
	case !call.ValidName(to.Type) || !call.ValidName(s.Method):
		return nil, fmt.Errorf("the names of its receiver and its method must match %s", call.NamePattern)
	case to.Singleton && s.ID != "":
		return nil, errors.New("a singleton has no id")
	case s.Delay < 0 || s.Delay > maxMillis:
		return nil, fmt.Errorf("delay_ms is from 0 to %d", int64(maxMillis))
	}
	// Such a send could never be delivered, and would hold up those behind it.
	if !to.Service && to.Type == typ.Name {
		if err := typ.checkCommand(s.Method); err != nil {
			return nil, err
		}
	}
	if s.ReplyTo != "" {
		if err := typ.checkCommand(s.ReplyTo); err != nil {
			return nil, fmt.Errorf("reply_to: %w", err)
		}
	}
	return &record.Message{To: to, Method: s.Method, Input: orEmpty(s.Input), ReplyTo: s.ReplyTo}, nil
}
