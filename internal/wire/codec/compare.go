package codec

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// A comparison checks that a value loads as it was. Nil and empty are the same
// to it, and so are two times of one instant. The value has passed an
// inspection, which bounds the recursion.
type comparison struct {
	options json.Options
	stored  []byte          // the state that the turn began with
	names   map[string]bool // of all members in stored, once they are needed

	custom bool // the walk is inside a type that marshals itself
	unseen bool // the walk has skipped a part of that type, so its JSON must be compared too
}

// A difference says where and how a value would load as something else.
type difference struct {
	path []string // innermost first
	how  string
}

func differs(format string, args ...any) *difference {
	return &difference{how: fmt.Sprintf(format, args...)}
}

func (d *difference) under(name string) *difference {
	d.path = append(d.path, name)
	return d
}

func (d *difference) Error() string {
	if d.path == nil {
		return "it " + d.how
	}
	return pathText(reversed(d.path)) + " " + d.how
}

func (k *comparison) compare(was, is reflect.Value) *difference {
	g := goTypeOf(was.Type())
	switch {
	case !k.custom && g.traits&mayChange == 0:
		return nil
	case g.raw, was.Kind() == reflect.Interface, was.Type() == numberType:
		k.unseen = true // Only its JSON comes back.
		return nil
	case !was.CanInterface(): // It is an embedded struct of an unexported type.
		k.unseen = true
		return k.parts(was, is, g)
	case !g.custom && was.Type() != timeType:
		return k.parts(was, is, g)
	case !k.custom && reflect.DeepEqual(was.Interface(), is.Interface()):
		return nil
	}
	if equal, hasMethod := equalByMethod(was, is); equal {
		return nil
	} else if hasMethod {
		return changed(was.Type())
	}
	if k.custom {
		return k.parts(was, is, g)
	}
	k.custom, k.unseen = true, false
	d := k.parts(was, is, g)
	k.custom = false
	if d == nil && k.unseen && !k.sameJSON(was, is) {
		return changed(was.Type())
	}
	return d
}

// changed leaves the values out, since the error is logged.
func changed(t reflect.Type) *difference {
	return differs("would load as another %s than it is; mend the methods that marshal it, or give it a value that they keep", t)
}

// equalByMethod asks a type's Equal or Cmp method, which knows that 1.50 is 1.5.
func equalByMethod(was, is reflect.Value) (equal, hasMethod bool) {
	receiver, other := pointerTo(was), pointerTo(is)
	if f, ok := reflect.TypeAssert[*big.Float](receiver); ok {
		// It is written with the digits that tell it apart at its own precision.
		return f.Cmp(new(big.Float).SetPrec(f.Prec()).Set(other.Interface().(*big.Float))) == 0, true
	}
	for _, method := range []reflect.Value{receiver.MethodByName("Equal"), receiver.MethodByName("Cmp")} {
		if !method.IsValid() || method.Type().NumIn() != 1 || method.Type().NumOut() != 1 {
			continue
		}
		for _, argument := range []reflect.Value{other, other.Elem()} {
			if method.Type().In(0) != argument.Type() {
				continue
			}
			if answer := method.Call([]reflect.Value{argument})[0]; answer.Kind() == reflect.Bool {
				return answer.Bool(), true
			} else if answer.CanInt() {
				return answer.Int() == 0, true
			}
		}
	}
	return false, false
}

func pointerTo(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v.Addr()
	}
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}

// sameJSON is the test for unexported fields, which may be caches and locks as
// well as data. A type may write a set in any order, or use a nonce.
func (k *comparison) sameJSON(was, is reflect.Value) bool {
	write := func(v reflect.Value) []byte {
		data, _ := json.Marshal(pointerTo(v).Interface(), k.options) // A failure shows as a difference.
		return data
	}
	first, second := write(was), write(is)
	if bytes.Equal(first, second) {
		return true
	}
	a, errA := parse(first)
	b, errB := parse(second)
	return errA == nil && errB == nil && (a.unordered() == b.unordered() || !bytes.Equal(first, write(was)))
}

