package compose

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	maxImageBytes = 50_000_000
	counters      = 16
	// maxWrites bounds the load on one counter.
	maxWrites = 20_000
)

var gateways = []string{"gateway-1", "gateway-2"}

func TestStack(t *testing.T) {
	s := newStack(t, prebuilt(t)...)
	s.up(3)
	s.awaitOwners(3)
	for i, gateway := range gateways {
		s.public(gateway).Command("counter", "a", "add", `{}`).WantBody(t, fmt.Sprintf(`{"value":%d}`, i+1))
	}
	s.wantConfined()
	s.wantNoRebinding()
	for setting, want := range map[string]string{"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"} {
		if got := s.compose("exec", "-T", "redis", "redis-cli", "config", "get", setting); got != setting+"\n"+want {
			t.Errorf("Redis has %q, want %s", got, want)
		}
	}

	for _, workers := range []int{5, 2} {
		s.up(workers, "--scale", fmt.Sprint("worker=", workers))
		s.awaitOwners(workers)
		s.public("gateway-2").View("counter", "a").WantBody(t, `{"value":2}`)
	}

	acknowledged := s.writeDuring(func() { s.compose("down") })
	if left := s.containers(); len(left) > 0 {
		t.Fatalf("down left %v", left)
	}
	s.up(3)
	client := s.public("gateway-1")
	client.View("counter", "a").WantBody(t, `{"value":2}`)
	total := int64(0)
	for i, n := range acknowledged {
		total += n
		// A writer's last call got no answer, so it may have been applied.
		r := client.View("counter", strconv.Itoa(i)).Want(t, http.StatusOK)
		if r.Body != fmt.Sprintf(`{"value":%d}`, n) && r.Body != fmt.Sprintf(`{"value":%d}`, n+1) {
			t.Errorf("got %v after %d acknowledged writes", r, n)
		}
	}
	t.Logf("%d writes were acknowledged before the stack went down", total)
}

// wantNoRebinding reads as a page does that has pointed its own name at the published ports.
func (s *stack) wantNoRebinding() {
	for port, path := range map[string]string{"8080": "/v1/entities/counter/a", "8081": "/v1/cluster/members"} {
		for host, want := range map[string]int{"page.example": http.StatusForbidden, "gateway-1": http.StatusOK} {
			req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url("gateway-1", port)+path, nil)
			if err != nil {
				s.t.Fatal(err)
			}
			req.Host, req.Close = host+":"+port, true
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				s.t.Fatal(err)
			}
			_ = resp.Body.Close()
			if resp.StatusCode != want {
				s.t.Errorf("%s with the Host %s: got %s, want %d", path, req.Host, resp.Status, want)
			}
		}
	}
}

func TestKeys(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	s := newStack(t, append(prebuilt(t), "WORKERS=1", "SHARDKEEL_API_KEYS=me:"+secret+":write+admin")...)
	s.up(1)
	for _, gateway := range gateways {
		client := s.public(gateway)
		client.Command("counter", "a", "add", `{}`).Want(t, http.StatusUnauthorized)
		client.Command("counter", "a", "add", `{}`, "Authorization", "Bearer "+secret).Want(t, http.StatusOK)
	}
}

// settingsWith returns each service's environment under an overlay, which must add some services.
func settingsWith(t *testing.T, overlay string, added ...string) func(service string) map[string]string {
	var merged struct {
		Services map[string]struct{ Environment map[string]string }
	}
	if err := yaml.Unmarshal([]byte(newStack(t).compose("-f", overlay, "config")), &merged); err != nil {
		t.Fatal(err)
	}
	for _, name := range added {
		if _, ok := merged.Services[name]; !ok {
			t.Errorf("there is no service %s", name)
		}
	}
	return func(service string) map[string]string { return merged.Services[service].Environment }
}

