package openapi

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Base is openapi.yaml as JSON, which go generate ./internal/http writes. Do not change it.
//
//go:embed openapi.json
var Base []byte

// Build returns the document. A method whose names collide with an earlier one's
// is left to the untyped routes, and the error has a line for each.
func Build(all []Published) ([]byte, error) {
	b := newBuilder()
	faults := b.addAll(all)
	b.addYielding(all)
	slices.SortFunc(b.tags, func(x, y any) int { return cmp.Compare(tagName(x), tagName(y)) })
	b.doc["tags"] = b.tags
	text, _ := json.MarshalIndent(b.doc, "", "  ") // plain data
	return append(text, '\n'), faults
}

// Check returns an error with a line for each name of own that collides with
// another of them, with the base document's, or with one of the others.
func Check(own, others []Published) error {
	if !slices.ContainsFunc(own, func(p Published) bool { return len(p.Texts) > 0 }) {
		return nil
	}
	b := newBuilder()
	_ = b.addAll(others) // Their faults are not this worker's to mend.
	return b.addAll(own)
}

func tagName(tag any) string {
	name, _ := tag.(object)["name"].(string)
	return name
}

type builder struct {
	doc    object
	tags   []any
	claims claims
	// yielding has the base document's operations whose names are not reserved, by id.
	yielding map[string]object
	// indexes wait for their names, which yield too.
	indexes []ownedIndex
	// steps do likewise.
	steps []step
}

func newBuilder() *builder {
	b := &builder{doc: decode(Base), claims: claims{}, yielding: map[string]object{}}
	b.tags = list(b.doc["tags"])
	var own []claim
	for path := range at(b.doc, "paths") {
		for verb := range at(b.doc, "paths", path) {
			op := at(b.doc, "paths", path, verb)
			if id, ok := op["operationId"].(string); slices.Contains(reserved, id) {
				own = append(own, operationClaims(id)...)
			} else if ok {
				b.yielding[id] = op
			}
		}
	}
	for section := range at(b.doc, "components") {
		for name := range at(b.doc, "components", section) {
			own = append(own, claim{"type", name})
		}
	}
	_ = b.claims.take("a part of Shardkeel's own API", own) // the first cannot collide
	return b
}

func (b *builder) addAll(all []Published) error {
	var faults []error
	for _, p := range all {
		d := p.merged()
		if d.empty() || !call.ValidName(p.Name) {
			continue
		}
		if err := b.addTag(p.Name, d.Family); err != nil {
			faults = append(faults, err)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(d.Methods)) {
			if op := b.operation(p.Name, d, name); op != nil {
				err := b.add(fmt.Sprintf("method %q of %s", name, p), op)
				faults = append(faults, err)
				b.acceptStep(step{Method: d.Methods[name], owner: p.Name, name: name, typed: err == nil}, d)
			}
		}
		faults = append(faults, b.acceptIndexes(p, d.Indexes))
	}
	return errors.Join(faults...)
}

// addTag adds the tag of a name, which a type, a service and a workflow can share.
func (b *builder) addTag(name string, f Family) error {
	err := b.claims.take(fmt.Sprintf("the name %q", name), []claim{{"group", pascal(name)}})
	if err == nil && !slices.ContainsFunc(b.tags, func(tag any) bool { return tagName(tag) == name }) {
		b.tags = append(b.tags, object{"name": name, "description": fmt.Sprintf("The %s `%s`.", f, name)})
	}
	return err
}

// addYielding names what gives way to the users' names, and so comes after them all.
func (b *builder) addYielding(all []Published) {
	for _, id := range slices.Sorted(maps.Keys(b.yielding)) {
		b.yielding[id]["operationId"] = b.claims.free(id, operationClaims)
	}
	for _, p := range all {
		if !p.Service && call.ValidName(p.Name) {
			b.addMessages(p.Name, p.merged())
		}
	}
	b.addWebhooks(all)
	for _, x := range b.indexes {
		b.addIndex(x)
	}
	b.addSteps()
	b.addWorkflows(all)
}

// add puts an operation in the document whole, or not at all.
func (b *builder) add(holder string, op *operation) error {
	wanted, fault := operationClaims(op.id), distinct(b.parameterNames(op))
	for _, name := range slices.Sorted(maps.Keys(op.schemas)) {
		wanted, fault = append(wanted, claim{"type", name}), errors.Join(fault, distinctFields(op.schemas[name]))
	}
	if fault != nil {
		return fmt.Errorf("%s: %w", holder, fault)
	}
	if err := b.claims.take(holder, wanted); err != nil {
		return err
	}
	for name, schema := range op.schemas {
		at(b.doc, "components", "schemas")[name] = schema
	}
	b.place(op.path, op.verb, op.body)
	return nil
}

func (b *builder) place(path, verb string, op object) {
	paths := at(b.doc, "paths")
	if paths[path] == nil {
		paths[path] = object{}
	}
	at(paths, path)[verb] = op
}
