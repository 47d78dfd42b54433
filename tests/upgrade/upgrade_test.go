// Package upgrade_test takes a cluster from the real programs of release 1 to today's.
package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const release1 = "c9238f3f26bf30480987723362c17a0ecfdd2d41"

func TestMain(m *testing.M) { harness.Main(m) }

// buildRelease returns the folder that has a commit's gateway and worker.
func buildRelease(t *testing.T, commit string) string {
	if shallow, _ := exec.CommandContext(t.Context(), "git", "rev-parse", "--is-shallow-repository").Output(); string(shallow) == "true\n" {
		t.Skip("a shallow clone has no earlier release")
	}
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	for _, args := range [][]string{
		{"git", "-C", "../..", "archive", "-o", archive, commit},
		{"tar", "-C", dir, "-xf", archive},
		{"go", "-C", dir, "build", "-buildvcs=false", "-ldflags=-w", "-o", "bin/", "./cmd/gateway", "./cmd/worker"},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
		}
	}
	return filepath.Join(dir, "bin")
}

func TestUpgradeFromRelease1(t *testing.T) {
	redistest.Heavy(t)
	bin, redis := buildRelease(t, release1), redistest.Real(t, redistest.AppendOnly())
	old := func(program string) proc.Spec {
		return proc.Spec{Name: "old " + program, Path: filepath.Join(bin, program), Env: harness.Quick("SHARDKEEL_REDIS_URL="+redis.URL, "SHARDKEEL_NODE_NAME=veteran")}
	}
	oldWorker, oldGateway := harness.Start(t, old("worker").AsWorker()), harness.Start(t, old("gateway").AsGateway())
	oldURL := "http://" + oldGateway.AwaitRecord("gateway listening").Text("http")
	post := func(path, body string, headers ...string) error {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, oldURL+"/v1/entities/"+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		for i := 0; i < len(headers); i += 2 {
			req.Header.Set(headers[i], headers[i+1])
		}
		r, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer r.Body.Close()
		if r.StatusCode > http.StatusAccepted {
			return fmt.Errorf("%s: %s", path, r.Status)
		}
		return nil
	}
	mustPost := func(path, body string, headers ...string) {
		harness.Eventually(t, "release 1 to take "+path, func(context.Context) error { return post(path, body, headers...) })
	}
	mustPost("counter/a/add", `{"by":2}`, "Idempotency-Key", "k")
	mustPost("counter/b/add", `{"by":null}`, "Idempotency-Key", "k")

	// The new programs wait beside the old ones, which go on.
	c := harness.New(t, redis, harness.Quick()...)
	g, w := c.Gateway(), c.Worker()
	harness.Eventually(t, "the worker to name whom it waits for", func(context.Context) error {
		if !strings.Contains(w.Output(), "still have a lease: veteran") {
			return errors.New("it has not")
		}
		return nil
	})
	harness.Eventually(t, "the gateway to say why it is not ready", func(context.Context) error {
		if r := g.AdminAPI.Do(http.MethodGet, "/readyz", ""); !strings.Contains(r.Body, "stored format 1") {
			return fmt.Errorf("got %s", r)
		}
		return nil
	})
	mustPost("counter/later/add", `{"by":7}`, "Idempotency-Key", "k", "Prefer", "respond-async", "Shardkeel-Delay", "3s")

	// The frozen worker wakes with that command due, and must not commit it a second time.
	oldWorker.Freeze()
	if code := oldGateway.Wait(); code == 0 {
		t.Error("the old gateway ended with no error")
	}
	c.Settle()
	g.Command("counter", "a", "add", `{"by":2}`, "Idempotency-Key", "k").WantBody(t, `{"value":2}`)
	g.Command("counter", "a", "add", `{"by":3}`, "Idempotency-Key", "k").Want(t, http.StatusUnprocessableEntity)
	g.Command("counter", "b", "add", `{"by":null}`, "Idempotency-Key", "k").WantBody(t, `{"value":1}`)
	oldWorker.Thaw()
	if code := oldWorker.Wait(); code == 0 {
		t.Error("the old worker ended with no error")
	}
	harness.Eventually(t, "the stored command to run", func(context.Context) error {
		if r := g.View("counter", "later"); !strings.Contains(r.Body, `"value"`) {
			return fmt.Errorf("got %s", r)
		}
		return nil
	})
	g.Command("counter", "later", "add", `{"by":1}`).WantBody(t, `{"value":8}`)
}
