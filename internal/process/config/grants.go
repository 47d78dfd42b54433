package config

import (
	"errors"
	"fmt"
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
	// Method is the one method that is covered. Empty means all.
	Method string
	// Prefix begins every id that is covered.
	Prefix string
	// Exact says that Prefix is the whole id. It is then never empty.
	Exact bool
}

// Grants are all that a caller holds.
type Grants []Grant

// ParseGrant reads scope or scope@name. The name may be followed by .method, and
// then by /prefix or =id, both percent-encoded. Its errors quote nothing, and
// complete the sentence "key 2 …".
func ParseGrant(text string) (Grant, error) {
	scope, reach, narrowed := strings.Cut(text, "@")
	g := Grant{Scopes: scopesGiven[scope]}
	// No name holds either sign, so the first one ends the names, and the ids may hold anything.
	var encoded string
	if at := strings.IndexAny(reach, "/="); at >= 0 {
		g.Exact = reach[at] == '='
		reach, encoded = reach[:at], reach[at+1:]
	}
	var oneMethod bool
	g.Name, g.Method, oneMethod = strings.Cut(reach, ".")
	var err error
	g.Prefix, err = url.PathUnescape(encoded)
	switch {
	case g.Scopes == 0:
		return Grant{}, errors.New("has an empty or unknown scope")
	case narrowed && !call.ValidName(g.Name):
		return Grant{}, errors.New("needs a name that matches " + call.NamePattern + " after the @ of a scope")
	case oneMethod && g.Scopes == ScopeAdmin:
		return Grant{}, errors.New("narrows admin to a method, though admin calls none")
	case oneMethod && !call.ValidName(g.Method):
		return Grant{}, errors.New("needs a method that matches " + call.NamePattern + " after the dot of a scope")
	case err != nil:
		return Grant{}, errors.New("has an id or a prefix that is not percent-encoded (write % as %25)")
	case g.Exact && call.CheckID(g.Prefix) != nil:
		return Grant{}, fmt.Errorf("needs an id after the = of a scope: 1 to %d bytes of UTF-8 with no control character, other than one dot or two", call.MaxIDBytes)
	}
	return g, nil
}

// reaches reports whether g holds scope on an id under a name, for some method or all.
func (g Grant) reaches(scope Scope, name, id string) bool {
	switch {
	case g.Scopes&scope != scope:
		return false
	case g.Name == "":
		return true
	case g.Exact:
		return g.Name == name && id == g.Prefix
	}
	return g.Name == name && strings.HasPrefix(id, g.Prefix)
}

// Cover reports whether scope is held on a method of an id under a name. Where one
// of the three is empty, only a grant that is not narrowed in that respect covers it.
func (gs Grants) Cover(scope Scope, name, id, method string) bool {
	return slices.ContainsFunc(gs, func(g Grant) bool {
		return g.reaches(scope, name, id) && (g.Method == "" || g.Method == method)
	})
}

// CoverSomeCommand reports whether a command could be sent to an id under a name.
func (gs Grants) CoverSomeCommand(name, id string) bool {
	return slices.ContainsFunc(gs, func(g Grant) bool {
		return g.reaches(ScopeWrite, name, id) && g.Method != call.ViewMethod && g.Method != call.DeleteMethod && g.Method != call.EventsMethod
	})
}

// CoverSomeOf reports whether scope is held on any id or method under a name.
func (gs Grants) CoverSomeOf(scope Scope, name string) bool {
	return slices.ContainsFunc(gs, func(g Grant) bool { return g.reaches(scope, name, g.Prefix) })
}

// Include reports whether scope is held on anything.
func (gs Grants) Include(scope Scope) bool {
	return slices.ContainsFunc(gs, func(g Grant) bool { return g.Scopes&scope == scope })
}
