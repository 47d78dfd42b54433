package codec

import (
	"encoding"
	stdjson "encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
)

// InputSchema is the JSON Schema of what DecodeInput accepts.
func (c *Codec) InputSchema() stdjson.RawMessage {
	d := newDescriber(true)
	return d.finish(d.root(c.root))
}

// ResultSchema is the JSON Schema of what Encode writes. It allows unknown
// fields, so that a client outlives a version that adds one.
func (c *Codec) ResultSchema() stdjson.RawMessage {
	d := newDescriber(false)
	return d.finish(d.root(c.root))
}

// QuerySchema is InputSchema for the fields that a query string can carry.
func (c *Codec) QuerySchema() stdjson.RawMessage {
	d, s := newDescriber(true), c.root.deref()
	scalar := func(s *shape) schema {
		s = s.deref()
		if s.form == formCustom {
			return schema{"type": "string"}
		}
		return d.inline(s)
	}
	return d.finish(d.object(s, func(f *field) schema {
		switch {
		case f.shape.scalar():
			return scalar(f.shape)
		case f.shape.repeated():
			return schema{"type": "array", "items": scalar(f.shape.deref().elem)}
		}
		return nil
	}))
}

// ResultsSchema describes an object with an optional property for each codec.
func ResultsSchema(named map[string]*Codec) stdjson.RawMessage {
	d, properties := newDescriber(false), schema{}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		properties[name] = d.use(named[name].root)
	}
	return d.finish(schema{"type": "object", "properties": properties})
}

type schema = map[string]any

// A describer makes one self-contained schema. Named types that have parts go
// to $defs, which is also what ends a recursion.
type describer struct {
	input bool
	names map[reflect.Type]string
	defs  schema
}

func newDescriber(input bool) *describer {
	return &describer{input: input, names: map[reflect.Type]string{}, defs: schema{}}
}

func (d *describer) finish(root schema) stdjson.RawMessage {
	if len(d.defs) > 0 {
		root["$defs"] = d.defs
	}
	text, _ := stdjson.Marshal(root) // plain data
	return text
}

// root is use, but spells out the outermost type.
func (d *describer) root(s *shape) schema {
	if s.form == formPointer {
		return orNull(d.inline(s.deref()))
	}
	return d.inline(s)
}

// use describes a value of the shape, by reference where that has a name.
func (d *describer) use(s *shape) schema {
	if s.form == formPointer {
		return orNull(d.use(s.deref()))
	}
	form := d.form(s)
	if named := s.typ.Name() != "" && (form == formStruct || form == formList || form == formMap); !named {
		if d.input && s.nullable() {
			return orNull(d.inline(s))
		}
		return d.inline(s)
	}
	name, known := d.names[s.typ]
	if !known {
		name = d.freeName(s.typ)
		d.names[s.typ], d.defs[name] = name, schema{}
		d.defs[name] = d.inline(s)
	}
	ref := schema{"$ref": "#/$defs/" + name}
	if d.input && s.nullable() {
		return orNull(ref)
	}
	return ref
}

func (d *describer) freeName(t reflect.Type) string {
	base, _, _ := strings.Cut(t.Name(), "[") // type arguments have package paths
	base = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return '_'
		}
		return r
	}, base)
	name := base
	for n := 2; d.defs[name] != nil; n++ {
		name = base + strconv.Itoa(n)
	}
	return name
}

// form is the shape's form in the direction being described. A type can have
// methods for one direction and leave the other to its kind.
func (d *describer) form(s *shape) form {
	switch t := s.typ; {
	case d.input || t == numberType || t == timeType:
		return s.form
	case implements[json.Marshaler](t), implements[json.MarshalerTo](t):
		return formCustom
	case implements[encoding.TextMarshaler](t), implements[encoding.TextAppender](t):
		return formText
	case s.form != formCustom && s.form != formText:
		return s.form
	case t.Kind() == reflect.Struct:
		return formStruct
	}
	return formAny
}

// inline describes the values of a shape that is no pointer, other than null.
func (d *describer) inline(s *shape) schema {
	switch form := d.form(s); form { //nolint:exhaustive // Nothing is known of the other forms.
	case formBool:
		return schema{"type": "boolean"}
	case formInt, formUint:
		return integer(s.typ.Bits(), form == formInt)
	case formFloat, formNumber:
		if s.typ.Kind() == reflect.Float32 {
			return schema{"type": "number", "format": "float"}
		}
		return schema{"type": "number", "format": "double"}
	case formString, formText:
		if s.typ == timeType {
			return schema{"type": "string", "format": "date-time"}
		}
		return schema{"type": "string"}
	case formBytes:
		return schema{"type": "string", "contentEncoding": "base64"}
	case formList:
		out := schema{"type": "array", "items": d.use(s.elem)}
		if s.typ.Kind() == reflect.Array {
			out["minItems"], out["maxItems"] = s.typ.Len(), s.typ.Len()
		}
		return out
	case formMap:
		return schema{"type": "object", "additionalProperties": d.use(s.elem)}
	case formStruct:
		out := d.object(s, d.field)
		if open := s.others != nil; open || d.input {
			out["additionalProperties"] = open
		}
		return out
	}
	return schema{}
}

func (d *describer) field(f *field) schema {
	switch {
	case !d.input && f.omits && f.shape.form == formPointer && f.shape.elem.form == formStruct:
		return d.use(f.shape.elem) // It is left out where it would be null.
	case !f.quoted:
		return d.use(f.shape)
	case !d.input && marshalsItself(f.shape.deref().typ):
		return d.use(f.shape) // The option does not reach into a marshaler.
	case f.shape.form == formPointer:
		return orNull(schema{"type": "string"})
	}
	return schema{"type": "string"}
}

// object leaves out the fields for which describe returns nil.
func (d *describer) object(s *shape, describe func(*field) schema) schema {
	properties := schema{}
	var required []string
	for _, f := range s.fields {
		if property := describe(f); property != nil {
			properties[f.name] = property
			if d.input && f.required || !d.input && f.written {
				required = append(required, f.name)
			}
		}
	}
	out := schema{"type": "object", "properties": properties}
	if len(required) > 0 {
		out["required"] = required
	}
	return out
}

// integer states bounds only where the format does not imply them.
func integer(bits int, signed bool) schema {
	out := schema{"type": "integer", "format": "int32"}
	switch {
	case signed && bits == 64:
		out["format"] = "int64"
	case signed && bits < 32:
		out["minimum"], out["maximum"] = -1<<(bits-1), 1<<(bits-1)-1
	case !signed && bits == 64:
		out["format"], out["minimum"] = "uint64", 0
	case !signed && bits == 32:
		out["format"], out["minimum"], out["maximum"] = "int64", 0, int64(math.MaxUint32)
	case !signed:
		out["minimum"], out["maximum"] = 0, 1<<bits-1
	}
	return out
}

func orNull(s schema) schema {
	if name, ok := s["type"].(string); ok {
		s["type"] = []string{name, "null"}
	} else if s["$ref"] != nil {
		return schema{"anyOf": []schema{s, {"type": "null"}}}
	}
	return s
}
