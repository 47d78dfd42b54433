package shardkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var reservedMethods = []string{call.ViewMethod, call.DeleteMethod, call.EventsMethod}

// A slot is a place for one handler: a *methodDecl, an *indexDecl or a hook.
type slot interface{ label() string }

type hook string

const (
	startHook hook = "the start hook"
	stopHook  hook = "the stop hook"
	authHook  hook = "the authorization"
)

func (h hook) label() string { return string(h) }

func (m *methodDecl) label() string {
	if m.kind == call.View {
		return "the view"
	}
	return fmt.Sprintf("method %q", m.name)
}

// A hosting is one App's handlers for one type.
type hosting struct {
	faultList
	app        *App
	decl       *typeDecl
	handlers   map[slot]entity.Handler
	background func(ctx context.Context, token uint64) error
}

func (h *hosting) set(s slot, handler entity.Handler) {
	if _, taken := h.handlers[s]; taken {
		h.fault("%s has two handlers; keep one", s.label())
	}
	if handler != nil {
		h.handlers[s] = handler
	}
}

// assemble describes the hosted types to the runtime. The error has a line for
// every fault, so that one run shows them all.
func assemble(hosted []*hosting) ([]*entity.Type, error) {
	var types []*entity.Type
	var faults []error
	for i, h := range hosted {
		h.checkType(hosted[:i])
		types = append(types, h.entityType())
		for _, fault := range slices.Concat(h.decl.faults, h.faults) {
			faults = append(faults, fmt.Errorf("type %q: %s", h.decl.name, fault))
		}
	}
	return types, errors.Join(faults...)
}

func (h *hosting) checkType(earlier []*hosting) {
	d := h.decl
	h.checkName("name", d.name, d.stateType)
	if d.prefix != d.name {
		h.checkName(fmt.Sprintf("prefix %q", d.prefix), d.prefix, d.stateType)
	}
	if d.role != "" && !call.ValidName(d.role) {
		h.fault("the role %q must match %s", d.role, call.NamePattern)
	}
	if err := d.dispatcher.spec.Check(); err != nil {
		h.fault("%v", err)
	}
	for _, other := range earlier {
		if other.decl.name == d.name {
			h.fault("two types have this name; rename one")
		} else if other.decl.prefix == d.prefix {
			h.fault("type %q has the prefix %q too, and they would share their data; change one", other.decl.name, d.prefix)
		}
		if d.idType != nil && d.idType == other.decl.idType && (d.domain == "" || d.domain != other.decl.domain) {
			h.fault("type %q has the id type %s too, so an id of one could address the other; give each its own, or both one Domain", other.decl.name, d.idType)
		}
	}
	for _, fault := range d.state.CheckState() {
		h.fault("the state would lose data: %s", fault)
	}
}

func (h *hosting) entityType() *entity.Type {
	d := h.decl
	t := &entity.Type{
		Name: d.name, Prefix: d.prefix, Role: d.role, Shape: d.shape, Background: h.background,
		Shards: d.shards, MailboxSize: d.mailboxSize, MaxIdle: d.maxIdle, StopTimeout: d.stopTimeout,
		TTL: d.ttl, EventHistory: cmp.Or(d.eventHistory, defaultEventHistory), Presence: d.presence,
		StateVersion: d.stateVersion, Migrate: d.migrate, Restate: d.restate, Dispatch: d.dispatcher.spec,
		Methods: map[string]entity.Method{},
		OnStart: h.handlers[startHook], OnStop: h.handlers[stopHook], Authorize: h.handlers[authHook],
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.methods {
		if _, taken := t.Methods[m.name]; taken {
			h.fault("%s is declared twice; keep one", m.label())
		}
		run := h.handlers[m]
		if run == nil && m.defined != nil {
			run = m.defined(h.app)
		}
		h.checkMethod(m, run != nil)
		input, output := m.schemas()
		t.Methods[m.name] = entity.Method{
			Kind: m.kind, Public: m.public, Run: run, Check: m.check, WithoutNulls: m.in.WithoutNulls, NullsAreData: m.in.NullsAreData(),
			MayVary: true, Input: input, Output: output,
			Timeout: m.timeout, Retry: m.retry, Needs: m.needs, Rejections: m.rejections,
		}
	}
	h.checkEvents()
	t.Tables = h.tables()
	h.addIndexes(t)
	t.Emits = len(d.events) > 0
	if _, viewed := t.Methods[call.ViewMethod]; (viewed || t.Emits || t.Presence) && !d.shape.IsLocal() {
		t.Methods[call.EventsMethod] = entity.Method{Kind: call.Watch, Public: true, Output: d.eventsSchema()}
	}
	if d.deletable {
		t.Methods[call.DeleteMethod] = entity.Method{Kind: call.Delete, Public: true}
	}
	return t
}

func (h *hosting) checkMethod(m *methodDecl, handled bool) {
	switch {
	case !call.ValidName(m.name):
		h.fault("the name of %s must match %s", m.label(), call.NamePattern)
	case m.kind != call.View && slices.Contains(reservedMethods, m.name):
		h.fault("the name of %s is reserved; choose another", m.label())
	}
	h.checkHandler(m.label(), handled, m.in, m.out)
	h.checkPolicy(m.label(), &m.policy)
	if m.kind == call.Query && m.public {
		for _, fault := range m.in.CheckQuery() {
			h.fault("the input of %s cannot come from a query string: %s", m.label(), fault)
		}
	}
}
