package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const modulePath = "github.com/shardkeel/shardkeel"

// Packages are named as in mayImport.
var (
	// supportTrees may import anything. No rule may name a package in them.
	supportTrees = []string{"./tests", "./bench", "testing", "storage/storagetest"}
	// sdkOnlyTrees prove that the public SDK is enough.
	sdkOnlyTrees = []string{"./builtin", "./examples"}
	// purePackages have no lock, goroutine, clock or I/O.
	purePackages = []string{"changefeed/progress", "entity/outbox", "entity/timers", "entity/dedupe", "entity/eventlog", "entity/cron", "entity/table", "entity/index", "shard/placement", "storage/record", "workflow/run"}
	// keptFromWorkers must not be linked into a user's worker.
	keptFromWorkers = []string{
		modulePath + "/internal/node/gateway", modulePath + "/internal/node/remote", modulePath + "/internal/http", modulePath + "/internal/tool/dev",
		modulePath + "/internal/storage/memory", modulePath + "/internal/wire/link/memnet", modulePath + "/internal/testing",
		"github.com/santhosh-tekuri/jsonschema", "github.com/go-chi", "github.com/alicebob/miniredis", "github.com/yuin/gopher-lua",
		"testing", "net/http/httptest", "github.com/getkin/kin-openapi", "github.com/anishathalye/porcupine",
		"github.com/jackc", "github.com/testcontainers", "github.com/stretchr/testify", "go.uber.org/goleak", "pgregory.net/rapid",
	}

	impureTrees = []string{"sync", "context", "os", "net", "log", "syscall", "io/ioutil"}
	// pureParts has the names that a pure package may use of an import that is not pure as a whole.
	pureParts = map[string]*regexp.Regexp{
		"sync/atomic":                          regexp.MustCompile(`.`),
		"net/http":                             regexp.MustCompile(`^Status`),
		modulePath + "/internal/process/pause": regexp.MustCompile(`^(Backoff|Doubling)$`),
	}
	readsClock = regexp.MustCompile(`^(Now|Since|Until|After.*|Sleep|NewTimer|NewTicker|Tick)$`)
)

// listedPackage is a package without its tests, which may import what they like.
type listedPackage struct {
	ImportPath, Dir        string
	GoFiles, Imports, Deps []string
}

func listPackages(t *testing.T) []listedPackage {
	t.Helper()
	// The test cache does not see what go list reads. Looking at the files here
	// makes a changed import run the test again.
	err := filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != ".." && strings.HasPrefix(d.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", "list", "-e", "-json=ImportPath,Dir,GoFiles,Imports,Deps", "./...")
	cmd.Dir, cmd.Stderr = "..", &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	var packages []listedPackage
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listedPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	return packages
}

func inTrees(trees []string, path string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return path == tree || strings.HasPrefix(path, tree+"/") })
}

// ruleName returns a package's name in mayImport, or "" for one of another module.
func ruleName(importPath string) string {
	if !inTrees([]string{modulePath}, importPath) {
		return ""
	}
	return strings.TrimPrefix("."+strings.TrimPrefix(importPath, modulePath), "./internal/")
}

// importFault says why a package of the product may not import another, or "".
func importFault(name, importPath string) string {
	rule, ruled := mayImport[name]
	target := ruleName(importPath)
	switch {
	case !ruled:
		return "it has no rule in mayImport"
	case strings.HasPrefix(importPath, "github.com/redis/go-redis/") && name != "storage/redis" && !inTrees([]string{"./examples"}, name):
		return "only storage/redis talks to Redis, and examples for data of their own"
	case target == "":
		return ""
	case inTrees(supportTrees, target):
		return "that is test support"
	case inTrees(sdkOnlyTrees, name) && !strings.HasPrefix(target, "."):
		return "it must use the public SDK alone"
	case !slices.Contains(strings.Fields(rule), target):
		return "its rule in mayImport does not list that"
	}
	return ""
}

