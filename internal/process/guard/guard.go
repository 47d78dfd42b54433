// Package guard runs user code, and turns every way in which that can end into an error.
package guard

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
)

// Run calls f and then done, exactly once. If f calls runtime.Goexit, as
// testing's FailNow does, done runs as the goroutine ends and Run does not return.
//
// done gets nil only if f returned nil. An error that f returned is passed on as
// it is, once its methods have been seen to work.
func Run(f func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = fmt.Errorf("it ended its goroutine with runtime.Goexit\n%s", debug.Stack())
		}
		done(err)
	}()
	err = try(f)
	returned = true
}

// Call runs f on a goroutine of its own, for a caller that must go on whatever f does.
func Call(f func() error) error {
	ended := make(chan error, 1)
	go Run(f, func(err error) { ended <- err })
	return <-ended
}

func try(f func() error) (err error) {
	// The result of recover does not show whether f panicked: with GODEBUG=panicnil=1 it is nil after panic(nil).
	panicked := true
	defer func() {
		if !panicked {
			return
		}
		text := "panic: " + Describe(recover())
		if err != nil {
			text = fmt.Sprintf("it returned a %T that cannot be used as an error, such as a nil pointer: %s", err, text)
		}
		err = fmt.Errorf("%s\n%s", text, debug.Stack())
	}()
	err = f()
	if err != nil {
		exercise(err)
	}
	panicked = false
	return err
}

// No error matches these, so a search for one visits all that an error wraps.
type unrelatedError struct{ error }

var errUnrelated error = &unrelatedError{errors.New("unrelated")}

// exercise calls the methods that the runtime will call later, where nothing guards them.
func exercise(err error) {
	_ = err.Error()
	_ = errors.Is(err, errUnrelated)
	_, _ = errors.AsType[*unrelatedError](err)
}

// Describe puts a panic's value into words. Its methods may panic too.
func Describe(value any) (text string) {
	text = fmt.Sprintf("a value of type %T", value)
	defer func() { _ = recover() }()
	switch v := value.(type) {
	case error:
		return v.Error()
	case fmt.Stringer:
		return v.String()
	}
	if budget := maxParts; isSmall(reflect.ValueOf(value), &budget) {
		return fmt.Sprint(value)
	}
	return text
}

// maxParts bounds a value that is printed. fmt would follow one that contains
// itself until the stack overflows, which ends the process.
const maxParts = 256

func isSmall(v reflect.Value, budget *int) bool {
	*budget--
	small := *budget >= 0
	switch kind := v.Kind(); {
	case !small:
	case kind == reflect.Pointer || kind == reflect.Interface:
		small = isSmall(v.Elem(), budget)
	case kind == reflect.Struct:
		for i := 0; small && i < v.NumField(); i++ {
			small = isSmall(v.Field(i), budget)
		}
	case kind == reflect.Slice || kind == reflect.Array:
		for i := 0; small && i < v.Len(); i++ {
			small = isSmall(v.Index(i), budget)
		}
	case kind == reflect.Map:
		for entry := v.MapRange(); small && entry.Next(); {
			small = isSmall(entry.Key(), budget) && isSmall(entry.Value(), budget)
		}
	}
	return small
}
