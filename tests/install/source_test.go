//go:build linux

package install

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const module = "github.com/shardkeel/shardkeel"

// source is a git repository made from the working tree, which stands in for
// the module's public one.
type source struct {
	dir, version string
	env          []string
}

func newSource(t *testing.T) *source {
	t.Helper()
	s := &source{dir: t.TempDir()}
	s.env = append(os.Environ(),
		// Nothing is fetched: dependencies come from the module cache, and git reads only files.
		"GOPROXY=off", "GOSUMDB=off", "GOPRIVATE="+module, "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file",
		"GOWORK=off", "GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=false", "CGO_ENABLED=0",
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+s.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	for name := range strings.SplitSeq(s.run(t, "../..", "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if name == "" {
			continue
		}
		content, err := os.ReadFile(filepath.Join("../..", name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // deleted, and not yet committed
		}
		must(t, err)
		path := filepath.Join(s.dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, content, 0o644))
	}
	s.run(t, s.dir, "git", "init", "-q")
	s.run(t, s.dir, "git", "add", ".")
	s.run(t, s.dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Copy the working tree")
	// The go command trusts a version never to change, so it is named after its content.
	s.version = "0.0.1-tree" + s.run(t, s.dir, "git", "write-tree")[:12]
	s.run(t, s.dir, "git", "tag", "v"+s.version)
	return s
}

// run returns what a command printed, and fails the test if the command fails.
func (s *source) run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, s.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// forget removes what installing this version adds to the module cache. Left
// there, it would pass for a published one.
func (s *source) forget(t *testing.T, cache string) {
	t.Helper()
	tree, downloads := filepath.Join(cache, module+"@v"+s.version), filepath.Join(cache, "cache/download", module, "@v")
	_ = filepath.WalkDir(tree, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			err = os.Chmod(path, 0o755) // the cache is read-only
		}
		return err
	})
	added := append(glob(t, downloads, "v"+s.version+".*"), tree, filepath.Join(downloads, "list"))
	for _, info := range glob(t, cache, "cache/vcs/*.info") {
		if origin, _ := os.ReadFile(info); bytes.HasSuffix(origin, []byte(module)) {
			clone := strings.TrimSuffix(info, ".info")
			added = append(added, clone, clone+".lock", info)
		}
	}
	for _, path := range added {
		must(t, os.RemoveAll(path))
	}
	// Remove takes only empty directories.
	for _, dir := range []string{downloads, filepath.Dir(tree)} {
		for os.Remove(dir) == nil {
			dir = filepath.Dir(dir)
		}
	}
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return paths
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