func TestTelemetryOverlay(t *testing.T) {
	settings := settingsWith(t, "telemetry.yaml", "jaeger", "prometheus")
	for _, name := range append([]string{"worker"}, gateways...) {
		if env := settings(name); env["OTEL_EXPORTER_OTLP_ENDPOINT"] == "" || env["SHARDKEEL_REDIS_URL"] == "" {
			t.Errorf("%s has %v, want the settings of both files", name, env)
		}
	}
}

func TestPostgresOverlay(t *testing.T) {
	settings := settingsWith(t, "postgres.yaml", "postgres")
	worker, server := settings("worker"), settings("postgres")
	mirror, err := config.LoadPostgres(worker)
	if err != nil || !strings.HasPrefix(mirror.PostgresURL, "postgres://"+server["POSTGRES_USER"]+"@postgres:") ||
		worker["PGPASSWORD"] != server["POSTGRES_PASSWORD"] || worker["SHARDKEEL_REDIS_URL"] == "" {
		t.Errorf("the worker has %v (%v), and PostgreSQL %v", worker, err, server)
	}
}

func (s *stack) public(gateway string) *harness.Client {
	s.t.Helper()
	return harness.NewClient(s.t, s.url(gateway, "8080"), apitest.Public)
}

// awaitOwners waits until both gateways see that many workers up, each with shards.
func (s *stack) awaitOwners(workers int) {
	s.t.Helper()
	for _, gateway := range gateways {
		admin := proc.Admin{AdminURL: s.url(gateway, "8081")}
		s.await(fmt.Sprint(gateway, " to see ", workers, " owners"), func(ctx context.Context) error {
			members, err := admin.Members(ctx)
			if err != nil {
				return err
			}
			var uids []string
			for _, m := range members {
				if m.Status == "up" && m.Reachable && m.Shards > 0 {
					uids = append(uids, m.UID)
				}
			}
			if len(uids) != workers {
				return fmt.Errorf("the members are %+v", members)
			}
			return admin.Owned(ctx, uids...)
		})
	}
}

// wantConfined asks that no process of the stack be root's, and that the project's images be small.
func (s *stack) wantConfined() {
	s.t.Helper()
	for _, id := range s.containers() {
		_, processes, ok := strings.Cut(s.docker("top", id, "-o", "uid,pid,comm"), "\n")
		if !ok {
			s.t.Errorf("%s has no process", id)
		}
		for line := range strings.Lines(processes) {
			// The runtime is root for a moment, as it starts a health check.
			if fields := strings.Fields(line); fields[0] == "0" && !strings.HasPrefix(fields[2], "runc") {
				s.t.Errorf("%s runs %s as root", id, fields[2])
			}
		}
	}
	for _, name := range []string{"gateway-1", "worker"} {
		s.wantSmall(s.docker("inspect", "-f", "{{.Config.Image}}", s.containers(service(name))[0]))
	}
}

func (s *stack) wantSmall(image string) {
	s.t.Helper()
	size := s.docker("image", "inspect", "-f", "{{.Size}}", image)
	s.t.Logf("%s: %s bytes", image, size)
	if n, err := strconv.Atoi(size); err != nil || n >= maxImageBytes {
		s.t.Errorf("%s has %s bytes, want fewer than %d", image, size, maxImageBytes)
	}
}

// writeDuring adds to each counter, through both gateways, from before event
// until the counter's first failure. It returns how many calls succeeded on each.
func (s *stack) writeDuring(event func()) []int64 {
	s.t.Helper()
	clients := []*harness.Client{s.public(gateways[0]), s.public(gateways[1])}
	acknowledged := make([]int64, counters)
	var over atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer over.Store(true)
	for i := range acknowledged {
		add := func() *harness.Response { return clients[i%2].Command("counter", strconv.Itoa(i), "add", `{}`) }
		add().Want(s.t, http.StatusOK)
		acknowledged[i] = 1
		writers.Go(func() {
			for acknowledged[i] < maxWrites && !over.Load() && add().Status == http.StatusOK {
				acknowledged[i]++
			}
		})
	}
	event()
	return acknowledged
}
