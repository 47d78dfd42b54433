package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Scope is a set of things that a caller may do.
type Scope uint8

// The scopes. A caller that is given ScopeWrite also holds ScopeRead.
const (
	ScopeRead Scope = 1 << iota
	ScopeWrite
	ScopeAdmin
)

var (
	scopeNames  = map[Scope]string{ScopeRead: "read", ScopeWrite: "write", ScopeAdmin: "admin"}
	scopesGiven = map[string]Scope{"read": ScopeRead, "write": ScopeWrite | ScopeRead, "admin": ScopeAdmin}
)

// String names a single scope.
func (s Scope) String() string { return scopeNames[s] }

// Grant is a scope and how far it reaches.
type Grant struct {
	Scopes Scope
	// Name is that of a type, a singleton or a service. Empty means all, and the cluster itself.
	Name string
	// Prefix begins every id that is covered.
	Prefix string
}

// Grants are all that a caller holds.
type Grants []Grant

// ParseGrant reads scope, scope@name or scope@name/percent-encoded-prefix. Its
// errors quote nothing, and complete the sentence "key 2 …".
func ParseGrant(text string) (Grant, error) {
	scope, reach, narrowed := strings.Cut(text, "@")
	name, encoded, _ := strings.Cut(reach, "/")
	prefix, err := url.PathUnescape(encoded)
	switch {
	case scopesGiven[scope] == 0:
		return Grant{}, errors.New("has an empty or unknown scope")
	case narrowed && !call.ValidName(name):
		return Grant{}, errors.New("needs a name that matches " + call.NamePattern + " after the @ of a scope")
	case err != nil:
		return Grant{}, errors.New("has an id prefix that is not percent-encoded (write % as %25)")
	}
	return Grant{Scopes: scopesGiven[scope], Name: name, Prefix: prefix}, nil
}

// Cover reports whether scope is held on an id under a name. Where there is no
// id, only a grant with no prefix covers it; where no name, only one that is not narrowed.
func (gs Grants) Cover(scope Scope, name, id string) bool {
	return slices.ContainsFunc(gs, func(g Grant) bool {
		return g.Scopes&scope == scope && (g.Name == "" || g.Name == name && strings.HasPrefix(id, g.Prefix))
	})
}

// Include reports whether scope is held on anything.
func (gs Grants) Include(scope Scope) bool {
	return slices.ContainsFunc(gs, func(g Grant) bool { return g.Scopes&scope == scope })
}
