package openapi

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// What generators put after an operation's name, to name its methods and its types.
var (
	methodSuffixes = []string{"", "WithBody", "WithResponse", "WithBodyWithResponse"}
	typeSuffixes   = []string{"Params", "Response", "Res", "Operation", "JSONRequestBody"}
)

// reserved has the operations that no user's may collide with. The list never grows, since
// a worker that starts today must start tomorrow. Any other operation takes another name.
var reserved = []string{
	"callService", "deleteEntity", "getEntity", "getHealth", "getOpenAPI", "getReadiness", "getSingleton", "getSingletonTicket",
	"getTicket", "runCommand", "runQuery", "runSingletonCommand", "runSingletonQuery", "streamEvents", "streamSingletonEvents",
}

// fold leaves of a name what every generator keeps apart. Case goes, because
// generators differ on initialisms, and some write a file for each name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// pascal gives the name that is allowed for a component: "add_item" is "AddItem".
func pascal(name string) string {
	var b strings.Builder
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		b.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return b.String()
}

// A claim is a name in a generated client.
type claim struct{ space, name string }

// claims has the holder of each folded name.
type claims map[claim]string

// take gives the names to a holder: all of them, or none if another has one.
func (c claims) take(holder string, wanted []claim) error {
	for _, w := range wanted {
		if other, held := c[claim{w.space, fold(w.name)}]; held && other != holder {
			return fmt.Errorf("%s and %s would both be the %s %s in a generated client; rename one", holder, other, w.space, w.name)
		}
	}
	for _, w := range wanted {
		c[claim{w.space, fold(w.name)}] = holder
	}
	return nil
}

// free takes and returns a name, with a number after it if any of its claims is held.
func (c claims) free(name string, claimsOf func(string) []claim) string {
	holder := fmt.Sprint("Shardkeel's own name number ", len(c))
	candidate := name
	for n := 2; c.take(holder, claimsOf(candidate)) != nil; n++ {
		candidate = fmt.Sprint(name, n)
	}
	return candidate
}

// schemaClaims has the names of a response's schema, and of the type that ogen wraps it in.
func schemaClaims(name string) []claim { return []claim{{"type", name}, {"type", name + "Headers"}} }

func operationClaims(id string) []claim {
	var wanted []claim
	for _, suffix := range methodSuffixes {
		wanted = append(wanted, claim{"method", pascal(id) + suffix})
	}
	for _, suffix := range typeSuffixes {
		wanted = append(wanted, claim{"type", pascal(id) + suffix})
	}
	return wanted
}

// distinct returns an error if two of the names would be one field.
func distinct(names []string) error {
	seen := map[string]string{}
	for _, name := range names {
		if other, taken := seen[fold(name)]; taken {
			return fmt.Errorf("%q and %q would be one field in a generated client; rename one", other, name)
		}
		seen[fold(name)] = name
	}
	return nil
}

// distinctFields applies distinct to every object in a translated schema.
func distinctFields(s object) error {
	if s == nil {
		return nil
	}
	names := slices.Sorted(maps.Keys(at(s, "properties")))
	faults := []error{distinct(names), distinctFields(at(s, "items")), distinctFields(at(s, "additionalProperties"))}
	for _, name := range names {
		faults = append(faults, distinctFields(at(s, "properties", name)))
	}
	return errors.Join(faults...)
}
