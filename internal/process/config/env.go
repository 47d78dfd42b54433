package config

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
)

// fileSuffix marks the variable that names a file holding a secret.
const fileSuffix = "_FILE"

// Env is an environment, by full variable name. Its methods leave it unchanged.
type Env map[string]string

// Environ returns the process's environment.
func Environ() Env {
	e := Env{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		// An env file's byte-order mark, or a space before "=", would hide a setting.
		bare := strings.TrimSpace(strings.TrimPrefix(name, "\ufeff"))
		if _, taken := os.LookupEnv(bare); !taken {
			name = bare
		}
		e[name] = value
	}
	return e
}

// With returns a copy in which value replaces a variable and its _FILE form.
// The name has no prefix. An empty value stands for the default.
func (e Env) With(name, value string) Env {
	out := e.clone()
	out.set(name, value)
	return out
}

// Override returns a copy in which each non-zero field of the struct code that
// has an `env` tag replaces that variable and its _FILE form. Settings made in
// code thereby pass the same checks as the environment's. It panics on a tagged
// field of a type that no setting has, which is a mistake in the struct.
func (e Env) Override(code any) Env {
	out := e.clone()
	v := reflect.Indirect(reflect.ValueOf(code))
	if !v.IsValid() {
		return out
	}
	for _, f := range reflect.VisibleFields(v.Type()) {
		name := f.Tag.Get("env")
		if name == "" || !f.IsExported() {
			continue
		}
		if value := v.FieldByIndex(f.Index); !value.IsZero() {
			out.set(name, spell(value.Interface()))
		}
	}
	return out
}

// spell writes a value as a variable would hold it.
func spell(value any) string {
	switch v := value.(type) {
	case []string:
		return strings.Join(v, ",")
	case map[string]int:
		var items []string
		for _, name := range slices.Sorted(maps.Keys(v)) {
			items = append(items, fmt.Sprintf("%s:%d", name, v[name]))
		}
		return strings.Join(items, ",")
	case string, int, int64, float64, bool, fmt.Stringer:
		return fmt.Sprint(v)
	}
	panic(fmt.Sprintf("config: a setting cannot be a %T", value))
}

func (e Env) clone() Env {
	out := make(Env, len(e))
	maps.Copy(out, e)
	return out
}

func (e Env) set(name, value string) {
	e[Prefix+name] = value
	delete(e, Prefix+name+fileSuffix)
}
