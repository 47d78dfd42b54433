package shardkeel

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

var builtinPackage = reflect.TypeFor[App]().PkgPath() + "/builtin"

// A faultList gathers the mistakes in a declaration, so that one run shows them all.
type faultList struct{ faults []string }

func (f *faultList) fault(format string, args ...any) {
	f.faults = append(f.faults, fmt.Sprintf(format, args...))
}

func (f *faultList) checkName(what, name string, state reflect.Type) {
	switch {
	case !call.ValidName(name):
		f.fault("the %s must match %s", what, call.NamePattern)
	case slices.Contains(call.Builtins, name) && !isBuiltin(state):
		f.fault("the %s is reserved for a built-in type; choose another", what)
	}
}

// isBuiltin goes by the state's type, which the builtin package keeps
// unexported. So that package needs no door of its own into the SDK.
func isBuiltin(state reflect.Type) bool {
	name := state.Name()
	return state.PkgPath() == builtinPackage && name[0] >= 'a' && name[0] <= 'z'
}

func (f *faultList) checkHandler(label string, set bool, in, out *codec.Codec) {
	if !set {
		f.fault("%s has no handler; call its Handle before Run", label)
	}
	for _, fault := range in.CheckInput() {
		f.fault("the input of %s cannot be decoded: %s", label, fault)
	}
	for _, fault := range out.CheckResult() {
		f.fault("the result of %s cannot be encoded: %s", label, fault)
	}
}

func (f *faultList) checkPolicy(label string, p *policy) {
	for _, fault := range p.faults {
		f.fault("%s: %s", label, fault)
	}
}
