package call

import (
	"encoding/json"
	"strings"
)

// ClaimSet is a JWT's claims, or one of them that has members. A gateway's
// settings and a handler name a claim in the same way, by Find.
type ClaimSet map[string]json.RawMessage

// Find returns a claim's value, or nil if it is absent or null. A dot leads into an
// object, but may also be part of a name, so the longest name is tried first.
func (s ClaimSet) Find(path string) json.RawMessage {
	if value := s[path]; value != nil && string(value) != "null" {
		return value
	}
	for dot := strings.LastIndexByte(path, '.'); dot > 0; dot = strings.LastIndexByte(path[:dot], '.') {
		var inner ClaimSet
		if json.Unmarshal(s[path[:dot]], &inner) != nil {
			continue
		}
		if value := inner.Find(path[dot+1:]); value != nil {
			return value
		}
	}
	return nil
}

// IsScopeClaim reports whether a claim is one that OAuth has for scopes. Only
// those separate their values with spaces, and no ID token has one.
func IsScopeClaim(path string) bool { return path == "scope" || path == "scp" }
