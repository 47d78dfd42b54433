package openapi

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// addMessages adds the path of a type's async commands, if it can have any.
func (b *builder) addMessages(owner string, d Description) {
	route := roots[d.Family] + "/_messages/{message_id}"
	generic := at(b.doc, "paths", route)
	if generic == nil || d.Local {
		return
	}
	status := b.statusSchema(owner, d)
	if status == nil {
		return
	}
	name := b.claims.free(pascal(owner)+"CommandStatus", schemaClaims)
	at(b.doc, "components", "schemas")[name] = status

	parameters := []any{object{"$ref": parameterPrefix + "MessageID"}}
	if d.Family == Entity {
		parameters = slices.Insert(parameters, 0, any(object{"$ref": parameterPrefix + "ID"}))
	}
	particular := func(verb, id string) object {
		op := maps.Clone(at(generic, verb))
		op["operationId"], op["tags"] = b.claims.free(owner+"_"+id, operationClaims), []string{owner}
		op["summary"] = fmt.Sprintf("%s: of %s", op["summary"], owner)
		op["responses"] = maps.Clone(at(op, "responses"))
		return op
	}
	get := particular("get", "get_message")
	at(get, "responses")["200"] = withSchema(at(get, "responses", "200"), name)
	path := strings.NewReplacer("{type}", owner, "{name}", owner).Replace(route)
	at(b.doc, "paths")[path] = object{"parameters": parameters, "get": get, "delete": particular("delete", "cancel_message")}
}

// statusSchema returns nil for a type with no command in the document. One path serves all
// of a type's commands, and generators fail on a union of objects. So the result has a
// type only if they all have the same, and x-results names that of each.
func (b *builder) statusSchema(owner string, d Description) object {
	var commands []string
	results := object{}
	for _, name := range slices.Sorted(maps.Keys(d.Methods)) {
		path := strings.NewReplacer("{type}", owner, "{name}", owner).Replace(roots[d.Family]) + "/" + name
		if d.Methods[name].Kind == call.Command && at(b.doc, "paths", path, "post") != nil {
			commands = append(commands, name)
			results[name] = schemaPrefix + pascal(owner+"_"+name) + "Output"
		}
	}
	if len(commands) == 0 {
		return nil
	}
	status := maps.Clone(at(b.doc, "components", "schemas", "CommandStatus"))
	status["x-results"], status["properties"] = results, maps.Clone(at(status, "properties"))
	first := d.Methods[commands[0]].Output
	alike := !slices.ContainsFunc(commands, func(name string) bool { return !bytes.Equal(d.Methods[name].Output, first) })
	// See anyJSON for why a result of no type is not referred to.
	if output := pascal(owner+"_"+commands[0]) + "Output"; alike && at(b.doc, "components", "schemas", output)["type"] != nil {
		at(status, "properties")["result"] = ref(output)
	}
	return status
}
