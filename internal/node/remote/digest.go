package remote

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// A role is what a JSON value is to a manifest. It decides whether an array's order has a meaning.
type role int

const (
	// literal is data, such as a default, or anything unknown. Its order counts.
	literal role = iota
	literalSet
	namedLiteralSets
	// declaration is the manifest, a type, a service, a webhook, a workflow, a consumer, a method, a signal, a view, a table or an index.
	declaration
	declarationSet
	namedDeclarations
	// schema is one, or a tuple of them.
	schema
	schemaSet
	namedSchemas
	// dependencies are those of the older drafts, and each a dependency: a schema, or a set of names.
	dependencies
	dependency
)

// memberRoles has the roles of an object's members by name, and innerRoles that of all members or elements.
var (
	memberRoles = map[role]map[string]role{
		declaration: {
			"types": declarationSet, "services": declarationSet, "webhooks": declarationSet, "methods": namedDeclarations, "view": declaration,
			"events": literalSet, "rejections": literalSet, "input": schema, "output": schema,
			"tables": declarationSet, "indexes": declarationSet, "value": schema,
			"workflows": declarationSet, "signals": namedDeclarations, "schedules": literalSet, "consumers": declarationSet,
		},
		schema: {
			"required": literalSet, "enum": literalSet, "type": literalSet, "examples": literalSet,
			"dependentRequired": namedLiteralSets, "dependencies": dependencies,
			"allOf": schemaSet, "anyOf": schemaSet, "oneOf": schemaSet,
			"properties": namedSchemas, "patternProperties": namedSchemas, "dependentSchemas": namedSchemas,
			"$defs": namedSchemas, "definitions": namedSchemas,
			"items": schema, "prefixItems": schema, "additionalItems": schema, "unevaluatedItems": schema, "contains": schema,
			"additionalProperties": schema, "unevaluatedProperties": schema, "propertyNames": schema, "contentSchema": schema,
			"not": schema, "if": schema, "then": schema, "else": schema,
		},
	}
	innerRoles = map[role]role{
		namedLiteralSets: literalSet, declarationSet: declaration, namedDeclarations: declaration,
		schemaSet: schema, namedSchemas: schema, dependencies: dependency,
	}
)

// digestOf stands for a manifest's meaning. An endpoint that builds its lists from hash
// maps gives another order each time, and every change costs a rolling update.
func digestOf(manifest []byte) (string, error) {
	return digester{}.of(manifest, declaration)
}

// outline stands for what a schema allows, whatever it tells a reader. The entries
// of an index are stored under it, so a change to this function builds them all anew.
func outline(valueSchema []byte) string {
	digest, _ := digester{bare: true}.of(valueSchema, schema) // it has been scanned, or is absent
	return digest
}

// sameJSON reports whether two values differ only in spacing, in escapes and in the order of members. Either may be absent.
func sameJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	first, errA := digester{}.of(a, literal)
	second, errB := digester{}.of(b, literal)
	return errA == nil && errB == nil && first == second
}

type digester struct {
	byPosition bool
	// bare leaves out a schema's annotations.
	bare bool
}

var annotations = []string{"title", "description", "examples", "$comment", "deprecated"}

func (d digester) of(text []byte, r role) (string, error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text)) // which keeps every digit
	if err != nil {
		return "", err
	}
	// A reference such as "#/anyOf/0" gives the order of alternatives a meaning.
	d.byPosition = bytes.Contains(text, []byte("Of/")) || bytes.Contains(text, []byte(`Of\/`))
	return d.digest(doc, r), nil
}

func (d digester) digest(value any, r role) string {
	var parts []string
	switch v := value.(type) {
	case map[string]any:
		if r == dependency {
			r = schema
		}
		for name, member := range v {
			if d.bare && r == schema && slices.Contains(annotations, name) {
				continue
			}
			inner, named := memberRoles[r][name]
			if !named {
				inner = innerRoles[r]
			}
			parts = append(parts, record.Digest(d.digest(member, inner), name))
		}
		slices.Sort(parts)
	case []any:
		inner := innerRoles[r]
		if r == schema {
			inner = schema
		}
		for _, element := range v {
			parts = append(parts, d.digest(element, inner))
		}
		if r == literalSet || r == declarationSet || r == dependency || r == schemaSet && !d.byPosition {
			slices.Sort(parts)
		}
	default:
		parts = []string{fmt.Sprint(v)}
	}
	return record.Digest(append([]string{fmt.Sprintf("%T", value)}, parts...)...)
}
