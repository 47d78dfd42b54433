// Package javascript tests the client in sdk/js, its generated types and the market's page, with Node, tsc
// and Chromium. It runs only with CI=true. SCREENSHOTS names a directory for pictures of the page.
package javascript

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	root          = "../.."
	marketPackage = "github.com/shardkeel/shardkeel/examples/market"
	// localPackage is a worker that hosts the local type scratch.
	localPackage = "github.com/shardkeel/shardkeel/tests/shapes/probe"
	// debianModules is where a Node that is not Debian's finds the package ws.
	debianModules = "NODE_PATH=/usr/share/nodejs"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A project is a user's folder, with the programs of testdata and the installed client.
type project string

func newProject(t *testing.T) project {
	t.Helper()
	p := project(t.TempDir())
	must(t, os.CopyFS(string(p), os.DirFS("testdata")))
	sdk, err := filepath.Abs(root + "/sdk/js")
	must(t, err)
	// With --install-links it is packed and copied, so a file that package.json leaves out is missed.
	p.run(t, nil, "npm", "install", "--offline", "--install-links", "--no-audit", "--cache", t.TempDir(), sdk)
	return p
}

func (p project) run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = string(p), append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
