package images

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// goLabel marks the Go image, and so every stage that is built on it.
const goLabel = "shardkeel-test=go"

// quickCompile leaves out debug data and inlining, which take a third of the compiler's time.
const quickCompile = "'-gcflags=all=-dwarf=false -l'"

// Go returns a stand-in for the official Go image: this machine's toolchain, and
// the modules that the programs need, already compiled. So a build uses no network
// and takes seconds. The build stages that a test leaves on it go when the test ends.
func Go(t testing.TB) string {
	t.Helper()
	requireDocker(t)
	image, err := warmGoImage()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := output(nil, "docker", "image", "prune", "--force", "--filter", "label="+goLabel); err != nil {
			t.Error(err)
		}
	})
	return image
}

// warmGoImage compiles the dependencies with the flags of the project's Dockerfiles.
func warmGoImage() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	base, err := goImage(root)
	if err != nil {
		return "", err
	}
	packages, err := dependencies(root, "{{if not (and .Module .Module.Main)}}{{.ImportPath}}{{end}}")
	if err != nil {
		return "", err
	}
	command, _ := json.Marshal(append([]string{"go", "build", "-trimpath"}, strings.Fields(packages)...)) // strings always can be
	recipe := fmt.Sprintf("FROM %s\nLABEL %s\nWORKDIR /warm\nCOPY go.mod go.sum ./\nENV CGO_ENABLED=0 GOFLAGS=%q\nRUN %s\n",
		base, goLabel, quickCompile, command)
	return ensure("go-warm", recipe, []string{filepath.Join(root, "go.mod")}, func(tag string) error {
		dir, err := os.MkdirTemp("", "shardkeel-images-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if err := os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte(recipe), 0o644); err != nil {
			return err
		}
		if _, err := output(nil, "cp", filepath.Join(root, "go.mod"), filepath.Join(root, "go.sum"), dir); err != nil {
			return err
		}
		_, err = output(nil, "docker", "build", "--force-rm", "--network=none", "-t", tag, dir)
		return err
	})
}

// dependencies prints each package that the programs are made of.
func dependencies(root, format string) (string, error) {
	return output([]string{"CGO_ENABLED=0"}, "go", "-C", root, "list", "-deps", "-f", format, "./cmd/...")
}

func goImage(root string) (string, error) {
	env, err := output(nil, "go", "env", "GOROOT", "GOMODCACHE")
	if err != nil {
		return "", err
	}
	goroot, cache, _ := strings.Cut(env, "\n")
	modules, err := dependencies(root, "{{with .Module}}{{if not .Main}}{{.Dir}}\n{{.GoMod}}{{end}}{{end}}")
	if err != nil {
		return "", err
	}
	a := assembly{
		name:     "go",
		copies:   map[string]string{certificates: certificates},
		dirs:     map[string]int{"/tmp": 0, "/root": 0},
		settings: []string{"ENV PATH=/usr/local/go/bin HOME=/root GOPATH=/go GOPROXY=off GOTOOLCHAIN=local"},
	}
	trees := map[string]string{"/usr/local/go": goroot}
	for path := range strings.SplitSeq(modules, "\n") {
		below, ok := strings.CutPrefix(path, cache)
		if version, isMod := strings.CutSuffix(below, ".mod"); ok && isMod {
			// Other versions lie there too, and a download of one must not change the image.
			for _, file := range []string{below, version + ".ziphash"} {
				a.copies["/go/pkg/mod"+file] = cache + file
			}
		} else if ok {
			trees["/go/pkg/mod"+below] = path
		}
	}
	for to, from := range trees {
		if err := a.copyTree(to, from, "_test.go", "testdata", ".zip"); err != nil {
			return "", err
		}
	}
	return a.image()
}
