package tests

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	modulePath  = "github.com/shardkeel/shardkeel"
	rootPackage = "."
)

// importLayers is the order of the product's packages: each imports only from
// rows below its own. An entry covers the directories under it too, and those
// may import each other.
var importLayers = [][]string{
	{"cmd"},
	{"internal/tool/cli", "internal/tool/dev", "internal/tool/scaffold", "internal/tool/release"},
	{"builtin", "examples", "shardkeeltest", "shardkeelcontainers"},
	{"internal/node/gateway", "internal/process/program"},
	{"internal/http", "internal/node/remote"},
	{"internal/http/watch", "internal/http/auth", "internal/http/console"},
	{rootPackage},
	{"internal/testhook", "internal/hosthook"},
	{"internal/node", "internal/tool/backup"},
	{"internal/shard", "internal/tool/doctor"},
	{"internal/router", "internal/entity/local"},
	{"internal/singleton"},
	{"internal/entity"},
	{"internal/membership"},
	{"internal/storage/commit", "internal/wire/link", "internal/entity/dispatch"},
	{"internal/store"},
	{"internal/shard/placement", "internal/process/config", "internal/process/telemetry"},
	{"internal/wire/codec", "internal/wire/openapi"},
	{"internal/wire/call", "internal/process/certs", "internal/wire/admin", "internal/storage/memory", "internal/entity/cron", "internal/process/guard", "client"},
}

var (
	// supportPackages may import anything, and no product package imports them.
	supportPackages = []string{"tests", "bench", "internal/testing/redistest", "internal/testing/apitest"}
	// sdkOnlyPackages prove that the public SDK is enough.
	sdkOnlyPackages = []string{"builtin", "examples"}
	// keptFromWorkers must not be linked into a user's worker.
	keptFromWorkers = []string{
		modulePath + "/internal/node/gateway", modulePath + "/internal/http", modulePath + "/internal/tool/dev", modulePath + "/internal/storage/memory",
		modulePath + "/internal/node/remote", "github.com/santhosh-tekuri/jsonschema",
		"github.com/go-chi", "github.com/alicebob/miniredis", "github.com/yuin/gopher-lua",
		"testing", "net/http/httptest", "github.com/getkin/kin-openapi", "github.com/anishathalye/porcupine",
		"github.com/testcontainers", "github.com/stretchr/testify", "go.uber.org/goleak", "pgregory.net/rapid",
	}
)

// listedPackage is a package without its tests, which may import what they like.
type listedPackage struct {
	ImportPath    string
	Imports, Deps []string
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
	cmd := exec.CommandContext(t.Context(), "go", "list", "-e", "-json=ImportPath,Imports,Deps", "./...")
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

// covering returns the entry that path is, or lies under, or else "".
func covering(entries []string, path string) string {
	for _, entry := range entries {
		if path == entry || strings.HasPrefix(path, entry+"/") {
			return entry
		}
	}
	return ""
}

func inModule(path string) (dir string, ok bool) {
	if path == modulePath {
		return rootPackage, true
	}
	return strings.CutPrefix(path, modulePath+"/")
}

func layerOf(dir string) (row int, entry string) {
	for row, entries := range importLayers {
		if entry := covering(entries, dir); entry != "" {
			return row, entry
		}
	}
	return -1, ""
}

// importFault says why the product package in dir may not import path, or "".
func importFault(dir, path string) string {
	target, ours := inModule(path)
	row, entry := layerOf(dir)
	targetRow, targetEntry := layerOf(target)
	switch {
	case strings.HasPrefix(path, "github.com/redis/go-redis/") && entry != "internal/store" && entry != "examples":
		return "only internal/store talks to Redis, and examples for data of their own"
	case !ours:
		return ""
	case covering(supportPackages, target) != "":
		return "that is test support"
	case slices.Contains(sdkOnlyPackages, entry) && strings.HasPrefix(target, "internal/"):
		return "it must use the public SDK alone"
	case entry != targetEntry && targetRow <= row:
		return "imports point down importLayers"
	default:
		return ""
	}
}

func TestImports(t *testing.T) {
	sawRoot := false
	for _, p := range listPackages(t) {
		dir, _ := inModule(p.ImportPath)
		if covering(supportPackages, dir) != "" {
			continue
		}
		if row, _ := layerOf(dir); row < 0 {
			t.Errorf("%s has no place in importLayers", dir)
			continue
		}
		for _, path := range p.Imports {
			if fault := importFault(dir, path); fault != "" {
				t.Errorf("%s imports %s: %s", dir, path, fault)
			}
		}
		if (dir == rootPackage || strings.HasPrefix(dir, "cmd/")) && !slices.Contains(p.Deps, "time/tzdata") {
			t.Errorf("%s carries no zone data, and would need the system's", dir)
		}
		if dir != rootPackage {
			continue
		}
		sawRoot = true
		for _, path := range p.Deps {
			if covering(keptFromWorkers, path) != "" {
				t.Errorf("the SDK depends on %s, which every user's worker would link", path)
			}
		}
	}
	if !sawRoot {
		t.Errorf("go list did not find %s", modulePath)
	}
}

func TestImportRulesCanFail(t *testing.T) {
	for _, c := range [][2]string{
		{"internal/store", modulePath + "/internal/shard"},
		{"internal/wire/link", modulePath + "/internal/storage/commit"},
		{"internal/node", modulePath},
		{rootPackage, modulePath + "/internal/http"},
		{"builtin", modulePath + "/internal/wire/call"},
		{"cmd/worker", modulePath + "/internal/testing/redistest"},
		{"internal/storage/commit", "github.com/redis/go-redis/v9"},
	} {
		if importFault(c[0], c[1]) == "" {
			t.Errorf("%s may import %s", c[0], c[1])
		}
	}
}
