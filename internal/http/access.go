package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"strings"

	"github.com/shardkeel/shardkeel/internal/http/auth"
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
		return x.markSubject()
	}
	if err := x.identify(); err != nil {
		return err
	}
	if err := x.authorize(e.scope); err != nil {
		return err
	}
	return x.markSubject()
}

func (o *Options) authenticates() bool { return len(o.Keyring.Keys()) > 0 || o.JWT != nil }

// identify sets x.caller from the bearer token.
func (x *exchange) identify() (err *call.Error) {
	token, ok := bearerToken(x.r.Header["Authorization"])
	if !ok {
		return errNoToken
	}
	if key := findKey(x.opts.Keyring.Keys(), token); key != nil {
		x.caller = auth.Identity{Name: key.Name, Grants: key.Grants, Credential: key.Digest}
		return nil
	}
	if x.opts.JWT == nil {
		return errNoKey
	}
	x.caller, err = x.opts.JWT.Verify(x.r.Context(), token)
	return err
}

func (x *exchange) authorize(scope config.Scope) *call.Error {
	if x.covered(scope) {
		return nil
	}
	x.lacks = scope
	if !x.caller.Grants.Include(scope) {
		return forbidden("this token lacks the scope " + x.scopeName(scope) + "; use one that has it")
	}
	return forbidden("this token's scope " + x.scopeName(scope) + " is narrowed to other names, ids or methods; use one that covers this path")
}

// scopeName is a scope as the caller must ask for it.
func (x *exchange) scopeName(scope config.Scope) string {
	if x.caller.Issued {
		return x.opts.JWT.ScopeName(scope)
	}
	return scope.String()
}

// markSubject finds out whether the caller is a JWT's subject that could pass for a key.
func (x *exchange) markSubject() (err *call.Error) {
	if !x.caller.Issued {
		return nil
	}
	bare := x.caller.Bare()
	x.marked = x.opts.Keyring.Keys().HasName(bare)
	if !x.marked && x.opts.IsKey != nil {
		x.marked, err = x.opts.IsKey(x.r.Context(), bare)
	}
	return err
}

// callerName is the caller as handlers know it.
func (x *exchange) callerName() string {
	if x.marked {
		return x.caller.Marked()
	}
	return x.caller.Name
}

// nameCaller tells the entity who calls.
func (x *exchange) nameCaller() {
	x.req.Caller, x.req.Claims = x.callerName(), x.caller.Claims
	if !x.caller.Issued || x.req.Key.Value == "" {
		return
	}
	// A subject's idempotency keys are stored under its unmarked name, so adding or
	// removing an API key of that name does not lose them. The prefix keeps them apart
	// from that API key's. No client can forge it, since a client's keys hold no tab.
	x.req.Key.Value = "\tjwt\t" + x.req.Key.Value
	if x.req.Caller != x.caller.Name {
		x.req.Key.Scope = x.caller.Name
	}
}

func bearerToken(lines []string) (string, bool) {
	if len(lines) != 1 {
		return "", false
	}
	scheme, token, _ := strings.Cut(lines[0], " ")
	token = strings.TrimLeft(token, " ")
	return token, token != "" && strings.EqualFold(scheme, "Bearer")
}

// findKey compares digests, and all of them, so its time tells nothing of a
// secret's length or content, nor of a key's place in the list.
func findKey(keys config.Keys, token string) *config.Key {
	var buffer [128]byte // spares a token of usual length an allocation
	digest := sha256.Sum256(append(buffer[:0], token...))
	found := -1
	for i := range keys {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], keys[i].Digest[:]), i, found)
	}
	if found < 0 {
		return nil
	}
	return &keys[found]
}

// challenge is the value of WWW-Authenticate. RFC 6750 names an error only to
// a caller that sent a token.
func (x *exchange) challenge() string {
	const realm = `Bearer realm="shardkeel"`
	switch {
	case x.lacks != 0:
		return realm + `, error="insufficient_scope", scope="` + x.scopeName(x.lacks) + `"`
	case x.err != errNoToken:
		return realm + `, error="invalid_token"`
	}
	return realm
}
