package openapi

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const stepSchema = "TransactionStep"

// A step is a method that a transaction can call.
type step struct {
	Method
	owner, name string
	singleton   bool
	// typed is false if the method's names have collided, so that the document lacks its schemas.
	typed bool
}

// acceptStep notes a method for addSteps, which names it once the users' names are all taken.
func (b *builder) acceptStep(s step, d Description) {
	if d.Family != Service && !d.Local && s.Kind != call.Watch {
		s.singleton = d.Family == Singleton
		b.steps = append(b.steps, s)
	}
}

// addSteps makes a transaction's step a choice among the methods.
func (b *builder) addSteps() {
	if len(b.steps) == 0 {
		return
	}
	components := at(b.doc, "components", "schemas")
	var choices []any
	for _, s := range b.steps {
		name := b.claims.free(pascal(s.owner+"_"+s.name)+"Step", func(name string) (wanted []claim) {
			for _, suffix := range []string{"Type", "TypeValue", "Singleton", "SingletonValue", "Method", "MethodValue"} {
				wanted = append(wanted, claim{"type", name + suffix}) // see only
			}
			for schema := range b.stepSchemas(s, name) {
				wanted = append(wanted, claim{"type", schema})
			}
			return wanted
		})
		for name, schema := range b.stepSchemas(s, name) {
			components[name] = schema
		}
		choices = append(choices, ref(name))
	}
	untyped := b.claims.free("UntypedStep", schemaClaims)
	components[untyped] = components[stepSchema]
	components[stepSchema] = object{
		"description": "One call of a transaction. In each choice, `x-result` names the schema of the step's result.",
		"anyOf":       choices,
		// Every choice fits this too. ogen refuses a choice that no one field decides, and reads no anyOf beside a oneOf.
		"oneOf": []any{ref(untyped)},
	}
}

// stepSchemas returns the components of a step, whose names all begin with its own.
func (b *builder) stepSchemas(s step, name string) map[string]object {
	generic := at(b.doc, "components", "schemas", stepSchema, "properties")
	properties := object{"method": only(s.name, name+"Method"), "if_match": generic["if_match"]}
	required := []string{"method"}
	if s.singleton {
		properties["singleton"], required = only(s.owner, name+"Singleton"), append(required, "singleton")
	} else {
		properties["type"], properties["id"], required = only(s.owner, name+"Type"), generic["id"], append(required, "type", "id")
	}
	schemas, stem := map[string]object{}, pascal(s.owner+"_"+s.name)
	if s.Kind == call.Command || s.Kind == call.Query {
		input := stem + "Input"
		if s.Kind == call.Query {
			input = name + "Input" // its own route has parameters, and no schema
		}
		parts, needed := translateInput(input, s.Input)
		var fault error
		for _, part := range parts {
			fault = errors.Join(fault, distinctFields(part))
		}
		properties["input"] = generic["input"]
		if s.typed && fault == nil && parts[input]["type"] != nil { // see anyJSON
			properties["input"] = ref(input)
			if s.Kind == call.Query {
				maps.Copy(schemas, parts)
			}
		}
		if needed {
			required = append(required, "input")
		}
	}
	slices.Sort(required)
	schemas[name] = object{
		"type": "object", "description": fmt.Sprintf("A step: %s of %s.", s.name, s.owner),
		"additionalProperties": false, "properties": properties, "required": required,
	}
	if s.typed && s.Kind != call.Delete {
		schemas[name]["x-result"] = schemaPrefix + stem + "Output"
	}
	return schemas
}

// only allows one string. Generators make a type of it and a constant, which
// would be named after the value alone, and so collide with any name at all.
func only(value, typeName string) object {
	return object{"type": "string", "enum": []string{value}, "x-enum-varnames": []string{typeName + "Value"}}
}
