package call

import (
	"context"
	"slices"
	"strings"
)

// maxChain is how many handlers may be waiting, each on the next, in one call.
const maxChain = 16

// Origin is a handler that makes calls. It travels in the handler's context.
type Origin interface {
	// Depart returns when req may leave, and fills in its Chain.
	Depart(ctx context.Context, req *Request) *Error
}

// Listener is an Origin that hears how each call to an entity that it let leave has ended.
type Listener interface {
	Returned(req *Request, reply Reply)
}

type originKey struct{}

// WithOrigin returns a context whose calls come from o.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

// OriginOf returns the handler that ctx belongs to, or nil.
func OriginOf(ctx context.Context) Origin {
	o, _ := ctx.Value(originKey{}).(Origin)
	return o
}

// Chain names the entities and routees that are waiting for a call, outermost first.
type Chain []string

// With returns the chain of a call that name makes while it handles one with c.
func (c Chain) With(name string) Chain { return append(slices.Clip(c), name) }

// Check refuses a call to name if that is waiting for it, and so could never run it.
func (c Chain) Check(name string) *Error {
	if !slices.Contains(c, name) && len(c) <= maxChain {
		return nil
	}
	shown := make([]string, 0, len(c)+1)
	for _, link := range c.With(name) {
		// What follows a NUL tells nodes apart, and is not for people.
		link, _, _ = strings.Cut(link, "\x00")
		shown = append(shown, link)
	}
	if len(c) > maxChain {
		return Errorf(CodeCallCycle, "more than %d handlers would wait on each other: %s; make the chain shorter", maxChain, strings.Join(shown, " -> "))
	}
	return Errorf(CodeCallCycle, "the call would wait for itself: %s; pass on what the callee needs instead of calling back", strings.Join(shown, " -> "))
}
