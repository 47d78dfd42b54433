package httpapi

import (
	"strings"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// An endpoint is a handler and who may reach it. Make one with needs, open, static or probe:
// newRouter refuses any other, so that no route is open by oversight.
type endpoint struct {
	serve handler
	scope config.Scope
	open  bool
	// stream marks an event stream, which a ticket opens too and which is not a call in flight.
	stream bool
	// waits marks one that takes Prefer: wait=N. A request that does wait is not a call in flight either.
	waits bool
	// static marks a file of the console. It tells nothing of the cluster, and a
	// browser names an Origin even when it loads a script for a page of ours.
	static bool
	// probe marks a health check, which reveals no more than an open port does.
	probe bool
}

func needs(scope config.Scope, h handler) endpoint { return endpoint{serve: h, scope: scope} }

func open(h handler) endpoint { return endpoint{serve: h, open: true} }

func static(h handler) endpoint { return endpoint{serve: h, open: true, static: true} }

func probe(h handler) endpoint { return endpoint{serve: h, open: true, probe: true} }

func (e endpoint) streaming() endpoint {
	e.stream = true
	return e
}

func (e endpoint) waiting() endpoint {
	e.waits = true
	return e
}

// None of these quotes the request, which may hold a secret in the wrong place.
var (
	errNoToken = unauthenticated("this request needs an API key's secret or a JWT; send it in one header, as Authorization: Bearer <secret>")
	errNoKey   = unauthenticated("the bearer token is not the secret of any key; send the secret alone, without the key's name or scopes")
)

func unauthenticated(detail string) *call.Error {
	return call.Errorf(call.CodeUnauthenticated, "%s", detail)
}

func forbidden(detail string) *call.Error { return call.Errorf(call.CodeForbidden, "%s", detail) }

// admit decides whether the request may reach e. It reads only headers.
func (x *exchange) admit(e endpoint) *call.Error {
	if !x.opts.authenticates() {
		return x.refuseForeignPage(e)
	}
	// A browser never adds a bearer token by itself, so with credentials a
	// foreign page is one more caller without any.
	if e.open {
		return nil
	}
	if e.stream && x.r.Header["Authorization"] == nil {
		if err := x.redeemTicket(); err != nil {
			return err
		}
		return x.markSubject(x.r.Context(), x.opts)
	}
	if err := x.identify(); err != nil {
		return err
	}
	if err := x.authorize(e.scope); err != nil {
		return err
	}
	return x.markSubject(x.r.Context(), x.opts)
}

func (o *Options) authenticates() bool { return len(o.Keyring.Keys()) > 0 || o.JWT != nil }

// identify sets x.caller from the bearer token.
func (x *exchange) identify() (err *call.Error) {
	token, ok := bearerToken(x.r.Header["Authorization"])
	if !ok {
		return errNoToken
	}
	x.caller, err = x.opts.identify(x.r.Context(), token)
	return err
}

func (x *exchange) authorize(scope config.Scope) *call.Error {
	if x.covered(scope) {
		return nil
	}
	x.lacks = scope
	return x.lacking(x.opts, scope)
}

func bearerToken(lines []string) (string, bool) {
	if len(lines) != 1 {
		return "", false
	}
	scheme, token, _ := strings.Cut(lines[0], " ")
	token = strings.TrimLeft(token, " ")
	return token, token != "" && strings.EqualFold(scheme, "Bearer")
}

// challenge is the value of WWW-Authenticate. RFC 6750 names an error only to
// a caller that sent a token.
func (x *exchange) challenge() string {
	const realm = `Bearer realm="shardkeel"`
	switch {
	case x.lacks != 0:
		return realm + `, error="insufficient_scope", scope="` + x.scopeName(x.opts, x.lacks) + `"`
	case x.err != errNoToken:
		return realm + `, error="invalid_token"`
	}
	return realm
}
