// Package surface holds the public surface to its record in api/.
package surface

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	root   = "../.."
	module = "github.com/shardkeel/shardkeel"
	// requires joins a fact to a demand on whoever uses it. A demand is the
	// reverse of a promise: it may go, but must not come to what exists already.
	requires = " requires "
)

var (
	update        = flag.Bool("update", false, "record additions in api/")
	allowBreaking = flag.Bool("allow-breaking", false, "with -update, record breaking changes too")
)

func TestMain(m *testing.M) { harness.Main(m) }

// facts is a surface: each line says one thing that a user may rely on.
type facts map[string]bool

func (f facts) add(format string, args ...any) string {
	line := fmt.Sprintf(format, args...)
	f[line] = true
	return line
}

func (f facts) sorted() []string { return slices.Sorted(maps.Keys(f)) }

// breaks lists what would stop a user of old from working with now.
func breaks(old, now facts) []string {
	var found []string
	for _, line := range old.sorted() {
		if !now[line] && !strings.Contains(line, requires) {
			found = append(found, "removed or changed: "+line)
		}
	}
	for _, line := range now.sorted() {
		if subject, _, demand := strings.Cut(line, requires); demand && !old[line] && old[subject] {
			found = append(found, "newly required: "+line)
		}
	}
	return found
}

// check compares a surface with the record of that name.
func check(t *testing.T, name string, now facts) {
	t.Helper()
	path := filepath.Join(root, "api", name+".txt")
	text, err := os.ReadFile(path)
	if err != nil && (!*update || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	old := facts{}
	for line := range strings.Lines(string(text)) {
		old[strings.TrimSpace(line)] = true
	}
	switch found := breaks(old, now); {
	case len(now) == 0:
		t.Fatalf("found nothing to compare with api/%s.txt", name)
	case len(found) > 0 && (!*update || !*allowBreaking):
		t.Fatalf("this breaks users of api/%s.txt:\n%s\nIf that is meant, run: go test ./tests/surface -update -allow-breaking",
			name, strings.Join(found, "\n"))
	case *update:
		must(t, os.WriteFile(path, []byte(strings.Join(now.sorted(), "\n")+"\n"), 0o644))
	case !maps.Equal(old, now):
		t.Logf("api/%s.txt lacks additions; to guard them too, run: go test ./tests/surface -update", name)
	}
}

// edit is a change to the source of a surface.
type edit struct {
	name, from, to string
	// want is part of the break that must be reported, or empty if none may be.
	want string
}

func tryEdits(t *testing.T, source string, read func(*testing.T, string) facts, edits []edit) {
	t.Helper()
	old := read(t, source)
	for _, e := range edits {
		t.Run(e.name, func(t *testing.T) {
			if !strings.Contains(source, e.from) {
				t.Fatalf("the source lacks %q", e.from)
			}
			got := strings.Join(breaks(old, read(t, strings.Replace(source, e.from, e.to, 1))), "\n")
			if (got == "") != (e.want == "") || !strings.Contains(got, e.want) {
				t.Errorf("the breaks are %q, want %q", got, e.want)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
