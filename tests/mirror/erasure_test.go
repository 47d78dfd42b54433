package mirror

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/pgtest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

func TestAnErasedCardIsInNoKeyExportOrTable(t *testing.T) {
	t.Parallel()
	const shop, marker = "github.com/shardkeel/shardkeel/tests/steer/shop/worker", "bad-4242424242"
	db, redis := newDatabase(t, pgtest.Real(t), ""), redistest.Real(t)
	c := harness.New(t, redis)
	g := c.Gateway()
	c.WorkerFrom(shop)
	c.WorkerFrom(shop)
	c.Worker("SHARDKEEL_BUILTINS=none", "SHARDKEEL_POSTGRES_URL="+db.url, "SHARDKEEL_POSTGRES_TYPES=tenant")
	c.Settle()
	const mirrored = `SELECT count(*) FROM (SELECT t::text FROM shardkeel.tenant t UNION ALL SELECT r::text FROM shardkeel."tenant$rows" r
		UNION ALL SELECT e::text FROM shardkeel."tenant$events" e) AS everything(line) WHERE line LIKE '%` + marker + `%'`
	export := func() string {
		file := filepath.Join(t.TempDir(), "export")
		run(t, []string{"SHARDKEEL_REDIS_URL=" + redis.URL}, harness.Build(t, proc.CLIPackage), "export", file)
		text, err := os.ReadFile(file)
		must(t, err)
		return string(text)
	}

	// The load has other cards, and goes to the erased id too.
	var over atomic.Bool
	var load sync.WaitGroup
	var calls atomic.Int64
	defer load.Wait()
	defer over.Store(true)
	for n := range 6 {
		load.Go(func() {
			for i := 0; !over.Load(); i++ {
				id := []string{"ann", fmt.Sprint("t", i%50)}[min(i%4, 1)]
				typ, method, body := "tenant", "save", fmt.Sprintf(`{"card":"good","to":%q}`, id)
				if n%2 == 0 {
					typ, method, id = "clerk", "pass", fmt.Sprint("c", n)
				} else if id == "ann" {
					method = "do"
				}
				if r := g.Command(typ, id, method, body, "Idempotency-Key", random(20)); r.Status != 200 && r.Status != 429 {
					t.Errorf("a call has failed: %v", r)
					return
				}
				calls.Add(1)
			}
		})
	}
	scatter := func() {
		card := fmt.Sprintf(`"card":%q`, marker)
		g.Command("tenant", "ann", "save", "{"+card+"}", "Idempotency-Key", random(20)).Want(t, 200)
		g.Command("tenant", "ann", "save", "{"+card+"}", "Prefer", "respond-async").Want(t, 202)
		g.AdminAPI.Do("POST", "/v1/cluster/types/tenant/entities/ann/commands/bill", "{"+card+"}").Want(t, 200)
		for _, how := range []string{"", "later", "transaction", "reject", "fail"} {
			g.Command("clerk", "c0", "pass", fmt.Sprintf(`{"how":%q,"to":"ann",%s}`, how, card)).Want(t, 200)
		}
	}
	scatter()
	harness.Eventually(t, "the load, and the card in the mirror", func(ctx context.Context) error {
		if rows, err := pgtest.Query(ctx, db.url, mirrored); err != nil || rows[0] == "0" || calls.Load() < 500 {
			return fmt.Errorf("%d calls, and the rows %v: %w", calls.Load(), rows, err)
		}
		return nil
	})
	// So the feed keeps the next changes.
	g.AdminAPI.Do("POST", "/v1/cluster/consumers/postgres/pause", "").Want(t, 202)
	scatter()
	if len(redis.Holding(marker)) < 3 || !strings.Contains(export(), marker) {
		t.Fatalf("the card is only in %q", redis.Holding(marker))
	}

	g.AdminAPI.Do("POST", "/v1/cluster/types/tenant/entities/ann/erase?force=true", "").Want(t, 204)
	if keys := redis.Holding(marker); len(keys) > 0 || strings.Contains(export(), marker) {
		t.Errorf("the card is left in the export, or in the keys %q", keys)
	}
	g.AdminAPI.Do("POST", "/v1/cluster/consumers/postgres/resume", "").Want(t, 202)
	over.Store(true)
	awaitStatus(t, g, "live", "")
	db.want(mirrored, "0")
	if keys := redis.Holding(marker); len(keys) > 0 {
		t.Errorf("the card has come back in %q", keys)
	}
}
