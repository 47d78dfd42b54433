// Package generated_test makes clients from a running cluster's OpenAPI document, and calls with them.
package generated_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const module = "github.com/shardkeel/shardkeel"

func TestMain(m *testing.M) { harness.Main(m) }

// Each client prints a line for each of its calls.
const transcript = `command 4611686018427387905 [255] for you true
unsigned 9223372036854775807 true
replay true
rejection negative_price
query 1
view a
index true 4611686018427387905 1000000000 true a
next false true
count 2
only an index 0
events view
delete true
absent not_found
async done 1
cancel already_started
any [0.10]
singleton true
service "hi"
transaction 4611686018427387905 1 true
step 1 negative_price
start true
signal done 4611686018427387905 ann
run done
late already_ended
both bob
null result done true
`

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func awaitDocument(t *testing.T, g *harness.Gateway, operations ...string) (document string) {
	t.Helper()
	harness.Eventually(t, "the document has the operations", func(context.Context) error {
		document = g.Do("GET", "/openapi.json", "").Body
		for _, id := range operations {
			if !strings.Contains(document, `"`+id+`"`) {
				return fmt.Errorf("it lacks %s", id)
			}
		}
		return nil
	})
	return document
}

func TestGeneratedClients(t *testing.T) {
	redistest.Heavy(t)
	c := harness.New(t, redistest.Start(t), harness.Quick()...).Up(1, 1)
	g := c.Gateways[0]
	printed := run(t, "", harness.Build(t, module+"/cmd/worker"), "--openapi")
	if strings.TrimSpace(printed) != strings.TrimSpace(awaitDocument(t, g, "counter_add", "echo_say")) {
		t.Error("worker --openapi differs from the document of a cluster with that worker alone")
	}

	// The gateway is not restarted for the new type.
	c.WorkerFrom(module + "/tests/generated/shopworker")
	document := awaitDocument(t, g, "cart_add_line", "cart_count_mine", "shelf_query_sizes", "cart_start_run", "anything_start_run")
	if strings.Contains(document, "cart_audit") || strings.Contains(document, "cart_query_secret") || strings.Contains(document, "cart_signal_secret") {
		t.Error("the document has a method, an index or a signal that is not public")
	}
	t.Run("lint", func(t *testing.T) {
		if err := lint(t, document); err != nil {
			t.Error(err)
		}
	})

	for _, generator := range []struct {
		tool, dir, want string
		args            []string
	}{
		{"oapi-codegen", "oapi", transcript, nil},
		// Its client reads a response to the end, which a stream does not have.
		{"ogen", "ogen", strings.Replace(transcript, "events view\n", "", 1), []string{"-package", "main", "-target", "."}},
	} {
		t.Run(generator.tool, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(generator.tool); err != nil {
				redistest.Missing(t, generator.tool+" is not on the PATH; .ci/run installs it")
			}
			// The clients are a module of their own, which keeps ogen out of go.mod.
			root := t.TempDir()
			if err := os.CopyFS(root, os.DirFS("testdata/clients")); err != nil {
				t.Fatal(err)
			}
			dir := filepath.Join(root, generator.dir)
			if err := os.WriteFile(filepath.Join(dir, "openapi.json"), []byte(document), 0o600); err != nil {
				t.Fatal(err)
			}
			run(t, dir, generator.tool, append(generator.args, "-config", "config.yaml", "openapi.json")...)
			run(t, dir, "env", "CGO_ENABLED=0", "go", "build", "-o", "client", ".")
			if got := run(t, dir, filepath.Join(dir, "client"), g.URL); got != generator.want {
				t.Errorf("the client printed\n%s\nwant\n%s", got, generator.want)
			}
		})
	}
}
