package codec

import (
	"encoding"
	stdjson "encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A form is what a Go type expects of the JSON that is decoded into it.
type form uint8

const (
	formNone   form = iota // a channel, a function: nothing fits
	formBool               // true or false
	formInt                // a signed integer
	formUint               // an unsigned integer
	formFloat              // a number
	formNumber             // a number, kept as text
	formString             // a string
	formBytes              // a string of base64
	formText               // a string, for UnmarshalText
	formCustom             // whatever UnmarshalJSON accepts
	formAny                // anything
	formPointer
	formList
	formMap
	formStruct
)

var (
	anyType    = reflect.TypeFor[any]()
	numberType = reflect.TypeFor[stdjson.Number]()
	timeType   = reflect.TypeFor[time.Time]()
)

// A shape describes a Go type as JSON sees it. The shapes of a recursive type
// form a cycle.
type shape struct {
	typ  reflect.Type
	form form
	elem *shape // of a pointer, list or map

	// The rest describes a struct.
	fields []*field
	byName map[string]*field
	others *shape   // of the values in an embedded map, which takes the unknown fields
	lost   []string // fields whose data JSON leaves out, each with the reason
}

type field struct {
	name     string
	goName   string
	index    []int
	position int // in shape.fields
	shape    *shape
	tagged   bool
	required bool
	omits    bool // has the "omitempty" or the "omitzero" option
	written  bool // is in every encoding
	quoted   bool // has the "string" option
	folds    bool // has the "case:ignore" option

	pointerDepth int // how much of index leads to the last embedded pointer
}

type shapes map[reflect.Type]*shape

func (all shapes) of(t reflect.Type) *shape {
	if s := all[t]; s != nil {
		return s
	}
	s := &shape{typ: t, form: formOf(t)}
	all[t] = s
	// A type that decodes itself may still be encoded by its parts, so they
	// are described whatever the form.
	switch t.Kind() { //nolint:exhaustive // The other kinds have no parts.
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s.elem = all.of(t.Elem())
	case reflect.Struct:
		if !marshalsItself(t) || !unmarshalsItself(t) {
			s.setFields(all.collect(s, t, nil, "", 0, []reflect.Type{t}))
		}
	}
	return s
}

func formOf(t reflect.Type) form {
	switch {
	case t == numberType:
		return formNumber
	case t == timeType: // Its UnmarshalJSON would let null through.
		return formText
	case implements[json.Unmarshaler](t), implements[json.UnmarshalerFrom](t):
		return formCustom
	case implements[encoding.TextUnmarshaler](t):
		return formText
	}
	switch t.Kind() { //nolint:exhaustive // The other kinds have no JSON form.
	case reflect.Bool:
		return formBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return formInt
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return formUint
	case reflect.Float32, reflect.Float64:
		return formFloat
	case reflect.String:
		return formString
	case reflect.Interface:
		return formAny
	case reflect.Pointer:
		return formPointer
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 && !marshalsItself(t.Elem()) {
			return formBytes
		}
		return formList
	case reflect.Array:
		return formList
	case reflect.Map:
		return formMap
	case reflect.Struct:
		return formStruct
	}
	return formNone
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func marshalsItself(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[json.MarshalerTo](t) ||
		implements[encoding.TextMarshaler](t) || implements[encoding.TextAppender](t)
}

func unmarshalsItself(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[json.UnmarshalerFrom](t) ||
		implements[encoding.TextUnmarshaler](t)
}

// nullable reports whether null is a value of the type.
func (s *shape) nullable() bool {
	switch s.form { //nolint:exhaustive // The other forms have no nil.
	case formPointer, formAny, formCustom, formMap, formBytes:
		return true
	case formList:
		return s.typ.Kind() == reflect.Slice
	}
	return false
}

// deref returns the shape behind any pointers.
func (s *shape) deref() *shape {
	for s.form == formPointer {
		s = s.elem
	}
	return s
}

// opaque reports whether only the type's own code knows what it reads.
func (s *shape) opaque() bool { return s.form == formCustom && !goTypeOf(s.typ).raw }

// lookup returns the field that the library decodes a member into, or nil.
func (s *shape) lookup(name string) *field {
	if f := s.byName[name]; f != nil {
		return f
	}
	for _, f := range s.fields {
		if f.folds && strings.EqualFold(delimiters.Replace(name), delimiters.Replace(f.name)) {
			return f
		}
	}
	return nil
}

var delimiters = strings.NewReplacer("_", "", "-", "")

func (f *field) quotedName() []byte {
	quoted, _ := jsontext.AppendQuote(nil, f.name) // The library refuses a name that is not UTF-8.
	return quoted
}

// collect lists the fields of t, which is root's type or embedded in it at
// index. Fields behind an embedded pointer are optional, as the pointer is.
func (all shapes) collect(root *shape, t reflect.Type, index []int, path string, pointerDepth int, outer []reflect.Type) []*field {
	optional := pointerDepth > 0
	var fields []*field
	for i := range t.NumField() {
		sf := t.Field(i)
		tag := sf.Tag.Get("json")
		name, rest, _ := strings.Cut(tag, ",")
		options := strings.Split(rest, ",")
		at := append(slices.Clone(index), i)
		isPointer := sf.Type.Kind() == reflect.Pointer
		inner := sf.Type
		if isPointer {
			inner = inner.Elem()
		}
		embeddedStruct := sf.Anonymous && inner.Kind() == reflect.Struct
		embed := (embeddedStruct && name == "") || slices.Contains(options, "embed")
		lose := func(why string) {
			if sf.Name != "_" && sf.Type.Size() > 0 {
				root.lost = append(root.lost, path+sf.Name+" "+why)
			}
		}

		switch {
		case tag == "-":
			lose(`is tagged json:"-"`)
		case !sf.IsExported() && (!embeddedStruct || isPointer):
			lose("is unexported")
		case embed && slices.Contains(outer, inner):
			lose("is embedded in itself")
		case embed && inner.Kind() == reflect.Struct:
			depth := pointerDepth
			if isPointer {
				depth = len(at)
			}
			fields = append(fields, all.collect(root, inner, at, path+sf.Name+".", depth, append(outer, inner))...)
		case embed:
			if inner.Kind() == reflect.Map {
				inner = inner.Elem()
			}
			root.others = all.of(inner)
		default:
			omits := slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
			f := &field{
				name: name, goName: path + sf.Name, index: at, shape: all.of(sf.Type),
				tagged: name != "", quoted: slices.Contains(options, "string"), folds: slices.Contains(options, "case:ignore"),
				required: !optional && !isPointer && !omits, omits: omits, written: !optional && !omits, pointerDepth: pointerDepth,
			}
			if name == "" {
				f.name = sf.Name
			}
			fields = append(fields, f)
		}
	}
	return fields
}

// setFields keeps, of the fields with one name, the one that encoding/json
// would: the shallowest, or else the only tagged one among the shallowest.
func (s *shape) setFields(candidates []*field) {
	s.byName = make(map[string]*field, len(candidates))
	for _, f := range candidates {
		hidden := slices.ContainsFunc(candidates, func(g *field) bool {
			return g != f && g.name == f.name &&
				(len(g.index) < len(f.index) || (len(g.index) == len(f.index) && (g.tagged || !f.tagged)))
		})
		if hidden {
			s.lost = append(s.lost, f.goName+" has the JSON name of another field")
			continue
		}
		f.position = len(s.fields)
		s.fields = append(s.fields, f)
		s.byName[f.name] = f
	}
}
