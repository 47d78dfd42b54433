package remote

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

// receiver is whom a send or a workflow's call goes to.
type receiver struct {
	Type      string `json:"type"`
	Singleton string `json:"singleton"`
	Service   string `json:"service"`
	Workflow  string `json:"workflow"`
	ID        string `json:"id"`
	Method    string `json:"method"`
}

// address admits no name of the runtime's own, such as a run's type or its internal methods.
func (r receiver) address() (record.Address, error) {
	to := record.Address{Type: cmp.Or(r.Type, r.Singleton, r.Service, r.Workflow), ID: r.ID, Singleton: r.Singleton != "", Service: r.Service != ""}
	switch {
	case count(r.Type != "", to.Singleton, to.Service, r.Workflow != "") != 1:
		return to, errors.New("give it exactly one of type, singleton, service and workflow")
	case !call.ValidName(to.Type) || !call.ValidName(r.Method):
		return to, fmt.Errorf("the names of its receiver and its method must match %s", call.NamePattern)
	case to.Singleton && r.ID != "":
		return to, errors.New("a singleton has no id")
	case r.Workflow != "":
		to.Type = flow.Type(r.Workflow)
	}
	return to, nil
}

type sendSpec struct {
	receiver
	Input jsontext.Value `json:"input"`
	deliverySpec

	// Start is the input with which a signal starts an absent run. OnEnd is the command that learns how a started run has ended.
	Start jsontext.Value `json:"start"`
	OnEnd string         `json:"on_end"`
}

// message is for the entity of a type with an id.
func (s sendSpec) message(typ *typeSpec, id string) (*record.Message, error) {
	to, err := s.address()
	if err != nil {
		return nil, err
	}
	// Such a send could never be delivered, and would hold up those behind it.
	if !to.Service && to.Type == typ.Name {
		if err := typ.checkCommand(s.Method); err != nil {
			return nil, err
		}
	}
	m, err := s.blank(typ)
	if err != nil {
		return nil, err
	}
	m.To, m.Method, m.Input = to, s.Method, orEmpty(s.Input)
	signals := s.Workflow != "" && flow.ValidSignal(s.Method)
	switch {
	case given(s.Start) && !signals:
		return nil, errors.New("start goes only with a workflow's signal")
	case s.OnEnd != "" && (s.Workflow == "" || s.Method != flow.Start || s.ReplyTo != ""):
		return nil, errors.New("on_end goes only with a workflow's start, in place of reply_to")
	case given(s.Start):
		m.Method, m.Input = flow.WithStart(s.Method), record.Line(flow.Signalled{Start: compact(s.Start), Signal: m.Input})
	case s.OnEnd != "":
		if err := typ.checkCommand(s.OnEnd); err != nil {
			return nil, fmt.Errorf("on_end: %w", err)
		}
		self := record.Address{Type: typ.Name, ID: id, Singleton: typ.Singleton}
		m.Method, m.Input = flow.Begin, record.Line(run.Beginning{Input: m.Input, Listener: run.Listener{To: self, Method: s.OnEnd}})
	case s.Workflow == "" || signals || s.Method == flow.Start:
	case s.Method == flow.Cancel:
		// Unlike a caller's cancel, this one is not refused by a run that is absent or has ended.
		m.Method, m.Input = flow.Stop, record.Line(run.Stopping{})
	default:
		return nil, fmt.Errorf("a run takes start, cancel and its signals, and not %q", s.Method)
	}
	return m, nil
}

// deliverySpec is what a send and a transaction have in common.
type deliverySpec struct {
	Delay   int64   `json:"delay_ms"`
	ReplyTo string  `json:"reply_to"`
	Name    *string `json:"name"`
}

// blank returns a message that lacks its receiver, its method and its input.
func (s deliverySpec) blank(typ *typeSpec) (*record.Message, error) {
	if s.Name != nil && *s.Name == "" {
		return nil, errors.New("its name is empty")
	} else if s.Delay < 0 || s.Delay > maxMillis {
		return nil, fmt.Errorf("delay_ms is from 0 to %d", int64(maxMillis))
	}
	if s.ReplyTo != "" {
		if err := typ.checkCommand(s.ReplyTo); err != nil {
			return nil, fmt.Errorf("reply_to: %w", err)
		}
	}
	m := &record.Message{ReplyTo: s.ReplyTo}
	if s.Name != nil {
		m.Name = *s.Name
	}
	return m, nil
}
