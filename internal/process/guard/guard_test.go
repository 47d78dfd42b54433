package guard

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
)

type (
	selfPanicking struct{}
	exiting       struct{}
	badWrapper    struct{ error }
)

func (e selfPanicking) Error() string { panic(e) }
func (badWrapper) Unwrap() error      { panic("no cause") }

func (exiting) Error() string {
	runtime.Goexit()
	return ""
}

func TestEveryEndIsAnError(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	loop := map[string]any{}
	loop["self"] = loop
	for _, c := range []struct {
		want string
		f    func() error
	}{
		{"runtime.Goexit", func() error { runtime.Goexit(); return nil }},
		{"runtime.Goexit", func() error { defer panic("late"); runtime.Goexit(); return nil }},
		{"runtime.Goexit", func() error { return exiting{} }},
		{"runtime.Goexit", func() error { panic(exiting{}) }},
		{"panic: <nil>", func() error { panic(nil) }},
		{"panic: EOF", func() error { panic(io.EOF) }},
		{"panic: {7 [a]}", func() error { panic(struct{ n, list any }{7, []string{"a"}}) }},
		{"panic: a value of type map[string]interface {}", func() error { panic(loop) }},
		{"panic: a value of type guard.selfPanicking", func() error { panic(selfPanicking{}) }},
		{"returned a guard.selfPanicking", func() error { return selfPanicking{} }},
		{"returned a guard.badWrapper", func() error { return badWrapper{io.EOF} }},
		{"returned a *fs.PathError", func() error { return (*os.PathError)(nil) }},
	} {
		err := Call(c.f)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "[running]") {
			t.Errorf("got %v, want %q and the stack", err, c.want)
		}
	}
}

func TestOrdinaryEndsAreLeftAlone(t *testing.T) {
	for _, want := range []error{nil, fmt.Errorf("read: %w", io.EOF)} {
		var got []error
		Run(func() error { return want }, func(err error) { got = append(got, err) })
		if len(got) != 1 || !errors.Is(got[0], want) {
			t.Errorf("done got %v, want %v", got, want)
		}
	}
}
