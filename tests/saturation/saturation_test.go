// Package saturation checks that busy handlers cannot cost a worker its lease.
package saturation

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	spinnerPackage = "github.com/shardkeel/shardkeel/tests/saturation/spinner"
	lease          = 5 * time.Second // the default
	// callers is more than any of the dispatchers runs at once on two cores.
	callers = 48
	// rampUp is the time that all calls have to arrive before any spins.
	rampUp = 2 * time.Second
)

// The spinner's types are named for their dispatchers.
var dispatchers = []string{"default", "storage", "cpu"}

func TestMain(m *testing.M) { harness.Main(m) }

// Storage is meant for handlers that block, but here they spin too, as the worst case.
func TestSaturatedDispatchersLoseNoLease(t *testing.T) {
	redistest.Heavy(t)
	if testing.Short() {
		t.Skip("it keeps two cores busy for more than three leases")
	}
	c := harness.New(t, redistest.Start(t), harness.Quick("SHARDKEEL_CALL_TIMEOUT=1m")...)
	g, busy := c.Gateway(), c.WorkerFrom(spinnerPackage, "GOMAXPROCS=2")
	uid := busy.UID()
	// A lease is lost only where another worker judges it.
	c.Worker().UID()
	tables := func() (all []admin.Shard) {
		for _, typ := range dispatchers {
			shards, _ := g.Shards(t.Context(), typ)
			all = append(all, shards...)
		}
		return all
	}
	var before []admin.Shard
	harness.Eventually(t, "the spinner to own its shards", func(context.Context) error {
		before = tables()
		if len(before) < len(dispatchers)*harness.QuickShards || slices.ContainsFunc(before, func(s admin.Shard) bool { return s.Owner != uid }) {
			return fmt.Errorf("the shards are %v", before)
		}
		return nil
	})

	from := time.Now().Add(rampUp)
	until := from.Add(3 * lease)
	input := fmt.Sprintf(`{"from":%q,"until":%q}`, from.Format(time.RFC3339Nano), until.Format(time.RFC3339Nano))
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, typ := range dispatchers {
		for id := range callers {
			calls.Go(func() {
				if r := g.Command(typ, fmt.Sprint(id), "spin", input); r.Status != http.StatusOK {
					t.Errorf("%s %d: %s", typ, id, r)
				}
			})
		}
	}
	harness.Eventually(t, "every dispatcher to have a queue", func(ctx context.Context) error {
		text, err := busy.Metrics(ctx)
		for _, name := range dispatchers {
			if queued, _ := harness.Sum(text, "shardkeel_dispatcher_queued", `dispatcher="`+name+`"`); err == nil && queued == 0 {
				err = fmt.Errorf("%s has none", name)
			}
		}
		return err
	})

	var slowest time.Duration
	for ; time.Now().Before(until); time.Sleep(100 * time.Millisecond) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 2*lease)
		err := busy.Healthy(ctx)
		cancel()
		if err != nil {
			t.Fatalf("/healthz: %v", err)
		}
		slowest = max(slowest, time.Since(began))
	}
	t.Logf("the slowest /healthz took %s", slowest)

	calls.Wait()
	members, err := g.Members(t.Context())
	if err != nil || len(members) != 2 || slices.ContainsFunc(members, func(m admin.Member) bool { return m.Status != "up" }) {
		t.Errorf("the members are %+v, %v", members, err)
	}
	if after := tables(); !slices.Equal(after, before) {
		t.Errorf("shards moved from\n%v to\n%v", before, after)
	}
}
