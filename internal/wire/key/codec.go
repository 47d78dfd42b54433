package key

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
)

// Codec encodes the keys of one Go type.
type Codec[K any] struct {
	Shape Shape
	// Fault says why K cannot be a key. Every method then fails with it.
	Fault error
}

var timeType = reflect.TypeFor[time.Time]()

// For returns the codec of a string, an integer, a bool, a time.Time, or a struct of those.
func For[K any]() Codec[K] {
	t := reflect.TypeFor[K]()
	if kind := kindOf(t); kind != "" {
		return Codec[K]{Shape: Shape{{Kind: kind}}}
	} else if t.Kind() != reflect.Struct {
		return Codec[K]{Fault: fmt.Errorf("%s cannot be a key; use a string, an integer, a bool, a time.Time or a struct of those", t)}
	}
	var shape Shape
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !f.IsExported() || name == "-" || kindOf(f.Type) == "" {
			return Codec[K]{Fault: fmt.Errorf("%s cannot be a key; make its field %s an exported string, integer, bool or time.Time", t, f.Name)}
		}
		shape = append(shape, Part{cmp.Or(name, f.Name), kindOf(f.Type)})
	}
	if err := shape.Check(); err != nil {
		return Codec[K]{Fault: fmt.Errorf("%s cannot be a key: %w", t, err)}
	}
	return Codec[K]{Shape: shape}
}

func kindOf(t reflect.Type) Kind {
	switch v := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return String
	case t.Kind() == reflect.Bool:
		return Boolean
	case v.CanInt() || v.CanUint():
		return Integer
	case t.ConvertibleTo(timeType):
		return Time
	}
	return ""
}

func (c Codec[K]) part(k *K, n int) reflect.Value {
	if c.Shape.Scalar() {
		return reflect.ValueOf(k).Elem()
	}
	return reflect.ValueOf(k).Elem().Field(n)
}

// Encode returns the whole key.
func (c Codec[K]) Encode(k *K) (string, error) { return c.Parts(k, 0, len(c.Shape)) }

// Parts encodes the parts from one place up to another.
func (c Codec[K]) Parts(k *K, from, to int) (encoded string, err error) {
	for n := from; n < to && c.Fault == nil; n++ {
		var part string
		switch v := c.part(k, n); {
		case v.Kind() == reflect.String:
			part, err = Text(v.String())
		case v.Kind() == reflect.Bool:
			part = Bool(v.Bool())
		case v.CanInt():
			part = Int(v.Int())
		case v.CanUint():
			part = Uint(v.Uint())
		default:
			part, err = Instant(v.Convert(timeType).Interface().(time.Time))
		}
		if err != nil {
			return "", fmt.Errorf("%s %w", c.Shape[n], err)
		}
		encoded += part
	}
	return encoded, c.Fault
}

// Decode returns the whole key.
func (c Codec[K]) Decode(encoded string) (k K, err error) {
	parts, err := c.DecodeParts(encoded, &k, 0)
	if err == nil && parts != len(c.Shape) {
		err = errDamaged
	}
	return k, err
}

// DecodeParts sets the parts from one place on, and returns how many there were.
func (c Codec[K]) DecodeParts(encoded string, k *K, from int) (int, error) {
	values, err := Values(encoded)
	if err != nil || from+len(values) > len(c.Shape) {
		return 0, cmp.Or(c.Fault, errDamaged)
	}
	for i, value := range values {
		if v := c.part(k, from+i); !set(v, value) {
			return 0, fmt.Errorf("%s is %v, which does not fit in %s", c.Shape[from+i], value, v.Type())
		}
	}
	return len(values), nil
}

func set(v reflect.Value, value any) (fits bool) {
	switch n := value.(type) {
	case int64:
		fits = v.CanInt() && !v.OverflowInt(n)
	case uint64:
		fits = v.CanUint() && !v.OverflowUint(n) || v.CanInt() && n <= math.MaxInt64 && !v.OverflowInt(int64(n))
	default:
		fits = kindOf(reflect.TypeOf(value)) == kindOf(v.Type())
	}
	if fits {
		v.Set(reflect.ValueOf(value).Convert(v.Type()))
	}
	return fits
}
