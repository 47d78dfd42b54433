package steer

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/tool/backup"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// An export has Redis keep what an erasure removes.
func TestAnErasureOutwaitsAnExport(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"finishes", "dies"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			x, store := start(t, server, "SHARDKEEL_CALL_TIMEOUT=2s"), open(t, server)
			x.order("tenant", "ann", "save", `{"card":%q}`, card)
			copying, goOn, exported := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			go func() {
				_, err := backup.Export(t.Context(), store, io.Discard, backup.ExportOptions{OnLive: func(int, time.Duration) {
					close(copying)
					<-goOn
				}})
				exported <- err
			}()
			select {
			case <-copying:
			case err := <-exported:
				t.Fatal(err)
			}

			erased := make(chan *harness.Response, 1)
			go func() { erased <- x.AdminAPI.Do("POST", tenants+"ann/erase", "") }()
			harness.Eventually(t, "the erasure to wait", func(context.Context) error {
				if r := x.View("tenant", "ann"); !strings.Contains(r.Body, "an export is reading") {
					return io.ErrNoProgress
				}
				return nil
			})
			if len(erased) > 0 || len(server.Holding(card)) == 0 {
				t.Fatal("the export has saved nothing, or the erasure has not waited")
			}
			if end == "dies" {
				store.Close()
				defer close(goOn)
			} else if close(goOn); <-exported != nil {
				t.Error("the export has failed")
			}
			(<-erased).Want(t, 204)
			if keys := server.Holding(card); len(keys) > 0 {
				t.Errorf("the card is left in %q", keys)
			}
		})
	}
}
