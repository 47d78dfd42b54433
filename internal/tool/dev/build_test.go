package dev

import (
	"context"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// project is a module in a folder whose name a shell or a glob would misread.
type project struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T, files map[string]string) project {
	p := project{t, filepath.Join(t.TempDir(), "my [own] shop")}
	p.write("go.mod", "module shop\n\ngo 1.26\n")
	for name, text := range files {
		p.write(name, text)
	}
	return p
}

func (p project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// write saves as an editor does, by a rename.
func (p project) write(name, text string) {
	p.t.Helper()
	file := filepath.Join(p.dir, name)
	p.must(os.MkdirAll(filepath.Dir(file), 0o755))
	p.must(os.WriteFile(file+"~", []byte(text), 0o644))
	p.must(os.Rename(file+"~", file))
}

func (p project) builder(pkg string) *builder {
	p.t.Helper()
	b, err := newBuilder(p.t.Context(), filepath.Join(p.dir, pkg), io.Discard)
	p.must(err)
	p.t.Cleanup(func() { p.must(b.close()) })
	return b
}

func TestWhichFilesCount(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{
		"go.mod":             "module shop\n\ngo 1.26\n\nrequire lib v0.0.0\n\nreplace lib => ../lib\n",
		"../lib/go.mod":      "module lib\n",
		"../lib/lib.go":      "package lib\n",
		"cmd/worker/main.go": "package main\nimport (_ \"lib\"; _ \"shop\"; _ \"shop/not/yet\"; _ \"shop/empty\")\n",
		"empty/README":       "",
		"shop.go":            "package shop\nimport \"embed\"\n//go:embed static *.sql all:every .s*\nvar files embed.FS\n",
		"static/a.txt":       "",
	})
	b := p.builder("cmd/worker")
	p.must(b.list(t.Context()))
	for name, counts := range map[string]bool{
		"cmd/worker/main.go": true, "cmd/worker/new.go": true, "shop.go": true, "not/yet/yet.go": true, "empty/e.go": true,
		"go.mod": true, "go.sum": true, "../go.work": true, "../lib/lib.go": true, "../lib/go.mod": true,
		"static/a.txt": true, "static/new/b.txt": true, "new.sql": true, "every/.hidden": true,

		"shop_test.go": false, "README.md": false, "unused/unused.go": false, "static/_draft/c.txt": false,
		".shop.go.swp": false, ".#shop.go": false, "#shop.go#": false, "shop.go~": false, "static/4913": false,
		"every/.a.swp": false, ".shardkeel/embedded.journal": false,
	} {
		before := b.sources.look()
		p.write(name, "// changed\n")
		if changed := !maps.Equal(before, b.sources.look()); changed != counts {
			t.Errorf("saving %s counted as a change: %t", name, changed)
		}
	}
	before := b.sources.look()
	p.must(os.Remove(filepath.Join(p.dir, "shop.go")))
	if maps.Equal(before, b.sources.look()) {
		t.Error("removing a file did not count")
	}
}

func TestBuildsFollowTheSource(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{
		"go.mod":  "modul shop\n",
		"main.go": "package main\nimport \"shop/word\"\nfunc main() { print(word.Word) }\n",
	})
	b, builds, ended := p.builder("."), make(chan build), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { b.run(ctx, builds); close(ended) }()
	defer func() { cancel(); <-ended }()
	next := func() string {
		select {
		case got := <-builds:
			if got.err != nil {
				return got.err.Error()
			}
			out, err := exec.Command(got.program).CombinedOutput()
			p.must(err)
			return string(out)
		case <-time.After(2 * time.Minute):
			return "no build"
		}
	}
	want := func(text string) {
		t.Helper()
		if got := next(); !strings.Contains(got, text) {
			t.Fatalf("got %q, want %q", got, text)
		}
	}
	say := func(word string) { p.write("word/word.go", "package word\nconst Word = "+word+"\n") }

	want("go.mod")
	p.write("go.mod", "module shop\n")
	want("shop/word")
	say("mistake")
	want("undefined: mistake")

	// Until its result is taken, a build is still going on.
	say(`"one"`)
	p.must(poll(ctx, func() (bool, error) {
		programs, err := filepath.Glob(filepath.Join(b.temp, "worker-*"))
		return len(programs) > 0, err
	}))
	say(`"three"`)
	say(`"eleven"`)
	want("one")
	want("eleven")
	select {
	case <-builds:
		t.Error("a burst of saves gave a second build")
	case <-time.After(5 * lookInterval):
	}
}

func TestWhatIsNoWorkerIsRefused(t *testing.T) {
	p := newProject(t, map[string]string{"lib/lib.go": "package lib\n", "cmd/w/main.go": "package main\n"})
	t.Chdir(p.dir)
	for pkg, want := range map[string]string{
		".": "no Go files", "lib": "not package main", "./typo": "neither a folder", "cmd/w/main.go": "is a file", "./...": "exactly one",
	} {
		if _, err := newBuilder(t.Context(), pkg, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", pkg, err, want)
		}
	}
	b, err := newBuilder(t.Context(), "shop/cmd/w", io.Discard)
	p.must(err)
	p.must(b.close())
	if filepath.Base(b.dir) != "w" {
		t.Errorf("the import path led to %s", b.dir)
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := newBuilder(t.Context(), "cmd/w", io.Discard); err == nil || !strings.Contains(err.Error(), "needs Go") {
		t.Errorf("without Go it gave %v", err)
	}
}
