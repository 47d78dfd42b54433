package remote

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// checkStored refuses the input of a timer or a send where one object both lacks
// a required member and has an unknown one. That is how a renamed member looks,
// and the handler would run without its value. Either alone is an ordinary
// difference between versions.
func (s inputSchema) checkStored(input []byte) error {
	if s.compiled == nil {
		return nil
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(input))
	if err != nil {
		return err
	}
	return findRenamed(s.compiled, doc)
}

func findRenamed(schema *jsonschema.Schema, value any) error {
	schema = resolve(schema)
	if schema == nil {
		return nil
	}
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			if err := findRenamed(schema.Items2020, item); err != nil {
				return err
			}
		}
	case map[string]any:
		missing := slices.IndexFunc(schema.Required, func(name string) bool {
			_, present := v[name]
			return !present
		})
		for _, name := range slices.Sorted(maps.Keys(v)) {
			member := memberSchema(schema, name)
			if member == nil && missing >= 0 && !slices.Contains(schema.Required, name) {
				return fmt.Errorf("it lacks %.80q and has the unknown %.80q; if that was renamed, declare and read both names", schema.Required[missing], name)
			}
			if err := findRenamed(member, v[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

// memberSchema returns nil for a member that an object's schema does not describe.
func memberSchema(object *jsonschema.Schema, name string) *jsonschema.Schema {
	if member := object.Properties[name]; member != nil {
		return member
	}
	for pattern, member := range object.PatternProperties {
		if pattern.MatchString(name) {
			return member
		}
	}
	member, _ := object.AdditionalProperties.(*jsonschema.Schema)
	return member
}
