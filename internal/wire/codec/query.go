package codec

import (
	"encoding"
	"encoding/base64"
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// DecodeQuery reads a URL's raw query into *ptr, by the rules of DecodeInput.
// Parameters that start with an underscore belong to the gateway and are
// skipped. The type must have passed CheckQuery.
func (c *Codec) DecodeQuery(query []byte, ptr any) error {
	s := c.root.deref()
	root := reflect.ValueOf(ptr).Elem()
	seen := make([]bool, len(s.fields))
	given := false
	for pair := range strings.SplitSeq(string(query), "&") {
		rawName, rawText, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		if pair == "" || strings.HasPrefix(name, "_") {
			continue
		}
		text, textErr := url.QueryUnescape(rawText)
		if nameErr != nil || textErr != nil {
			return fmt.Errorf("%s has a bad percent escape; write %% as %%25", parameter(rawName))
		}
		f := s.byName[name]
		if f == nil {
			return fmt.Errorf("%s is unknown; %s", parameter(name), s.hint(name))
		}
		if err := f.setParameter(root, text, seen[f.position]); err != nil {
			return err
		}
		seen[f.position], given = true, true
	}
	if !given && c.root.form == formPointer {
		return nil
	}
	for i, f := range s.fields {
		if f.required && !seen[i] {
			return fmt.Errorf("%s is required", parameter(f.name))
		}
	}
	return nil
}

func parameter(name string) string { return fmt.Sprintf("parameter %q", clip(name)) }

// scalar reports whether one parameter can hold a value of the shape.
func (s *shape) scalar() bool {
	switch s := s.deref(); s.form { //nolint:exhaustive // The other forms have parts.
	case formBool, formInt, formUint, formFloat, formNumber, formString, formBytes, formText:
		return true
	case formCustom:
		return implements[encoding.TextUnmarshaler](s.typ)
	}
	return false
}

// repeated reports whether the shape is a slice of scalars.
func (s *shape) repeated() bool {
	s = s.deref()
	return s.form == formList && s.nullable() && s.elem.scalar()
}

func (f *field) setParameter(root reflect.Value, text string, again bool) error {
	v := root
	for _, i := range f.index {
		v = allocate(v).Field(i)
	}
	v = allocate(v)
	switch s := f.shape.deref(); {
	case !utf8.ValidString(text):
		return fmt.Errorf("%s is not valid UTF-8; encode it as UTF-8 before percent-encoding it", parameter(f.name))
	case s.repeated():
		v.Set(reflect.Append(v, reflect.Zero(s.elem.typ)))
		return s.elem.deref().setScalar(allocate(v.Index(v.Len()-1)), f.name, text)
	case !s.scalar():
		return fmt.Errorf("%s takes %s, which a query string cannot carry", parameter(f.name), s.wants())
	case again:
		return fmt.Errorf("%s appears twice; send it once", parameter(f.name))
	default:
		return s.setScalar(v, f.name, text)
	}
}

// allocate follows v's pointers, filling those that are nil.
func allocate(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	return v
}

func (s *shape) setScalar(v reflect.Value, name, text string) error {
	mustBe := func(what string) error {
		return fmt.Errorf("%s must be %s, not %q", parameter(name), what, clip(text))
	}
	switch s.form {
	case formString:
		v.SetString(text)
	case formBool:
		word := strings.ToLower(text) // Python and PowerShell write True.
		if word != "true" && word != "false" {
			return mustBe(s.wants())
		}
		v.SetBool(word == "true")
	case formBytes:
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return mustBe(s.wants())
		}
		v.SetBytes(data)
	case formText, formCustom:
		if err := v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text)); err != nil {
			return s.refusal(parameter(name), err)
		}
	default:
		// JSON's grammar keeps out what strconv would take: NaN, 0x10, 1_000.
		number := jsontext.Value(text)
		if number.Kind() != '0' || !number.IsValid() || strings.ContainsAny(text, whitespace) {
			return mustBe(s.wants())
		}
		if !s.holds(number) {
			return mustBe(s.wantsNumber(number))
		}
		setNumber(v, text)
	}
	return nil
}

// setNumber stores a number that v is known to hold.
func setNumber(v reflect.Value, text string) {
	switch {
	case v.CanInt():
		n, _ := strconv.ParseInt(text, 10, 64)
		v.SetInt(n)
	case v.CanUint():
		n, _ := strconv.ParseUint(text, 10, 64)
		v.SetUint(n)
	case v.CanFloat():
		n, _ := strconv.ParseFloat(text, v.Type().Bits())
		v.SetFloat(n)
	default:
		v.SetString(text)
	}
}
