// Package upgrade_test takes a cluster from the real programs of release 1 to today's.
package upgrade_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const release1 = "c9238f3f26bf30480987723362c17a0ecfdd2d41"

func TestMain(m *testing.M) { harness.Main(m) }

// release is the folder that has a commit's programs, and testdata/diary built with its SDK.
type release string

func buildRelease(t *testing.T, commit string) release {
	if shallow, _ := exec.CommandContext(t.Context(), "git", "rev-parse", "--is-shallow-repository").Output(); string(shallow) == "true\n" {
		t.Skip("a shallow clone has no earlier release")
	}
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "cmd", "diary"), os.DirFS("testdata/diary")))
	archive := filepath.Join(dir, "source.tar")
	for _, args := range [][]string{
		{"git", "-C", "../..", "archive", "-o", archive, commit},
		{"tar", "-C", dir, "-xf", archive},
		// With -trimpath the build cache serves a later run, whose folder is another.
		{"go", "-C", dir, "build", "-buildvcs=false", "-trimpath", "-ldflags=-w", "-o", "bin/", "./cmd/..."},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
		}
	}
	return release(filepath.Join(dir, "bin"))
}

func (r release) spec(program, redisURL string, env ...string) proc.Spec {
	env = append(harness.Quick("SHARDKEEL_REDIS_URL="+redisURL, "SHARDKEEL_NODE_NAME=veteran"), env...)
	return proc.Spec{Name: "old " + program, Path: filepath.Join(string(r), program), Env: env}
}

// gateway starts one, and returns the way to post a command to it. The harness's
// client would hold its answers against today's API.
func (r release) gateway(t *testing.T, redisURL string, env ...string) (_ *harness.Process, post func(path, body string, headers ...string)) {
	p := harness.Start(t, r.spec("gateway", redisURL, env...).AsGateway())
	url := "http://" + p.AwaitRecord("gateway listening").Text("http") + "/v1/entities/"
	return p, func(path, body string, headers ...string) {
		key := rand.Text()
		harness.Eventually(t, "release 1 to take "+path, func(ctx context.Context) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+path, strings.NewReader(body))
			if err != nil {
				return err
			}
			req.Header.Set("Idempotency-Key", key)
			for pair := range slices.Chunk(headers, 2) {
				req.Header.Set(pair[0], pair[1])
			}
			r, err := http.DefaultClient.Do(req)
			if err != nil {
				return err
			}
			defer r.Body.Close()
			if r.StatusCode > http.StatusAccepted {
				return errors.New(r.Status)
			}
			return nil
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUpgradeFromRelease1(t *testing.T) {
	redistest.Heavy(t)
	old := buildRelease(t, release1)
	t.Run("beside its programs", func(t *testing.T) { testBesideOldPrograms(t, old) })
	t.Run("with all that it can store", func(t *testing.T) { testStoredData(t, old) })
}

func testBesideOldPrograms(t *testing.T, old release) {
	t.Parallel()
	redis := redistest.Real(t, redistest.AppendOnly())
	oldWorker := harness.Start(t, old.spec("worker", redis.URL).AsWorker())
	oldGateway, mustPost := old.gateway(t, redis.URL)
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
