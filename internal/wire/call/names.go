package call

import (
	"unicode"
	"unicode/utf8"
)

const (
	// MaxIDBytes is the length of the longest entity id.
	MaxIDBytes = 512
	// NamePattern is the form of the names of types, methods, storage prefixes and roles.
	NamePattern = "[a-z][a-z0-9_-]{0,63}"
	// UnknownLabel stands in the metrics for a name that the catalog lacks.
	UnknownLabel = "_unknown"
	// MaxPayloadBytes is the most that a body, a result or a state can be
	// configured to hold. The link's frames are sized for it.
	MaxPayloadBytes = 32 << 20
)

// Builtins are the names that the built-in types have, and no other may.
var Builtins = []string{"counter", "document", "echo", "lock", "ratelimit", "sequence"}

// ValidName reports whether name matches NamePattern.
func ValidName(name string) bool {
	if name == "" || len(name) > 64 || name[0] < 'a' || name[0] > 'z' {
		return false
	}
	for _, c := range []byte(name) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '_' && c != '-' {
			return false
		}
	}
	return true
}

// CheckID returns an invalid_id error unless id can name an entity.
func CheckID(id string) *Error {
	switch {
	case id == "":
		return Errorf(CodeInvalidID, "the id is empty; an id is 1 to %d bytes of UTF-8", MaxIDBytes)
	case len(id) > MaxIDBytes:
		return Errorf(CodeInvalidID, "the id has %d bytes; use at most %d", len(id), MaxIDBytes)
	case id == "." || id == "..":
		return Errorf(CodeInvalidID, "%q is not an id, because clients resolve it as a path; choose another", id)
	case !utf8.ValidString(id):
		return Errorf(CodeInvalidID, "the id is not valid UTF-8; encode it as UTF-8 before percent-encoding it")
	}
	for i, r := range id {
		if unicode.IsControl(r) {
			return Errorf(CodeInvalidID, "the id has the control character %U at byte %d; remove it", r, i)
		}
	}
	return nil
}
