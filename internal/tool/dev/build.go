package dev

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
)

// lookInterval is the time between two looks at the sources. A build begins once two agree.
const lookInterval = 200 * time.Millisecond

// builder builds the user's worker whenever its sources have changed.
type builder struct {
	name    string // as the user gave it
	dir     string // the main package's folder, absolute
	temp    string
	close   func() error
	out     io.Writer
	sources sources
	count   int
}

// build is a program, which its receiver removes, or the reason why there is none.
type build struct {
	program string
	err     error
}

// newBuilder refuses what is not a worker's package. A package that merely does not
// compile passes, since an edit will mend it.
func newBuilder(ctx context.Context, pkg string, out io.Writer) (_ *builder, err error) {
	if _, err := exec.LookPath("go"); err != nil {
		return nil, fmt.Errorf("building %s needs Go: %w", pkg, err)
	}
	b := &builder{name: pkg, out: out}
	if b.dir, err = b.locate(ctx); err != nil {
		return nil, fmt.Errorf("%w\nName the folder of your worker's main package, such as . or ./cmd/worker", err)
	}
	b.sources = newSources(b.dir)
	b.temp, b.close, err = tempDir()
	return b, err
}

func (b *builder) locate(ctx context.Context) (string, error) {
	dir := b.name
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is a file", b.name)
	} else if err != nil {
		found, err := b.goCommand(ctx, "", "list", "-find", "-f", "{{.Dir}}", "--", b.name)
		if err != nil {
			return "", fmt.Errorf("%s is neither a folder nor a package: %w", b.name, err)
		}
		if dir = strings.TrimSpace(string(found)); dir == "" || strings.Contains(dir, "\n") {
			return "", fmt.Errorf("%s does not match exactly one package", b.name)
		}
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if len(sources{{dir: dir}: true}.look()) == 0 {
		return "", fmt.Errorf("%s has no Go files", dir)
	}
	// If this fails, so will the build, which then says why.
	name, _ := b.goCommand(ctx, dir, "list", "-find", "-f", "{{.Name}}", ".")
	return dir, checkMain(b.name, strings.TrimSpace(string(name)))
}

// checkMain is needed because "go build -o" gladly writes an archive of any other package.
func checkMain(pkg, name string) error {
	if name != "" && name != "main" {
		return fmt.Errorf("%s is package %s, not package main", pkg, name)
	}
	return nil
}

// run builds at once, and then after each change, until ctx ends. The sources are
// noted before a build, so whatever is saved during it leads to one more.
func (b *builder) run(ctx context.Context, builds chan<- build) {
	for before := b.sources.look(); ctx.Err() == nil; {
		_, _ = fmt.Fprintf(b.out, "dev: building %s\n", b.name)
		known := b.sources
		err := b.list(ctx)
		built := b.sources.look()
		if !maps.Equal(before, known.look()) {
			built = nil // the list may lack an import that was added meanwhile
		}
		result := build{err: err}
		if err == nil {
			result = b.compile(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		select {
		case builds <- result:
			before = b.awaitChange(ctx, built)
		case <-ctx.Done():
		}
	}
}

// awaitChange returns the sources once they differ from built and have come to rest.
func (b *builder) awaitChange(ctx context.Context, built snapshot) snapshot {
	last := b.sources.look()
	for pause.For(ctx, lookInterval) {
		now := b.sources.look()
		if maps.Equal(now, last) && !maps.Equal(now, built) {
			break
		}
		last = now
	}
	return last
}

// list asks the go command for the sources. If that fails, they stay as they were.
func (b *builder) list(ctx context.Context) error {
	root, pkg := b.inModule()
	text, err := b.goCommand(ctx, root, "list", "-e", "-deps", "-buildvcs=false", "-json="+goPackageFields, pkg)
	if err != nil {
		return err
	}
	var packages []goPackage
	var last goPackage // the one that was asked for
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		last = goPackage{}
		if err := decoder.Decode(&last); err != nil {
			return fmt.Errorf("read what go list printed: %w", err)
		}
		packages = append(packages, last)
	}
	b.sources = newSources(b.dir)
	b.sources.add(packages)
	return checkMain(b.name, last.Name)
}

// compile gives each build a file of its own, since the last one is still running.
func (b *builder) compile(ctx context.Context) build {
	b.count++
	program := filepath.Join(b.temp, fmt.Sprintf("worker-%d%s", b.count, programSuffix))
	root, pkg := b.inModule()
	if _, err := b.goCommand(ctx, root, "build", "-buildvcs=false", "-o", program, pkg); err != nil {
		return build{err: err}
	}
	return build{program: program}
}

// inModule names the package from its module's root, to which the paths in errors are then relative.
func (b *builder) inModule() (root, pkg string) {
	dirs := ancestors(b.dir)
	root = dirs[max(0, slices.IndexFunc(dirs, func(dir string) bool { return holds(dir, "go.mod") }))]
	return root, "./" + strings.TrimLeft(filepath.ToSlash(strings.TrimPrefix(b.dir, root)), "/")
}

// goCommand returns the go command's output, or its complaint as the error.
func (b *builder) goCommand(ctx context.Context, dir string, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if b.temp != "" {
		// A go command that is killed leaves its work behind.
		cmd.Env = append(cmd.Environ(), "GOTMPDIR="+b.temp)
	}
	exited := make(chan struct{})
	if err := runChild(cmd, ties{orphaned: syscall.SIGKILL}, func() { close(exited) }); err != nil {
		return nil, fmt.Errorf("run go %s: %w", args[0], err)
	}
	<-exited
	switch complaint := strings.TrimSpace(stderr.String()); {
	case cmd.ProcessState.Success():
		return stdout.Bytes(), nil
	case complaint != "":
		return nil, errors.New(complaint)
	default:
		return nil, fmt.Errorf("go %s stopped (%s)", args[0], cmd.ProcessState)
	}
}
