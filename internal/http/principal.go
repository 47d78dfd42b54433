package httpapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A principal is who makes a request, or sends a message on a socket.
type principal struct {
	caller auth.Identity // with no name until one is proved
	marked bool          // the caller is a JWT's subject with a key's name
}

// identify returns a token's bearer.
func (o *Options) identify(ctx context.Context, token string) (auth.Identity, *call.Error) {
	if key := findKey(o.Keyring.Keys(), token); key != nil {
		return auth.Identity{Name: key.Name, Grants: key.Grants, Credential: key.Digest}, nil
	}
	if o.JWT == nil {
		return auth.Identity{}, errNoKey
	}
	return o.JWT.Verify(ctx, token)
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

// markSubject finds out whether the caller is a JWT's subject that could pass for a key.
func (p *principal) markSubject(ctx context.Context, o *Options) (err *call.Error) {
	if !p.caller.Issued {
		return nil
	}
	bare := p.caller.Bare()
	p.marked = o.Keyring.Keys().HasName(bare)
	if !p.marked && o.IsKey != nil {
		p.marked, err = o.IsKey(ctx, bare)
	}
	return err
}

// callerName is the caller as handlers know it.
func (p *principal) callerName() string {
	if p.marked {
		return p.caller.Marked()
	}
	return p.caller.Name
}

// nameOr is the caller's name, or on a gateway without credentials the address that it calls from.
func (p *principal) nameOr(address string) string { return cmp.Or(p.caller.Name, address) }

// nameCaller tells the entity who calls.
func (p *principal) nameCaller(req *call.Request) {
	req.Caller, req.Claims = p.callerName(), p.caller.Claims
	if !p.caller.Issued || req.Key.Value == "" {
		return
	}
	// A subject's idempotency keys are stored under its unmarked name, so adding or
	// removing an API key of that name does not lose them. The prefix keeps them apart
	// from that API key's. No client can forge it, since a client's keys hold no tab.
	req.Key.Value = "\tjwt\t" + req.Key.Value
	if req.Caller != p.caller.Name {
		req.Key.Scope = p.caller.Name
	}
}

// may reports whether the caller has a scope for a method, or needs none.
func (p *principal) may(o *Options, scope config.Scope, name, id, method string) bool {
	return !o.authenticates() || p.caller.Grants.Cover(scope, name, id, method)
}

// lacking refuses a caller whose scopes do not cover what it has addressed.
func (p *principal) lacking(o *Options, scope config.Scope) *call.Error {
	if !p.caller.Grants.Include(scope) {
		return forbidden("this token lacks the scope " + p.scopeName(o, scope) + "; use one that has it")
	}
	return forbidden("this token's scope " + p.scopeName(o, scope) + " is narrowed to other names, ids or methods; use one that covers this one")
}

// scopeName is a scope as the caller must ask for it.
func (p *principal) scopeName(o *Options, scope config.Scope) string {
	if p.caller.Issued {
		return o.JWT.ScopeName(scope)
	}
	return scope.String()
}
