package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
)

// CheckState lists the parts of the type that would not survive being stored
// and loaded.
func (c *Codec) CheckState() []string { return c.check(checker{decoded: true, lossless: true}) }

// CheckInput lists the parts of the type that no input could fill.
func (c *Codec) CheckInput() []string { return c.check(checker{decoded: true}) }

// CheckResult lists the parts of the type that cannot be encoded.
func (c *Codec) CheckResult() []string { return c.check(checker{}) }

// CheckQuery lists what keeps a query string from being a valid input.
func (c *Codec) CheckQuery() []string {
	s := c.root.deref()
	if s.form != formStruct {
		return []string{fmt.Sprintf("%s is not a plain struct, so its parameters have no names", s.typ)}
	}
	var faults []string
	for _, f := range s.fields {
		switch {
		case strings.HasPrefix(f.name, "_"):
			faults = append(faults, fmt.Sprintf("%s.%s is named %q, and names that start with _ are reserved", s.typ, f.goName, f.name))
		case f.required && !f.shape.scalar() && !f.shape.repeated():
			faults = append(faults, fmt.Sprintf("%s.%s is required, but is neither a scalar nor a slice of scalars", s.typ, f.goName))
		}
	}
	return faults
}

type checker struct {
	decoded  bool // values are decoded, not only encoded
	lossless bool // every field must come back
	seen     map[*shape]bool
	faults   []string
}

func (c *Codec) check(k checker) []string {
	k.seen = map[*shape]bool{}
	k.visit(c.root, c.root.typ.String())
	return k.faults
}

func (k *checker) fault(format string, args ...any) {
	k.faults = append(k.faults, fmt.Sprintf(format, args...))
}

func (k *checker) visit(s *shape, path string) {
	if k.seen[s] {
		return
	}
	// Only a type with parts can be recursive. A leaf is reported at each use.
	k.seen[s] = s.elem != nil || s.typ.Kind() == reflect.Struct

	writes, reads := marshalsItself(s.typ), unmarshalsItself(s.typ)
	switch {
	case k.lossless && writes && !reads:
		k.fault("%s marshals itself, but has no UnmarshalJSON or UnmarshalText to read that back", path)
	case k.lossless && writes:
		if name := promotedMarshaler(s.typ); name != "" {
			k.fault("%s is marshalled as its embedded %s alone; give that field a name", path, name)
		}
	case !k.lossless && ((k.decoded && reads) || (!k.decoded && writes)):
	case s.form == formAny:
		// Only in the type any itself are numbers kept from becoming floats.
		if k.decoded && s.typ != anyType {
			k.fault("%s is the interface %s, whose concrete type JSON does not record", path, s.typ)
		}
	case s.form == formNone:
		k.fault("%s is a %s, which JSON cannot hold", path, s.typ.Kind())
	case s.typ.Kind() == reflect.Struct:
		k.visitStruct(s, path)
	case s.typ.Kind() == reflect.Pointer:
		k.visit(s.elem, path)
	case s.elem != nil:
		if s.typ.Kind() == reflect.Map && !k.validKey(s.typ.Key()) {
			k.fault("%s has keys of type %s, which cannot be JSON names", path, s.typ.Key())
		}
		k.visit(s.elem, path+"[]")
	}
}

func (k *checker) validKey(t reflect.Type) bool {
	if marshalsItself(t) {
		return !k.decoded || unmarshalsItself(t)
	}
	f := formOf(t)
	return f == formString || f == formInt || f == formUint || f == formFloat || (f == formText && !k.lossless)
}

func (k *checker) visitStruct(s *shape, path string) {
	before := len(k.faults)
	if k.lossless {
		for _, lost := range s.lost {
			k.fault("%s.%s", path, lost)
		}
	}
	// The library finds a malformed tag only when it first meets the struct.
	if len(k.faults) == before && s.form == formStruct {
		err := json.Unmarshal(emptyObject, reflect.New(s.typ).Interface(), plainOptions)
		if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
			k.fault("%s: %v", path, semantic.Err)
		}
	}
	for _, f := range s.fields {
		if f.quoted && !quotable(f.shape.deref()) {
			k.fault(`%s.%s has the "string" option, which is only for numbers, booleans and strings`, path, f.goName)
		}
		k.visit(f.shape, path+"."+f.goName)
	}
}

func quotable(s *shape) bool {
	return s.form >= formBool && s.form <= formString || unmarshalsItself(s.typ) && s.typ != timeType
}

// promotedMarshaler names the embedded field, such as a time.Time, whose
// marshal method t has inherited and which so hides t's other fields.
// Reflection cannot tell an inherited method from t's own, so this compares
// what they write.
func promotedMarshaler(t reflect.Type) (name string) {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return ""
	}
	defer func() { _ = recover() }() // A marshaler need not cope with a zero value.
	whole, err := json.Marshal(reflect.New(t).Interface(), plainOptions)
	if err != nil {
		return ""
	}
	for f := range t.Fields() {
		if f.Anonymous && marshalsItself(f.Type) {
			if part, err := json.Marshal(reflect.New(f.Type).Interface(), plainOptions); err == nil && bytes.Equal(part, whole) {
				return f.Name
			}
		}
	}
	return ""
}
