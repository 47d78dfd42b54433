package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	runPath    = "/v1/workflows/{name}/{id}"
	signalPath = runPath + "/signals/{signal}"
)

// A workflow adds the paths of one workflow. All its names give way to those that are taken, so it has no faults.
type workflow struct {
	*builder
	name, tag string
	// status names the schema of its answers.
	status string
}

// A payload is the schema of an input. One with no name is any JSON.
type payload struct {
	name   string
	needed bool
}

// addWorkflows adds the paths of each public workflow and signal. A workflow is published as the type of its runs.
func (b *builder) addWorkflows(all []Published) {
	described := map[string]Description{}
	for _, p := range all {
		if name, is := flow.Name(p.Name); is && !p.Service {
			described[name] = p.merged()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(described)) {
		if d := described[name]; !d.empty() {
			w := workflow{builder: b, name: name, tag: name, status: "RunStatus"}
			if b.addTag(name, Workflow) != nil {
				w.tag = "workflows"
			}
			w.addPaths(d.Methods)
		}
	}
}

func (w *workflow) addPaths(methods map[string]Method) {
	var input payload
	start, public := methods[flow.Start]
	if public {
		input = w.addPayload(w.name+"_run", start.Input)
		w.addStatus(methods[call.ViewMethod].Output)
		input.setBody(w.particular(runPath, "post", "start_run", ""))
		w.particular(runPath, "get", "get_run", "")
		w.particular(runPath+"/cancel", "post", "cancel_run", "")
		stream := w.particular(runPath+"/_events", "get", "run_events", "")
		if name := w.addResult("RunEvents", methods[call.EventsMethod].Output); name != "" {
			stream["x-events"] = object{"schema": schemaPrefix + name}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(methods)) {
		if !flow.ValidSignal(name) {
			continue
		}
		signal := w.addPayload(w.name+"_signal_"+name, methods[name].Input)
		signal.setBody(w.particular(signalPath, "post", "signal_"+name, name))
		if public {
			w.addBoth(name, input, signal).setBody(w.particular(signalPath+"/start", "post", "signal_"+name+"_or_start", name))
		}
	}
}

// particular adds a copy of one of the base document's operations, and returns it.
func (w *workflow) particular(route, verb, id, signal string) object {
	op := maps.Clone(at(w.doc, "paths", route, verb))
	op["operationId"], op["tags"] = w.claims.free(w.name+"_"+id, operationClaims), []string{w.tag}
	op["summary"] = fmt.Sprintf("%s: %s", op["summary"], strings.TrimSpace(signal+" of "+w.name))
	op["parameters"] = append([]any{object{"$ref": parameterPrefix + "ID"}}, list(op["parameters"])...)
	responses := maps.Clone(at(op, "responses"))
	for _, status := range []string{"200", "202"} {
		if at(responses, status, "content") != nil {
			responses[status] = withSchema(at(responses, status), w.status)
		}
	}
	op["responses"] = responses
	w.place(strings.NewReplacer("{name}", w.name, "{signal}", signal).Replace(route), verb, op)
	return op
}

// addSchemas adds what build gives for the first free name, and returns that. It returns "", and adds
// nothing, if the root has no type (see anyJSON) or two fields would be one in a generated client.
func (w *workflow) addSchemas(name string, build func(name string) map[string]object) string {
	schemas := build(name)
	if schemas[name]["type"] == nil || slices.ContainsFunc(slices.Collect(maps.Values(schemas)), func(s object) bool { return distinctFields(s) != nil }) {
		return ""
	}
	name = w.claims.free(name, func(name string) (wanted []claim) {
		for part := range build(name) {
			wanted = append(wanted, schemaClaims(part)...)
		}
		return wanted
	})
	for part, schema := range build(name) {
		at(w.doc, "components", "schemas")[part] = schema
	}
	return name
}

func (w *workflow) addPayload(stem string, schema []byte) (p payload) {
	p.name = w.addSchemas(pascal(stem)+"Input", func(name string) (schemas map[string]object) {
		schemas, p.needed = translateInput(name, schema)
		return schemas
	})
	return p
}

func (w *workflow) addResult(suffix string, schema []byte) string {
	return w.addSchemas(pascal(w.name)+suffix, func(name string) map[string]object { return translateResult(name, schema) })
}

// addVariant adds a copy of one of the base document's schemas, in which some properties refer to the named schemas.
func (w *workflow) addVariant(name, generic string, typed map[string]string, required []string) string {
	s := maps.Clone(at(w.doc, "components", "schemas", generic))
	s["properties"] = maps.Clone(at(s, "properties"))
	for property, schema := range typed {
		if schema != "" {
			at(s, "properties")[property] = ref(schema)
		}
	}
	if len(required) > 0 {
		s["required"] = required
	}
	return cmp.Or(w.addSchemas(name, func(name string) map[string]object { return map[string]object{name: s} }), generic)
}

func (w *workflow) addStatus(result []byte) {
	w.status = w.addVariant(pascal(w.name)+"RunStatus", w.status, map[string]string{"result": w.addResult("RunResult", result)}, nil)
}

// addBoth adds the body of a signal that may start its run.
func (w *workflow) addBoth(name string, input, signal payload) payload {
	var required []string
	if signal.needed {
		required = append(required, "signal")
	}
	if input.needed {
		required = append(required, "start")
	}
	typed := map[string]string{"signal": signal.name, "start": input.name}
	return payload{w.addVariant(pascal(w.name+"_signal_"+name)+"WithStart", "SignalWithStart", typed, required), len(required) > 0}
}

func (p payload) setBody(op object) {
	if p.name == "" {
		return
	}
	body := withSchema(at(op, "requestBody"), p.name)
	if p.needed {
		body["required"] = true
	}
	op["requestBody"] = body
}
