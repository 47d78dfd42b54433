package typescript

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

const (
	schemaPrefix = "#/components/schemas/"
	maxSafe      = 1<<53 - 1
	unknown      = "unknown"
	never        = "never"
	// anyObject names no global type, since a schema could have taken that name.
	anyObject = "{ [name: string]: unknown }"
)

var (
	// A name with a capital first is no keyword.
	typeName  = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// A writer turns schemas into types, and declares those that they refer to.
type writer struct {
	schemas  map[string]*schema
	declared map[string]string
	err      error
}

// typeOf returns the type of what the client gives for a schema, or takes for it.
func (w *writer) typeOf(s *schema) string {
	switch {
	case s == nil:
		return unknown
	case s.Ref != "":
		return w.reference(s.Ref)
	case s.Nullable:
		return w.withoutNull(s) + " | null"
	}
	return w.withoutNull(s)
}

func (w *writer) withoutNull(s *schema) string {
	switch s.Type {
	case "boolean", "number":
		return s.Type
	case "integer":
		bounded := s.Minimum != nil && s.Maximum != nil && *s.Minimum >= -maxSafe && *s.Maximum <= maxSafe
		if bounded || s.Format == "int32" {
			return "number"
		}
		return "number | bigint"
	case "string":
		return stringType(s.Enum)
	case "array":
		item := w.typeOf(s.Items)
		if !plainName.MatchString(item) {
			item = "(" + item + ")"
		}
		return item + "[]"
	case "object":
		return w.objectType(s)
	}
	return unknown
}

func stringType(enum []any) string {
	var choices []string
	for _, value := range enum {
		if text, ok := value.(string); ok {
			choices = append(choices, quote(text))
		}
	}
	if choices == nil {
		return "string"
	}
	return strings.Join(choices, " | ")
}

// objectType leaves out the fields that a later version may add to a result, or a misspelt one would compile.
func (w *writer) objectType(s *schema) string {
	var members []string
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		p := s.Properties[name]
		members = append(members, comment(p)+member(name, w.typeOf(p), !slices.Contains(s.Required, name)))
	}
	switch more := s.AdditionalProperties; {
	case more.values != nil && members == nil:
		return "{ [name: string]: " + w.typeOf(more.values) + " }"
	case more.values != nil: // an index signature must allow the properties' types too
		members = append(members, "[name: string]: unknown;")
	case more.forbidden && members == nil:
		return "{ [name: string]: never }"
	case members == nil:
		return "object"
	}
	return block(members)
}

func (w *writer) reference(ref string) string {
	name := strings.TrimPrefix(ref, schemaPrefix)
	s := w.schemas[name]
	if s == nil || !typeName.MatchString(name) || name == rootName {
		w.err = fmt.Errorf("it refers to %q, which is no schema of a gateway's document", ref)
		return unknown
	}
	if _, seen := w.declared[name]; !seen {
		w.declared[name] = "" // it may contain itself
		w.declared[name] = fmt.Sprintf("%sexport type %s = %s;\n", comment(s), name, w.typeOf(s))
	}
	return name
}

func member(name, typ string, optional bool) string {
	if !plainName.MatchString(name) {
		name = quote(name)
	}
	if optional {
		name += "?"
	}
	return name + ": " + typ + ";"
}

func block(members []string) string {
	if len(members) == 0 {
		return "{}"
	}
	return "{\n  " + strings.ReplaceAll(strings.Join(members, "\n"), "\n", "\n  ") + "\n}"
}

// quote writes a string literal that stays on its line, and in which nothing is hidden.
func quote(text string) string {
	return `"` + visible(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)) + `"`
}

// comment writes a description so that it can neither end its comment nor hold a tag, such as @ts-ignore.
func comment(s *schema) string {
	if s == nil || strings.TrimSpace(s.Description) == "" {
		return ""
	}
	line := visible(strings.Join(strings.Fields(s.Description), " "))
	return "/** " + strings.NewReplacer("*/", `*\/`, "@", "&#64;").Replace(line) + " */\n"
}

// visible escapes whatever could end a line, reorder it or control a terminal.
func visible(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
