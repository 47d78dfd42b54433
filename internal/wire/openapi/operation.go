package openapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const parameterPrefix = "#/components/parameters/"

// An operation is a copy of one of the base document's, made particular. So it
// has the headers and errors that openapi.yaml gives its route.
type operation struct {
	id, path, verb string
	body           object
	schemas        map[string]object
}

var roots = map[Family]string{Entity: "/v1/entities/{type}/{id}", Singleton: "/v1/singletons/{name}"}

// route returns the base document's path and verb for a kind of method, or "".
func route(f Family, kind call.Kind) (path, verb string) {
	root := roots[f]
	switch {
	case f == Service:
		return "/v1/services/{service}/{method}", "post"
	case kind == call.Command:
		return root + "/{method}", "post"
	case kind == call.Query:
		return root + "/{method}", "get"
	case kind == call.View:
		return root, "get"
	case kind == call.Delete:
		return root, "delete"
	case kind == call.Watch:
		return root + "/_events", "get"
	}
	return "", ""
}

// operation returns nil for a method that has no route in this version.
func (b *builder) operation(owner string, d Description, name string) *operation {
	m := d.Methods[name]
	path, verb := route(d.Family, m.Kind)
	generic := at(b.doc, "paths", path, verb)
	if generic == nil || !call.ValidName(name) {
		return nil
	}
	op := &operation{
		id: owner + "_" + name, verb: verb, body: maps.Clone(generic), schemas: map[string]object{},
		path: strings.NewReplacer("{type}", owner, "{name}", owner, "{service}", owner, "{method}", name).Replace(path),
	}
	op.body["operationId"], op.body["tags"] = op.id, []string{owner}
	op.body["summary"] = fmt.Sprintf("%s: %s of %s", generic["summary"], name, owner)
	op.body["parameters"], op.body["responses"] = slices.Clone(list(generic["parameters"])), maps.Clone(at(generic, "responses"))
	if d.Family == Entity {
		op.body["parameters"] = append([]any{object{"$ref": parameterPrefix + "ID"}}, list(generic["parameters"])...)
	}

	switch {
	case verb == "post":
		op.setBody(m)
	case m.Kind == call.Query:
		op.setQuery(m)
		// ogen renames a path parameter that a query's field repeats. Were that the
		// shared one, it would change in every operation.
		if d.Family == Entity {
			list(op.body["parameters"])[0] = at(b.doc, "components", "parameters", "ID")
		}
	}
	switch output := pascal(op.id) + "Output"; {
	case m.Kind == call.Watch && m.Output != nil:
		// OpenAPI 3.0 cannot type the parts of a stream.
		maps.Copy(op.schemas, translateResult(output, m.Output))
		op.body["x-events"] = object{"schema": schemaPrefix + output}
	case m.Kind != call.Watch && m.Kind != call.Delete:
		maps.Copy(op.schemas, translateResult(output, m.Output))
		at(op.body, "responses")["200"] = withSchema(at(generic, "responses", "200"), output)
	}

	b.addRejections(op, m.Rejections)
	if d.Local {
		op.drop("IdempotencyKey", "Prefer", "Delay")
	}
	if d.Keyed {
		op.drop("Strategy", "RoutingKey")
		key := maps.Clone(at(b.doc, "components", "parameters", "RoutingKey"))
		key["required"] = true
		op.addParameter(key)
	}
	if d.Local || d.Keyed {
		delete(at(op.body, "responses"), "202")
	}
	return op
}

// withSchema copies a request body or a response, and gives it another schema.
func withSchema(o object, schema string) object {
	o = maps.Clone(o)
	o["content"] = object{"application/json": object{"schema": ref(schema)}}
	return o
}

func (op *operation) addParameter(p object) {
	op.body["parameters"] = append(list(op.body["parameters"]), p)
}

func (op *operation) drop(parameters ...string) {
	op.body["parameters"] = slices.DeleteFunc(list(op.body["parameters"]), func(p any) bool {
		return slices.Contains(parameters, componentOf(p.(object), parameterPrefix))
	})
}

// componentOf returns the name that o refers to, or "".
func componentOf(o object, prefix string) string {
	target, _ := o["$ref"].(string)
	return strings.TrimPrefix(target, prefix)
}

func (op *operation) setBody(m Method) {
	name := pascal(op.id) + "Input"
	schemas, needed := translateInput(name, m.Input)
	maps.Copy(op.schemas, schemas)
	body := withSchema(at(op.body, "requestBody"), name)
	op.body["requestBody"] = body
	if needed {
		body["required"] = true
	}
}

// translateInput is translate for an input that is sent as JSON. It reports whether that must be given.
func translateInput(name string, schema []byte) (_ map[string]object, needed bool) {
	schemas := translate(name, schema)
	for _, s := range schemas {
		// A client can leave out an optional object in place of sending null, and
		// ogen's code does not compile if a recursive one can be both.
		required, _ := s["required"].([]string)
		for field, property := range at(s, "properties") {
			if target, ok := property.(object)[refOrNull].(string); ok && !slices.Contains(required, field) {
				at(s, "properties")[field] = ref(target)
			}
		}
	}
	switch root := schemas[name]; {
	case root["type"] == nil:
	case root["nullable"] == true:
		delete(root, "nullable") // To leave the body out says the same.
	case root["type"] != "object" || root["required"] != nil:
		needed = true
	}
	settleNulls(name, schemas)
	return schemas, needed
}

// setQuery makes a parameter of each field that a query string can carry.
func (op *operation) setQuery(m Method) {
	name := pascal(op.id) + "Input"
	schemas := translate(name, m.Input)
	root := schemas[name]
	if root["type"] != "object" || at(root, "properties") == nil && at(root, "additionalProperties") != nil {
		return // Its fields are not known, so it keeps the untyped parameter.
	}
	op.drop("QueryInput")
	// plain is a copy of a schema with no reference and no null.
	plain := func(s object) object {
		if target, ok := s[refOrNull].(string); ok {
			s = schemas[target]
		} else if s["$ref"] != nil {
			s = schemas[componentOf(s, schemaPrefix)]
		}
		s = maps.Clone(s)
		delete(s, "nullable")
		return s
	}
	required, _ := root["required"].([]string)
	for _, field := range slices.Sorted(maps.Keys(at(root, "properties"))) {
		s := plain(at(root, "properties", field))
		scalar := s
		if s["type"] == "array" {
			scalar = plain(at(s, "items"))
			s["items"] = scalar
		}
		if kind := scalar["type"]; kind == nil || kind == "object" || kind == "array" || field == "" || field[0] == '_' {
			continue
		}
		p := object{"in": "query", "name": field, "schema": s}
		if _, found := slices.BinarySearch(required, field); found {
			p["required"] = true
		}
		op.addParameter(p)
	}
}

// parameterNames lists the parameters that share one struct in a generated client.
func (b *builder) parameterNames(op *operation) []string {
	var names []string
	for _, p := range list(op.body["parameters"]) {
		p := p.(object)
		if shared := componentOf(p, parameterPrefix); shared != "" {
			p = at(b.doc, "components", "parameters", shared)
		}
		// The base document renames those of its own that would collide.
		if name, _ := p["name"].(string); p["in"] != "path" && p["x-go-name"] == nil {
			names = append(names, name)
		}
	}
	return names
}
