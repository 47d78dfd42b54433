package faults

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// A level is something that must not grow with the length of a run.
type level struct {
	name  string
	value float64
	slack float64 // by how much it may exceed its first reading
}

func (l level) String() string { return fmt.Sprintf("%s %.0f;", l.name, l.value) }

const (
	// Pools of connections fill up under faults, and stay full.
	poolSlack     = 12
	heapSlackKiB  = 1024
	redisSlackKiB = 1536 // for the stream of changes, which grows to its limit, and Redis's own statistics
	dataSlackKiB  = 32
	// Each pair of shards may come to have a floor for its sends.
	fieldSlack = harness.QuickShards * harness.QuickShards
)

// levels reads those of the processes that have run throughout, and of Redis.
func (s *soak) levels() []level {
	s.t.Helper()
	all := append(s.processLevels("worker", s.elder.Admin), s.processLevels("gateway", s.gateway(1).Admin)...)
	const script = `local bytes, fields = 0, 0
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  if kind ~= 'stream' then
    bytes = bytes + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
    fields = fields + redis.call(kind == 'hash' and 'HLEN' or 'ZCARD', key)
  end
end
return {bytes, fields}`
	data := s.Redis.MustDo("EVAL", script, 0).([]any)
	var used float64
	_, info, _ := strings.Cut(fmt.Sprint(s.Redis.MustDo("INFO", "memory")), "used_memory:")
	if _, err := fmt.Sscan(info, &used); err != nil {
		s.t.Fatalf("read Redis's used_memory: %v", err)
	}
	return append(all,
		level{"Redis used_memory, KiB", used / 1024, redisSlackKiB},
		level{"Redis keys but the stream, KiB", float64(data[0].(int64)) / 1024, dataSlackKiB},
		level{"Redis fields", float64(data[1].(int64)), fieldSlack})
}

// processLevels takes the heap as the least seen after two collections, which
// empty the pools. The garbage of the scrapes themselves brings them on.
func (s *soak) processLevels(name string, admin proc.Admin) []level {
	s.t.Helper()
	var text string
	read := func(metric string) float64 {
		value, found := harness.Sum(text, metric)
		if !found {
			s.t.Fatalf("the %s has no metric %s", name, metric)
		}
		return value
	}
	heap, first := math.Inf(1), math.Inf(1)
	harness.Eventually(s.t, "the "+name+" to collect its garbage", func(ctx context.Context) (err error) {
		if text, err = plainMetrics(ctx, admin); err != nil {
			return err
		}
		collections := read("go_gc_duration_seconds_count")
		first, heap = min(first, collections), min(heap, read("go_memstats_heap_alloc_bytes"))
		if collections < first+2 {
			return fmt.Errorf("it has done so %v times", collections-first)
		}
		return nil
	})
	return []level{
		{name + " goroutines", read("go_goroutines"), poolSlack},
		{name + " descriptors", read("process_open_fds"), poolSlack},
		{name + " heap, KiB", heap / 1024, heapSlackKiB},
	}
}

// plainMetrics asks for no compression: each pooled compressor would add a megabyte to the heap.
func plainMetrics(ctx context.Context, admin proc.Admin) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, admin.AdminURL+"/metrics", nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

// levelsAtRest waits until every key has expired, and every receipt is dropped.
func (s *soak) levelsAtRest() []level {
	s.t.Helper()
	s.awaitNo("e:", "x:", "m:", "d:", "r:", "k:")
	return s.levels()
}

// wantLevels gives the levels a while to come back, and logs them as a table.
func (s *soak) wantLevels(before []level) {
	s.t.Helper()
	after := s.levelsAtRest()
	risen := func() (names []string) {
		for i, l := range after {
			if l.value > before[i].value+l.slack {
				names = append(names, l.name)
			}
		}
		return names
	}
	for end := time.Now().Add(harness.Patience); len(risen()) > 0 && time.Now().Before(end); after = s.levels() {
		time.Sleep(time.Second)
	}
	table := "\n| at rest | before | after | allowed rise |\n|---|---|---|---|"
	for i, l := range after {
		table += fmt.Sprintf("\n| %s | %.0f | %.0f | %.0f |", l.name, before[i].value, l.value, l.slack)
	}
	if s.t.Log(table); len(risen()) > 0 {
		s.t.Errorf("these are not back at their level: %q", risen())
	}
}
