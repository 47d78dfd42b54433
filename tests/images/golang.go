package images

import (
	"path/filepath"
	"strings"
	"testing"
)

// Go returns a stand-in for the official Go image: this machine's toolchain,
// and the modules that the programs need, so that a build uses no network.
func Go(t testing.TB) string {
	t.Helper()
	requireDocker(t)
	image, err := goImage()
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func goImage() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	env, err := output(nil, "go", "env", "GOROOT", "GOMODCACHE")
	if err != nil {
		return "", err
	}
	goroot, cache, _ := strings.Cut(env, "\n")
	modules, err := output([]string{"CGO_ENABLED=0"}, "go", "-C", root, "list", "-deps", "-f",
		"{{with .Module}}{{if not .Main}}{{.Dir}}\n{{.GoMod}}{{end}}{{end}}", "./cmd/...")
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
		if below, ok := strings.CutPrefix(path, cache); ok {
			// A module's checksums lie beside its .mod file.
			if strings.HasSuffix(below, ".mod") {
				below = filepath.Dir(below)
			}
			trees["/go/pkg/mod"+below] = cache + below
		}
	}
	for to, from := range trees {
		if err := a.copyTree(to, from, "_test.go", "testdata", ".zip", ".lock"); err != nil {
			return "", err
		}
	}
	return a.image()
}
