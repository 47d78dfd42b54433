package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDownloadsSurviveHandOvers(t *testing.T) {
	ctx, from, to := t.Context(), t.TempDir(), t.TempDir()
	redis := redistest.Real(t)
	programs := harness.New(t, redis, harness.Quick("SHARDKEEL_LEASE_TTL=2s", "DOWNLOADS_FROM="+from, "DOWNLOADS_TO="+to)...)
	nodes := map[string]*harness.Worker{}
	for range 3 {
		w := programs.WorkerFrom("github.com/shardkeel/shardkeel/examples/downloads")
		w.UID()
		nodes[w.Name] = w
	}
	cluster, err := sk.Connect(ctx, sk.Config{RedisURL: redis.URL})
	must(t, err)
	defer cluster.Close()

	// There are more files than may be active, and the first outlasts both hand-overs.
	files := map[FileName][]byte{}
	for i, size := range []int{60*partSize + 7, 1, partSize, partSize + 1, 20 * partSize, 9*partSize - 1} {
		name, data := FileName(fmt.Sprint("file-", i)), make([]byte, size)
		_, _ = rand.Read(data) // It never fails.
		files[name] = data
		must(t, os.WriteFile(filepath.Join(from, string(name)), data, 0o600))
		harness.Eventually(t, "a request to be taken", func(ctx context.Context) error { return request(ctx, cluster, name) })
	}
	for name, code := range map[FileName]string{"missing": "no_such_file", "a/b": "bad_name"} {
		var refusal *sk.Error
		if err := request(ctx, cluster, name); !errors.As(err, &refusal) || refusal.Code != code {
			t.Errorf("a request for %s gave %v, want %s", name, err, code)
		}
	}

	var saved int64
	for _, end := range []func(*harness.Worker){func(w *harness.Worker) { w.Term() }, func(w *harness.Worker) { w.Kill() }} {
		var backlog Backlog
		harness.Eventually(t, "the manager to make progress", func(ctx context.Context) error {
			progress, err := Watch.Get(ctx, cluster, "file-0")
			if err != nil || progress.Saved < saved+3*partSize {
				return fmt.Errorf("got %+v (%w)", progress, err)
			}
			if backlog, err = List.Call(ctx, cluster, sk.None{}); err == nil {
				saved = progress.Saved
			}
			return err
		})
		if len(backlog.Names) == 0 {
			t.Fatal("the downloads ended before the hand-over")
		}
		end(nodes[backlog.Node])
	}

	harness.Eventually(t, "the queue to empty", func(ctx context.Context) error {
		if backlog, err := List.Call(ctx, cluster, sk.None{}); err != nil || len(backlog.Names) > 0 {
			return fmt.Errorf("got %+v (%w)", backlog, err)
		}
		return nil
	})
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(to, string(name))); err != nil || !bytes.Equal(got, want) {
			t.Errorf("the %d bytes of %s differ from the %d served (%v)", len(got), name, len(want), err)
		}
	}
}
