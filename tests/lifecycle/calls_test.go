package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
)

// forever is more milliseconds than any test lasts.
const forever = 3_600_000

// probe is what an entity of the probe worker tells of itself.
type probe struct {
	Value       int    `json:"value"`
	Starts      int    `json:"starts"`
	Stops       int    `json:"stops"`
	StartedBy   string `json:"started_by"`
	StoppedBy   string `json:"stopped_by"`
	ValueAtStop int    `json:"value_at_stop"`
}

func (c *cluster) decode(r *harness.Response) probe {
	c.t.Helper()
	var p probe
	if err := json.Unmarshal([]byte(r.Want(c.t, http.StatusOK).Body), &p); err != nil {
		c.t.Fatal(err)
	}
	return p
}

// add adds one to an entity, which must then have the value.
func (c *cluster) add(id, input string, value int) probe {
	c.t.Helper()
	p := c.decode(c.g.Command("probe", id, "add", input))
	if p.Value != value {
		c.t.Fatalf("%s is %+v, want the value %d", id, p, value)
	}
	return p
}

// addSlowly starts an add that takes so long, and returns once w is running it.
func (c *cluster) addSlowly(w *harness.Worker, id string, millis int) (answer <-chan *harness.Response) {
	c.t.Helper()
	answered := make(chan *harness.Response, 1)
	var running sync.WaitGroup
	running.Go(func() { answered <- c.g.Command("probe", id, "add", fmt.Sprintf(`{"millis":%d}`, millis)) })
	c.t.Cleanup(func() {
		c.g.Kill()
		running.Wait()
	})
	w.AwaitRecord("stalling")
	return answered
}

// awaitGauge waits until a worker's metric is at most limit, and returns it.
func (c *cluster) awaitGauge(w *harness.Worker, name string, limit float64) (value float64) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprint(name, " to fall to ", limit), func(ctx context.Context) error {
		text, err := w.Metrics(ctx)
		if err != nil {
			return err
		}
		var found bool
		value, found = harness.Sum(text, name)
		return expect(found && value <= limit, "%v (reported: %t)", value, found)
	})
	return value
}

// traffic is clients that add to ids in every shard. It fails the test for a
// failed call, a lost or repeated add, or an activation that missed a hook.
type traffic struct {
	c       *cluster
	acked   atomic.Int64
	cancel  context.CancelFunc
	clients sync.WaitGroup

	mu     sync.Mutex
	values map[string]map[int]bool // by id, those returned
	stops  int                     // the most that any id has reported
}

func (c *cluster) startTraffic() *traffic {
	var ids []string
	for covered, n := map[int]bool{}, 0; len(covered) < harness.QuickShards; n++ {
		id := fmt.Sprint("busy-", n)
		if shard := harness.ShardOf(id, harness.QuickShards); !covered[shard] {
			covered[shard], ids = true, append(ids, id)
		}
	}
	return c.startTrafficOn(ids, 4*time.Millisecond)
}

// startTrafficOn has each client pause for up to longestPause between calls.
func (c *cluster) startTrafficOn(ids []string, longestPause time.Duration) *traffic {
	c.t.Helper()
	const clients, pauses = 4, 7
	ctx, cancel := context.WithCancel(context.Background())
	tr := &traffic{c: c, cancel: cancel, values: map[string]map[int]bool{}}
	for client := range clients {
		tr.clients.Go(func() {
			for n := client; ctx.Err() == nil; n++ {
				if err := tr.add(ids[n%len(ids)]); err != nil {
					c.t.Error(err)
					return
				}
				time.Sleep(longestPause * time.Duration(n%pauses) / (pauses - 1))
			}
		})
	}
	c.t.Cleanup(tr.halt)
	tr.awaitMore(2 * len(ids))
	return tr
}

func (tr *traffic) add(id string) error {
	r := tr.c.g.Command("probe", id, "add", "")
	var p probe
	if r.Status != http.StatusOK || json.Unmarshal([]byte(r.Body), &p) != nil {
		return fmt.Errorf("a call failed: %v", r)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.values[id] == nil {
		tr.values[id] = map[int]bool{}
	}
	if tr.values[id][p.Value] {
		return fmt.Errorf("%s returned %d twice", id, p.Value)
	}
	tr.values[id][p.Value], tr.stops = true, max(tr.stops, p.Stops)
	tr.acked.Add(1)
	return expect(p.Starts == p.Stops+1, "%+v from %s, whose hooks did not run in pairs", p, id)
}

func (tr *traffic) awaitMore(n int) {
	tr.c.t.Helper()
	want := tr.acked.Load() + int64(n)
	harness.Eventually(tr.c.t, "more answers", func(context.Context) error {
		return expect(tr.acked.Load() >= want || tr.c.t.Failed(), "%d of %d", tr.acked.Load(), want)
	})
}

func (tr *traffic) halt() {
	tr.cancel()
	tr.clients.Wait()
}

// finish ends the traffic, and holds each entity to the answers that it gave.
func (tr *traffic) finish() {
	tr.c.t.Helper()
	tr.awaitMore(4 * harness.QuickShards)
	tr.halt()
	for id, values := range tr.values {
		tr.c.add(id, "", len(values)+1)
	}
}
