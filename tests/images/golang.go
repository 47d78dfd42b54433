package images

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

// goLabel marks the Go image, and so every stage that is built on it.
const goLabel = "shardkeel-test=go"

// Go returns a stand-in for the official Go image: this machine's toolchain, the
// modules that the programs need, and their compiled packages. So a build uses no
// network and takes seconds. The image is large and changes with the source, so it
// goes when the test ends, with the build stages that the test leaves on it.
func Go(t testing.TB) string {
	t.Helper()
	requireDocker(t)
	image, err := goImage()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, args := range [][]string{{"rmi", image}, {"image", "prune", "--force", "--filter", "label=" + goLabel}} {
			if _, err := output(nil, "docker", args...); err != nil {
				t.Error(err)
			}
		}
	})
	return image
}

// dependencies compiles the programs as the project's Dockerfiles do, and prints
// each package that they are made of.
func dependencies(format string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	return output([]string{"CGO_ENABLED=0"}, "go", "-C", root, "list", "-trimpath", "-tags=grpcnotrace", "-export", "-deps", "-f", format, "./cmd/...")
}

// addCompiled copies the programs' packages from this machine's build cache. Each has
// its archive there, and an entry whose name begins with the first part of its build id.
func addCompiled(a assembly, cache string) error {
	packages, err := dependencies("{{if .Export}}{{.BuildID}} {{.Export}}{{end}}")
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(packages, "\n") {
		id, archive, _ := strings.Cut(line, " ")
		action, _, _ := strings.Cut(id, "/")
		sum, err := base64.RawURLEncoding.DecodeString(action)
		if err != nil {
			return fmt.Errorf("read the build id %q: %w", id, err)
		}
		name := hex.EncodeToString(sum)
		entries, err := filepath.Glob(filepath.Join(cache, name[:2], name+"*-a"))
		if err != nil {
			return err
		}
		for _, file := range append(entries, archive) {
			a.copies["/root/.cache/go-build"+strings.TrimPrefix(file, cache)] = file
		}
	}
	return nil
}

func goImage() (string, error) {
	text, err := output(nil, "go", "env", "-json")
	if err != nil {
		return "", err
	}
	var env map[string]string
	if err := json.Unmarshal([]byte(text), &env); err != nil {
		return "", err
	}
	cache := env["GOMODCACHE"]
	modules, err := dependencies("{{with .Module}}{{if not .Main}}{{.Dir}}\n{{.GoMod}}{{end}}{{end}}")
	if err != nil {
		return "", err
	}
	a := assembly{
		name:   "go",
		copies: map[string]string{certificates: certificates},
		dirs:   map[string]int{"/tmp": 0, "/root": 0},
		settings: []string{
			"LABEL " + goLabel,
			// With other flags, nothing in the cache would be found.
			fmt.Sprintf("ENV PATH=/usr/local/go/bin HOME=/root GOPATH=/go GOPROXY=off GOTOOLCHAIN=local GOFLAGS=%q", env["GOFLAGS"]),
		},
	}
	if err := addCompiled(a, env["GOCACHE"]); err != nil {
		return "", err
	}
	// Docker looks at every file after each step of a build, so only what a build reads goes in.
	for _, file := range []string{"VERSION", "go.env"} {
		a.copies["/usr/local/go/"+file] = filepath.Join(env["GOROOT"], file)
	}
	trees := map[string]string{}
	for _, dir := range []string{"bin", "lib", "pkg", "src"} {
		trees["/usr/local/go/"+dir] = filepath.Join(env["GOROOT"], dir)
	}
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
	maps.DeleteFunc(a.copies, func(path, _ string) bool { return strings.HasPrefix(path, "/usr/local/go/src/cmd/") })
	return a.image()
}