func (k *comparison) parts(was, is reflect.Value, g *goType) *difference {
	switch was.Kind() {
	case reflect.Pointer:
		if was.IsNil() && is.IsNil() {
			return nil
		}
		return k.compare(pointee(was), pointee(is))
	case reflect.Struct:
		return k.fields(was, is, g)
	case reflect.Map:
		return k.entries(was, is)
	case reflect.Slice, reflect.Array:
		if was.Len() != is.Len() {
			return differs("would load with %d elements, not %d", is.Len(), was.Len())
		}
		for i := range was.Len() {
			if d := k.compare(was.Index(i), is.Index(i)); d != nil {
				return d.under(strconv.Itoa(i))
			}
		}
	case reflect.Func, reflect.Chan:
	default:
		if !was.Equal(is) && (!was.CanFloat() || !math.IsNaN(was.Float()) || !math.IsNaN(is.Float())) {
			return changed(was.Type())
		}
	}
	return nil
}

// pointee takes nil for a pointer to zero, since what is written as null loads as nil.
func pointee(p reflect.Value) reflect.Value {
	if p.IsNil() {
		return reflect.New(p.Type().Elem()).Elem()
	}
	return p.Elem()
}

func (k *comparison) fields(was, is reflect.Value, g *goType) *difference {
	if g.custom && was.NumField() == 1 && g.unexported != nil && was.Field(0).Kind() <= reflect.Float64 {
		return k.parts(was.Field(0), is.Field(0), nil) // A type's only field, if it is a number, is its data and not a cache.
	}
	k.unseen = k.unseen || g.unexported != nil
	for _, i := range g.exported {
		if d := k.compare(was.Field(i), is.Field(i)); d != nil && !omitted(was, i) {
			return d.under(was.Type().Field(i).Name)
		}
	}
	return nil
}

// omitted reports whether a field is left out because its own IsZero says so.
func omitted(v reflect.Value, i int) bool {
	f := reflect.Indirect(v.Field(i))
	if !f.IsValid() || !f.CanInterface() || !strings.Contains(v.Type().Field(i).Tag.Get("json"), ",omitzero") {
		return false
	}
	zeroer, ok := pointerTo(f).Interface().(interface{ IsZero() bool })
	return ok && zeroer.IsZero()
}

func (k *comparison) entries(was, is reflect.Value) *difference {
	if was.Len() != is.Len() {
		return differs("would load with %d entries, not %d", is.Len(), was.Len())
	}
	var byName map[string]reflect.Value // the entries of is, once a key is not found
	for entries := was.MapRange(); entries.Next(); {
		key := entries.Key()
		if t, ok := reflect.TypeAssert[time.Time](key); ok {
			// No later turn could make a key with the same reading of the monotonic clock.
			key = reflect.ValueOf(t.Round(0))
			if _, offset := t.Zone(); offset == 0 && t.Location() != time.UTC && was.MapIndex(reflect.ValueOf(t.UTC())).IsValid() {
				return differs("has the key %s twice, in UTC and in another zone; call UTC on every key", clip(k.keyName(key)))
			}
		}
		loaded := is.MapIndex(key)
		if !loaded.IsValid() {
			if byName == nil {
				byName = k.entriesByName(is)
			}
			// A key that was stored already is not this turn's fault, and must not block it.
			name := k.keyName(key)
			loaded = byName[name]
			if !loaded.IsValid() || !k.wasStored(name) {
				return lostKey(key.Type(), name)
			}
		}
		if d := k.compare(entries.Value(), loaded); d != nil {
			return d.under(k.keyName(key))
		}
	}
	return nil
}

func lostKey(t reflect.Type, name string) *difference {
	mend := "use a key that its text gives back exactly"
	if t == timeType {
		mend = "call UTC on it"
	}
	return differs("has the key %s, which would load as a %s that is not == to it, so that no lookup would find it; %s", clip(name), t, mend)
}

func (k *comparison) entriesByName(m reflect.Value) map[string]reflect.Value {
	byName := make(map[string]reflect.Value, m.Len())
	for entries := m.MapRange(); entries.Next(); {
		byName[k.keyName(entries.Key())] = entries.Value()
	}
	return byName
}

func (k *comparison) keyName(key reflect.Value) string {
	data, _ := json.Marshal(pointerTo(key).Interface(), k.options) // It has been written once already.
	if len(data) > 0 && data[0] == '"' {
		data = unquote(data)
	}
	return string(data)
}

func (k *comparison) wasStored(name string) bool {
	if k.names == nil {
		k.names = map[string]bool{}
		if n, err := parse(k.stored); err == nil {
			k.noteNames(n)
		}
	}
	return k.names[name]
}

func (k *comparison) noteNames(n *node) {
	for _, m := range n.members {
		k.names[m.name] = true
		k.noteNames(m.value)
	}
	for _, item := range n.items {
		k.noteNames(item)
	}
}
