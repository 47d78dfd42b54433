package shardkeel

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// An offering is one App's handlers for one service.
type offering struct {
	faultList
	decl     *serviceDecl
	handlers map[string]router.Handler
}

// offering needs the lock until Run, after which the list is fixed.
func (a *App) offering(d *serviceDecl) *offering {
	if i := slices.IndexFunc(a.offered, func(o *offering) bool { return o.decl == d }); i >= 0 {
		return a.offered[i]
	}
	return nil
}

// offer makes the App a host of a service. The caller holds the lock.
func (a *App) offer(d *serviceDecl) *offering {
	o := a.offering(d)
	if o == nil {
		o = &offering{decl: d, handlers: map[string]router.Handler{}}
		a.offered = append(a.offered, o)
	}
	return o
}

// allHandlers has those that the App was given, and those that the other messages were defined with.
func (o *offering) allHandlers() map[string]router.Handler {
	all := map[string]router.Handler{}
	for _, m := range o.decl.declared() {
		if m.defined != nil {
			all[m.name] = m.defined()
		}
	}
	maps.Copy(all, o.handlers)
	return all
}

func (o *offering) service() *router.Service {
	s := &router.Service{
		Service:  record.Service{Name: o.decl.name, Strategy: call.Strategy(o.decl.strategy), Public: o.decl.public},
		Handlers: o.allHandlers(), Limits: o.decl.limits,
	}
	s.NoteHandlers()
	s.API, _ = worker.DescribeService(s) // Run refuses one that is too large.
	return s
}

// checkOfferings returns an error with a line for every fault.
func checkOfferings(offered []*offering) error {
	var faults []error
	for i, o := range offered {
		o.check(offered[:i])
		for _, fault := range o.faults {
			faults = append(faults, fmt.Errorf("service %q: %s", o.decl.name, fault))
		}
	}
	return errors.Join(faults...)
}

func (o *offering) check(earlier []*offering) {
	d := o.decl
	o.checkName("name", d.name, d.stateType)
	if !d.strategy.valid() {
		o.fault("%q is not a strategy", d.strategy)
	}
	if slices.ContainsFunc(earlier, func(other *offering) bool { return other.decl.name == d.name }) {
		o.fault("two services have this name; rename one")
	}
	if err := d.checkLimits(); err != nil {
		o.fault("%v", err)
	}
	seen, handlers := map[string]bool{}, o.allHandlers()
	for _, m := range d.declared() {
		label := fmt.Sprintf("message %q", m.name)
		if seen[m.name] {
			o.fault("%s is declared twice; keep one", label)
		}
		seen[m.name] = true
		if !call.ValidName(m.name) {
			o.fault("the name of %s must match %s", label, call.NamePattern)
		}
		o.checkHandler(label, handlers[m.name].Run != nil, m.in, m.out)
		o.checkPolicy(label, &m.policy)
	}
}