// impurities lists what a file of a pure package must not have. src is as for parser.ParseFile.
func impurities(t *testing.T, filename string, src any) (found []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), filename, src, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	imported := map[string]string{}
	for _, spec := range file.Imports {
		importPath, _ := strconv.Unquote(spec.Path.Value) // it has parsed
		name := path.Base(importPath)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		imported[name] = importPath
		if name == "." || inTrees(impureTrees, importPath) && pureParts[importPath] == nil {
			found = append(found, "imports "+importPath)
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			found = append(found, "starts a goroutine")
		case *ast.SelectorExpr:
			from, name := imported[fmt.Sprint(node.X)], node.Sel.Name
			if parts := pureParts[from]; parts != nil && !parts.MatchString(name) || from == "time" && readsClock.MatchString(name) {
				found = append(found, "uses "+from+"."+name)
			}
		}
	}
	return found
}

func TestImports(t *testing.T) {
	listed := map[string]listedPackage{}
	for _, p := range listPackages(t) {
		name := ruleName(p.ImportPath)
		if inTrees(supportTrees, name) {
			continue
		}
		listed[name] = p
		if _, ruled := mayImport[name]; !ruled {
			t.Errorf("%s has no rule in mayImport", name)
			continue
		}
		for _, importPath := range p.Imports {
			if fault := importFault(name, importPath); fault != "" {
				t.Errorf("%s imports %s: %s", name, importPath, fault)
			}
		}
		if (name == "." || strings.HasPrefix(name, "./cmd/")) && !slices.Contains(p.Deps, "time/tzdata") {
			t.Errorf("%s carries no zone data, and would need the system's", name)
		}
		// A package below a pure one is held to the same, or the impure part could move there.
		for i := 0; inTrees(purePackages, name) && i < len(p.GoFiles); i++ {
			for _, impurity := range impurities(t, filepath.Join(p.Dir, p.GoFiles[i]), nil) {
				t.Errorf("%s must be pure, and %s %s", name, p.GoFiles[i], impurity)
			}
		}
	}
	for name := range mayImport {
		if _, exists := listed[name]; !exists {
			t.Errorf("mayImport has a rule for %s, which is no package", name)
		}
	}
	for _, dep := range listed["."].Deps {
		if inTrees(keptFromWorkers, dep) {
			t.Errorf("the SDK depends on %s, which every user's worker would link", dep)
		}
	}
}

func TestImportRulesCanFail(t *testing.T) {
	const internal, goRedis = modulePath + "/internal/", "github.com/redis/go-redis/v9"
	for _, c := range [][2]string{
		{"storage/redis", internal + "shard"},
		{"node/worker", modulePath},
		{".", internal + "http"},
		{"./builtin", internal + "wire/call"},
		{"./cmd/worker", internal + "testing/redistest"},
		{"storage/commit", goRedis},
		// A nested package has none of its parent's rights, and is not covered by a right to import its parent.
		{"storage/redis/nested", goRedis},
		{"entity/nested", "fmt"},
		{"entity/outbox", internal + "entity"},
		{"entity/outbox", internal + "storage/commit"},
		{"entity", internal + "storage/redis"},
	} {
		if importFault(c[0], c[1]) == "" {
			t.Errorf("%s may import %s", c[0], c[1])
		}
	}
	for src, pure := range map[string]bool{
		`import "sync"`:                                false,
		`import "log/slog"`:                            false,
		`import "os/exec"`:                             false,
		`import . "time"`:                              false,
		`import clock "time"; var now = clock.Now`:     false,
		`import "time"; var _ = time.AfterFunc(0, f)`:  false,
		`import "net/http"; var _ = http.Get`:          false,
		`func f() { go f() }`:                          false,
		`import "net/http"; var _ = http.StatusOK`:     true,
		`import "sync/atomic"; var _ atomic.Int64`:     true,
		`import "time"; var _ = time.Unix(0, 0).After`: true,
	} {
		if found := impurities(t, "p.go", "package p; "+src); (len(found) == 0) != pure {
			t.Errorf("%s: found %q", src, found)
		}
	}
}
