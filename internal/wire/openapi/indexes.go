package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

const indexPath = "/v1/indexes/{type}/{index}"

// An ownedIndex is an Index with its type's name and its own.
type ownedIndex struct {
	Index
	owner, name string
}

// acceptIndexes notes a type's indexes for addIndex, which names them once the users' names are all taken.
func (b *builder) acceptIndexes(p Published, indexes map[string]Index) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		x := ownedIndex{indexes[name], p.Name, name}
		if !call.ValidName(name) || x.Key.Check() != nil {
			continue
		}
		var fault error
		schemas := b.indexSchemas(x, pascal(p.Name+"_"+name))
		for _, name := range slices.Sorted(maps.Keys(schemas)) {
			fault = errors.Join(fault, distinctFields(schemas[name]))
		}
		if fault != nil {
			faults = append(faults, fmt.Errorf("index %q of %s: %w", name, p, fault))
			continue
		}
		b.indexes = append(b.indexes, x)
	}
	return errors.Join(faults...)
}

// addIndex adds the paths of an index's pages and of its count.
func (b *builder) addIndex(x ownedIndex) {
	stem := b.claims.free(pascal(x.owner+"_"+x.name), func(stem string) (wanted []claim) {
		for name := range b.indexSchemas(x, stem) {
			wanted = append(wanted, schemaClaims(name)...)
		}
		return wanted
	})
	for name, schema := range b.indexSchemas(x, stem) {
		at(b.doc, "components", "schemas")[name] = schema
	}
	particular := func(route, verb string) object {
		op := maps.Clone(at(b.doc, "paths", route, "get"))
		op["operationId"], op["tags"] = b.claims.free(x.owner+"_"+verb+"_"+x.name, operationClaims), []string{x.owner}
		op["summary"] = fmt.Sprintf("%s: %s of %s", op["summary"], x.name, x.owner)
		op["parameters"], op["responses"] = x.parameters(list(op["parameters"])), maps.Clone(at(op, "responses"))
		if x.ByCaller {
			op["description"] = fmt.Sprintf("It has only the entries whose `%s` is the caller's name. Any `read` on the type will do.", x.Key[0].Parameter())
		}
		at(b.doc, "paths")[strings.NewReplacer("{type}", x.owner, "{index}", x.name).Replace(route)] = object{"get": op}
		return op
	}
	responses := at(particular(indexPath, "query"), "responses")
	responses["200"] = withSchema(at(responses, "200"), stem+"Page")
	particular(indexPath+"/_count", "count")
}

// indexSchemas returns the components of a page, whose names all begin with stem.
func (b *builder) indexSchemas(x ownedIndex, stem string) map[string]object {
	schemas := translateResult(stem+"Value", x.Value)
	particular := func(kind string, properties object) {
		s := maps.Clone(at(b.doc, "components", "schemas", "Index"+kind))
		s["properties"] = maps.Clone(at(s, "properties"))
		maps.Copy(at(s, "properties"), properties)
		schemas[stem+kind] = s
	}
	item := object{"key": partSchema(x.Key[0].Kind), "value": ref(stem + "Value")}
	if schemas[stem+"Value"]["type"] == nil { // see anyJSON
		delete(schemas, stem+"Value")
		delete(item, "value")
	}
	if !x.Key.Scalar() {
		maps.Copy(schemas, translateResult(stem+"Key", keySchema(x.Key)))
		item["key"] = ref(stem + "Key")
	}
	particular("Item", item)
	if recurs(schemas, stem+"Value", map[string]bool{}) {
		schemas[stem+"Item"]["required"] = []string{"id", "key"} // ogen refuses a required field of a recursive type
	}
	items := maps.Clone(at(b.doc, "components", "schemas", "IndexPage", "properties", "items"))
	items["items"] = ref(stem + "Item")
	particular("Page", object{"items": items})
	return schemas
}

// recurs reports whether a component leads to one that contains itself. open is true of those that are being visited.
func recurs(components map[string]object, name string, open map[string]bool) (found bool) {
	if visiting, seen := open[name]; seen {
		return visiting
	}
	open[name] = true
	eachSchema(components[name], func(s object) {
		found = found || s["$ref"] != nil && recurs(components, componentOf(s, schemaPrefix), open)
	})
	open[name] = false
	return found
}

func keySchema(shape key.Shape) json.RawMessage {
	properties, required := object{}, []string{}
	for _, p := range shape {
		properties[p.Name], required = partSchema(p.Kind), append(required, p.Name)
	}
	text, _ := json.Marshal(object{"type": "object", "properties": properties, "required": required}) // plain data
	return text
}

func partSchema(kind key.Kind) object {
	return map[key.Kind]object{
		key.String:  {"type": "string"},
		key.Integer: {"type": "integer", "format": "int64"},
		key.Time:    {"type": "string", "format": "date-time"},
		key.Boolean: {"type": "boolean"},
	}[kind]
}

// parameters has one for each part that a caller may give, and then the generic route's own.
func (x ownedIndex) parameters(generic []any) []any {
	all, parts, taken := []any{}, x.Key, map[string]bool{}
	if x.ByCaller {
		parts = parts[1:]
	}
	for i, part := range parts {
		p := object{"in": "query", "name": part.Parameter(), "schema": partSchema(part.Kind), "description": "Only the entries whose key has this."}
		if i > 0 {
			p["description"] = fmt.Sprintf("%s It needs `%s`.", p["description"], parts[i-1].Parameter())
		}
		all, taken[fold(part.Parameter())] = append(all, p), true
	}
	for _, p := range generic {
		p := maps.Clone(p.(object))
		name, _ := p["name"].(string)
		bound := name == "_from" || name == "_to"
		if componentOf(p, parameterPrefix) == "IndexFilter" || bound && len(parts) == 0 {
			continue
		}
		// Which part is bounded depends on how many are given, so a bound has a type only if they all have the same.
		if bound && !slices.ContainsFunc(parts, func(part key.Part) bool { return part.Kind != parts[0].Kind }) {
			p["schema"] = partSchema(parts[0].Kind)
		}
		// A part may be named order or from, and generators drop the underscore.
		if taken[fold(name)] {
			free := freeName(pascal(name)+"Query", taken)
			p["x-go-name"], p["x-ogen-name"] = free, free
		}
		all = append(all, p)
	}
	return all
}
