package codec

import (
	stdjson "encoding/json"
	"reflect"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// traits say what can go wrong with the values of a type, at any depth. A type
// with none is encoded with no check at all.
type traits uint8

const (
	mayLoop       traits = 1 << iota // is recursive, or holds an interface
	hasTimes                         // holds a time.Time
	hasTimeKeys                      // holds a map whose keys are times
	hasUnexported                    // holds a struct with a field that JSON leaves out
	mayChange                        // holds a type or a map key that may not load as it was
)

// A goType is what the walks over Go values need to know of a type. Unlike a
// shape, it looks inside the types that marshal themselves.
type goType struct {
	traits     traits
	raw        bool  // is JSON text, which the encoder checks
	custom     bool  // marshals or unmarshals itself
	exported   []int // the fields that JSON could see
	unexported []int
}

var goTypes sync.Map // by reflect.Type

func goTypeOf(t reflect.Type) *goType {
	if g, ok := goTypes.Load(t); ok {
		return g.(*goType)
	}
	g := describeType(t)
	g.traits = traitsOf(t, map[reflect.Type]bool{})
	goTypes.Store(t, g)
	return g
}

func describeType(t reflect.Type) *goType {
	g := &goType{raw: isRaw(t)}
	g.custom = !g.raw && t != timeType && (marshalsItself(t) || unmarshalsItself(t))
	if t.Kind() != reflect.Struct {
		return g
	}
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Tag.Get("json") == "-", f.Name == "_":
		case f.IsExported(), f.Anonymous && isStruct(f.Type):
			g.exported = append(g.exported, i)
		default:
			g.unexported = append(g.unexported, i)
		}
	}
	return g
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}

// traitsOf notes in open the types that it has met, and whether it is still inside them.
func traitsOf(t reflect.Type, open map[reflect.Type]bool) (found traits) {
	if inside, met := open[t]; inside {
		return mayLoop
	} else if met {
		return 0
	}
	g := describeType(t)
	switch {
	case t == timeType:
		return hasTimes
	case g.raw:
		return 0
	case g.custom:
		found = mayChange
	case g.unexported != nil:
		found = hasUnexported
	}
	open[t] = true
	switch t.Kind() { //nolint:exhaustive // The other kinds have no parts.
	case reflect.Interface:
		found |= mayLoop
	case reflect.Map:
		found |= keyTraits(t.Key()) | traitsOf(t.Elem(), open)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		found |= traitsOf(t.Elem(), open)
	case reflect.Struct:
		for _, i := range g.exported {
			found |= traitsOf(t.Field(i).Type, open)
		}
	}
	open[t] = false
	return found
}

func keyTraits(t reflect.Type) traits {
	if t == timeType {
		return hasTimeKeys | mayChange
	}
	if f := formOf(t); marshalsItself(t) || f != formString && f != formInt && f != formUint {
		return mayChange
	}
	return 0
}

var rawType = reflect.TypeFor[stdjson.RawMessage]()

// isRaw also knows a struct that only gives json.RawMessage a name. Reflection
// cannot tell an inherited method from a type's own, so that is tried out.
func isRaw(t reflect.Type) (raw bool) {
	if t == rawType || t == reflect.TypeFor[jsontext.Value]() {
		return true
	}
	if t.Kind() != reflect.Struct || t.NumField() != 1 || !t.Field(0).Anonymous || t.Field(0).Type != rawType {
		return false
	}
	defer func() { _ = recover() }() // A method of its own need not cope with the samples.
	for _, sample := range []string{`{"b":[1.10],"A":null}`, `"x"`} {
		v := reflect.New(t).Interface()
		if json.Unmarshal([]byte(sample), v, plainOptions) != nil {
			return false
		}
		if written, err := json.Marshal(v, plainOptions); err != nil || string(written) != sample {
			return false
		}
	}
	return true
}
