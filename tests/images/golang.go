package images

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/tool/scaffold"
)

// goLabel marks the Go image, and so every stage that is built on it.
const goLabel = "shardkeel-test=go"

// Go returns a stand-in for the official Go image: this machine's toolchain, the
// packages that the programs need, and those compiled. So a build uses no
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

// compiled is what "go list" says of a package.
type compiled struct {
	Dir, BuildID, Export string
	EmbedFiles           []string
	Module               *struct{ GoMod string }
}

// dependencies compiles some programs as the project's Dockerfiles do, and lists the packages that they are made of.
func dependencies(dir, programs string) (packages []compiled, _ error) {
	text, err := output([]string{"CGO_ENABLED=0", "GOWORK=off"}, "go", "-C", dir, "list", "-trimpath", "-buildvcs=false", "-tags=grpcnotrace",
		"-export", "-deps", "-json=Dir,BuildID,Export,EmbedFiles,Module", programs)
	if err != nil {
		return nil, err
	}
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var p compiled
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	return packages, nil
}

// allDependencies has those of the project's programs and of a user's worker, for which the SDK is compiled anew.
func allDependencies() ([]compiled, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	project, err := os.MkdirTemp("", "shardkeel-project-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(project) }()
	if err := scaffold.Write(context.Background(), project, scaffold.Options{SDK: root}); err != nil {
		return nil, err
	}
	ours, err := dependencies(root, "./cmd/...")
	if err != nil {
		return nil, err
	}
	users, err := dependencies(project, ".")
	return append(ours, users...), err
}

// addCompiled copies a package from this machine's build cache. It has its archive
// there, and an entry whose name begins with the first part of its build id.
func (a assembly) addCompiled(p compiled, cache string) error {
	if p.Export == "" {
		return nil
	}
	action, _, _ := strings.Cut(p.BuildID, "/")
	sum, err := base64.RawURLEncoding.DecodeString(action)
	if err != nil {
		return fmt.Errorf("read the build id %q: %w", p.BuildID, err)
	}
	name := hex.EncodeToString(sum)
	entries, err := filepath.Glob(filepath.Join(cache, name[:2], name+"*-a"))
	for _, file := range append(entries, p.Export) {
		a.copies["/root/.cache/go-build"+strings.TrimPrefix(file, cache)] = file
	}
	return err
}

// sources returns the files that the go command reads to find a package in its cache.
func sources(p compiled) (files []string, _ error) {
	entries, err := os.ReadDir(p.Dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && !strings.HasSuffix(entry.Name(), "_test.go") {
			files = append(files, filepath.Join(p.Dir, entry.Name()))
		}
	}
	for _, name := range p.EmbedFiles {
		files = append(files, filepath.Join(p.Dir, name))
	}
	if p.Module != nil {
		files = append(files, p.Module.GoMod, strings.TrimSuffix(p.Module.GoMod, ".mod")+".ziphash")
	}
	return files, err
}

// Docker looks at every file after each step of a build, so only what a build reads goes in.
func goImage() (string, error) {
	text, err := output(nil, "go", "env", "-json")
	if err != nil {
		return "", err
	}
	var env map[string]string
	if err := json.Unmarshal([]byte(text), &env); err != nil {
		return "", err
	}
	packages, err := allDependencies()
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
	tools := "pkg/tool/" + env["GOHOSTOS"] + "_" + env["GOHOSTARCH"]
	for _, file := range []string{"VERSION", "go.env", "bin/go", "src/go.mod", "src/vendor/modules.txt", tools + "/asm", tools + "/compile", tools + "/link"} {
		a.copies["/usr/local/go/"+file] = filepath.Join(env["GOROOT"], file)
	}
	for _, p := range packages {
		if err := a.addCompiled(p, env["GOCACHE"]); err != nil {
			return "", err
		}
		from, to := env["GOROOT"], "/usr/local/go"
		if p.Module != nil {
			from, to = env["GOMODCACHE"], "/go/pkg/mod"
		}
		if !strings.HasPrefix(p.Dir, from+"/") {
			continue // a build's context has it
		}
		files, err := sources(p)
		if err != nil {
			return "", err
		}
		for _, file := range files {
			a.copies[to+strings.TrimPrefix(file, from)] = file
		}
	}
	tag := "shardkeel-test-go:" + strings.ToLower(rand.Text())
	return tag, a.create(tag)
}
