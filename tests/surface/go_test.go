package surface

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/tests/harness"
)

var (
	publicPackages = []string{".", "builtin", "client", "client/admin", "postgres", "shardkeelcontainers", "shardkeeltest"}
	// These are generated, and gain a method with every new route.
	growingInterfaces = []string{"ClientInterface", "ClientWithResponsesInterface"}
)

func TestGoAPI(t *testing.T) {
	t.Parallel()
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}
	if harness.Race {
		args = append(args, "-race") // as the tests are built, so already compiled
	}
	for _, dir := range publicPackages {
		args = append(args, path.Join(module, dir))
		// The test cache does not see what go list reads.
		_, err := os.ReadDir(filepath.Join(root, dir))
		must(t, err)
	}
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	must(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[name] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(name string) (io.ReadCloser, error) {
		return os.Open(exports[name])
	})
	for _, dir := range publicPackages {
		pkg, err := imports.Import(path.Join(module, dir))
		must(t, err)
		t.Run(pkg.Name(), func(t *testing.T) { check(t, "go-"+pkg.Name(), goFacts(pkg)) })
	}
}

type goReader struct {
	facts
	pkg *types.Package
}

func goFacts(pkg *types.Package) facts {
	r := goReader{facts{}, pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			r.add("const %s %s = %s", name, r.text(o.Type()), o.Val().ExactString())
			r.implements("const "+name, o.Type())
		case *types.Var:
			r.add("var %s %s", name, r.text(o.Type()))
		case *types.Func:
			r.add("func %s%s", name, r.signature(o.Signature()))
		case *types.TypeName:
			if named, ok := o.Type().(*types.Named); ok {
				r.named(name, named)
			} else {
				r.add("type %s = %s", name, r.text(o.Type()))
			}
		}
	}
	return r.facts
}

func (r goReader) named(name string, t *types.Named) {
	head := "type " + name + r.typeParams(t.TypeParams())
	switch u := t.Underlying().(type) {
	case *types.Struct:
		r.add("%s struct", head)
		r.fields(name, u)
	case *types.Interface:
		subject := r.add("%s interface", head)
		sealed := slices.ContainsFunc(slices.Collect(u.Methods()), func(m *types.Func) bool { return !m.Exported() })
		if !sealed && !slices.Contains(growingInterfaces, name) {
			r.add("%s can be implemented", subject)
			for m := range u.Methods() {
				r.add("%s", subject+requires+m.Name())
			}
		}
	default:
		r.add("%s %s", head, r.text(u))
	}
	for receiver, of := range map[string]types.Type{name: t, "*" + name: types.NewPointer(t)} {
		for m := range types.NewMethodSet(of).Methods() {
			if m.Obj().Exported() {
				r.add("method (%s) %s%s", receiver, m.Obj().Name(), r.signature(m.Type().(*types.Signature)))
			}
		}
		if t.TypeParams().Len() == 0 && !types.IsInterface(t) {
			r.implements("type "+receiver, of)
		}
	}
}

func (r goReader) fields(owner string, s *types.Struct) {
	for i := range s.NumFields() {
		f := s.Field(i)
		if f.Exported() {
			r.add("field %s.%s %s", owner, f.Name(), r.text(f.Type()))
			if name, _, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ","); name != "" && name != "-" {
				r.add("field %s.%s is %q in JSON", owner, f.Name(), name)
			}
		}
		if promoted, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() {
			r.fields(owner, promoted)
		}
	}
}

// implements records where a value may be passed. For an option, whose methods
// are unexported, nothing else would show it.
func (r goReader) implements(subject string, t types.Type) {
	for _, name := range r.pkg.Scope().Names() {
		o, isType := r.pkg.Scope().Lookup(name).(*types.TypeName)
		if !isType || !o.Exported() {
			continue
		}
		if named, ok := o.Type().(*types.Named); ok && named.TypeParams().Len() == 0 {
			if i, ok := named.Underlying().(*types.Interface); ok && !i.Empty() && types.Implements(t, i) {
				r.add("%s implements %s", subject, name)
			}
		}
	}
}

// text is a type without the names that no caller can depend on: those of
// parameters, type parameters and unexported types.
func (r goReader) text(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return fmt.Sprint("T", t.Index())
	case *types.Signature:
		return "func" + r.signature(t)
	case *types.Pointer:
		return "*" + r.text(t.Elem())
	case *types.Slice:
		return "[]" + r.text(t.Elem())
	case *types.Map:
		return "map[" + r.text(t.Key()) + "]" + r.text(t.Elem())
	case *types.Named:
		name := t.Obj().Name()
		switch pkg := t.Obj().Pkg(); {
		case pkg == nil:
		case !t.Obj().Exported():
			return "unexported"
		case pkg != r.pkg:
			name = strings.TrimPrefix(pkg.Path(), path.Dir(module)+"/") + "." + name
		}
		var args []string
		for arg := range t.TypeArgs().Types() {
			args = append(args, r.text(arg))
		}
		return name + bracketed(args)
	default:
		return strings.ReplaceAll(types.TypeString(t, types.RelativeTo(r.pkg)), "interface{}", "any")
	}
}

func (r goReader) signature(s *types.Signature) string {
	list := func(tuple *types.Tuple) (out []string) {
		for v := range tuple.Variables() {
			out = append(out, r.text(v.Type()))
		}
		return out
	}
	in := list(s.Params())
	if s.Variadic() {
		in[len(in)-1] = "..." + strings.TrimPrefix(in[len(in)-1], "[]")
	}
	text := r.typeParams(s.TypeParams()) + "(" + strings.Join(in, ", ") + ")"
	if s.Results().Len() > 0 {
		text += " (" + strings.Join(list(s.Results()), ", ") + ")"
	}
	return text
}

func (r goReader) typeParams(list *types.TypeParamList) string {
	var params []string
	for p := range list.TypeParams() {
		params = append(params, r.text(p)+" "+r.text(p.Constraint()))
	}
	return bracketed(params)
}

func bracketed(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func TestGoGuardCanFail(t *testing.T) {
	const source = `package p
const Limit = 3
type Config struct{ Size int }
func (Config) option() {}
func (c Config) Valid() bool { return true }
type Option interface{ option() }
type Named interface{ Name() string }
func Run[S any](name string, each func(state *S)) {}
`
	read := func(t *testing.T, source string) facts {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		must(t, err)
		pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		must(t, err)
		return goFacts(pkg)
	}
	tryEdits(t, source, read, []edit{
		{"function removed", "func Run", "func run", "func Run"},
		{"parameter changed", "name string", "name []byte", "func Run"},
		{"constraint narrowed", "S any", "S comparable", "func Run"},
		{"field changed", "Size int", "Size int64", "field Config.Size"},
		{"constant changed", "= 3", "= 4", "const Limit"},
		{"receiver made a pointer", "(c Config)", "(c *Config)", "method (Config) Valid"},
		{"no longer an option", "func (Config) option() {}", "", "implements Option"},
		{"interface grown", "Name() string", "Name() string; ID() int", "requires ID"},
		{"sealed interface grown", "type Option interface{ option() }", "type Option interface{ option(); Valid() bool }", ""},
		{"field added", "Size int", "Size int; Name string", ""},
		{"interface added", "const", "type Closer interface{ Close() }\nconst", ""},
		{"parameters renamed", "[S any](name string, each func(state *S))", "[V any](n string, f func(v *V))", ""},
	})
}
