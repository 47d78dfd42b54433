package codec

import (
	"errors"
	"fmt"
	"reflect"
	"time"
)

const (
	// maxLevels is the library's bound on the depth of JSON.
	maxLevels = 10_000
	// maxSteps bounds the depth of a Go value, where pointers and interfaces count too.
	maxSteps = 10 * maxLevels
	// Few values are deeper than this, and only those pay for finding a cycle.
	trackFrom = 64
)

var (
	errCycle   = errors.New(`the value contains itself; break the cycle, or tag the field that leads back json:"-"`)
	errTooDeep = fmt.Errorf("the value is more than %d levels deep", maxLevels)
)

// An inspection goes over a Go value before it is encoded. The library finds no
// cycle that passes only through pointers and interfaces, or through a
// MarshalJSON, and a stack that overflows ends the process.
type inspection struct {
	stored  bool // the value must come back whole
	oddTime bool // a time's offset has seconds, which RFC 3339 cannot say

	steps, customs, interfaces int                // how many of each the walk is inside
	open                       map[reference]bool // whether the walk is still inside each
}

type reference struct {
	typ     reflect.Type
	address uintptr
	length  int
}

// wanted returns the traits for which a part is worth a visit.
func (in *inspection) wanted() traits {
	// Start-up has checked the types, but could not see into an interface.
	if in.stored && in.interfaces > 0 && in.customs == 0 {
		return mayLoop | hasTimes | hasUnexported
	}
	return mayLoop | hasTimes
}

func (in *inspection) value(v reflect.Value, g *goType) error {
	if g.traits&in.wanted() == 0 {
		return nil
	}
	if v.Type() == timeType {
		if v.CanInterface() {
			t, _ := reflect.TypeAssert[time.Time](v)
			in.oddTime = in.oddTime || hasOddOffset(t)
		}
		return nil
	}
	steps, customs := in.steps, in.customs
	in.steps++
	if g.custom {
		in.customs++
	}
	if in.steps > maxSteps || in.customs > maxLevels {
		return errTooDeep
	}
	err := in.once(v, g)
	in.steps, in.customs = steps, customs
	return err
}

// once visits a value's parts, unless it has been there. A type that marshals
// itself may share its parts in ways too many to follow.
func (in *inspection) once(v reflect.Value, g *goType) error {
	kind := v.Kind()
	if in.steps < trackFrom && in.customs == 0 || kind != reflect.Pointer && kind != reflect.Map && kind != reflect.Slice {
		return in.parts(v, g)
	}
	ref := reference{typ: v.Type(), address: v.Pointer()}
	if kind == reflect.Slice {
		ref.length = v.Len()
	}
	if inside, met := in.open[ref]; inside {
		return errCycle
	} else if met {
		return nil
	}
	if in.open == nil {
		in.open = map[reference]bool{}
	}
	in.open[ref] = true
	err := in.parts(v, g)
	in.open[ref] = false
	return err
}

func (in *inspection) parts(v reflect.Value, g *goType) (err error) {
	switch v.Kind() { //nolint:exhaustive // The other kinds have no parts.
	case reflect.Interface:
		in.interfaces++
		err = in.part(v.Elem())
		in.interfaces--
	case reflect.Pointer:
		err = in.part(v.Elem())
	case reflect.Slice, reflect.Array:
		elem := goTypeOf(v.Type().Elem())
		for i := 0; i < v.Len() && err == nil; i++ {
			err = in.value(v.Index(i), elem)
		}
	case reflect.Map:
		elem := goTypeOf(v.Type().Elem())
		for entries := v.MapRange(); err == nil && entries.Next(); {
			err = in.value(entries.Value(), elem)
		}
	case reflect.Struct:
		err = in.fields(v, g)
	}
	return err
}

func (in *inspection) part(v reflect.Value) error {
	if !v.IsValid() {
		return nil
	}
	return in.value(v, goTypeOf(v.Type()))
}

func (in *inspection) fields(v reflect.Value, g *goType) error {
	for _, i := range g.unexported {
		if in.wanted()&hasUnexported != 0 && !v.Field(i).IsZero() {
			return fmt.Errorf("an interface holds a %s, whose field %s is unexported and would be lost", v.Type(), v.Type().Field(i).Name)
		}
	}
	for _, i := range g.exported {
		if err := in.part(v.Field(i)); err != nil {
			return err
		}
	}
	return nil
}
