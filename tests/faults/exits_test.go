package faults

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestAMessageThatEndsItsWorkerIsSetAside(t *testing.T) {
	redistest.Heavy(t)
	for _, by := range []string{"timer", "send", "pool"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t, redistest.Start(t), harness.Quick("SHARDKEEL_HEARTBEAT_INTERVAL=100ms")...)
			g, worker := c.Gateway(), c.WorkerFrom(diaryPackage)
			g.AwaitOwned(worker)
			g.Command("diary", "doomed", "doom", fmt.Sprintf(`{"text":%q}`, by)).Want(t, 200)
			deaths := 0
			// A repeating timer's later ticks are set aside without a run.
			want := map[string]int{"timer": 3, "send": 1, "pool": 1}[by]
			for letters := 0; letters < want; {
				harness.Eventually(t, "a death or the dead letters", func(context.Context) error {
					r := g.AdminAPI.Do(http.MethodGet, "/v1/cluster/dead-letters", "")
					letters = strings.Count(r.Body, `"worker_ended"`)
					if letters < want && !worker.Exited() {
						return fmt.Errorf("got %v", r)
					}
					return nil
				})
				if !worker.Exited() {
					continue
				}
				if deaths++; deaths > 4 {
					t.Fatalf("%d workers have ended", deaths)
				}
				worker = c.WorkerFrom(diaryPackage)
			}
			for i := range 20 {
				harness.Eventually(t, "a harmless send", func(context.Context) error {
					if r := g.View("diary", fmt.Sprint("bystander-", i)); !strings.Contains(r.Body, fmt.Sprintf(`[%q]`, by)) {
						return fmt.Errorf("got %v", r)
					}
					return nil
				})
			}
		})
	}
}
