package input

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func withBody(body string) string {
	return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body)
}

func resident(t *testing.T, p *harness.Process) int64 {
	size, err := p.ResidentBytes()
	if err != nil {
		t.Skipf("the memory of a process cannot be read here: %v", err)
	}
	return size
}

func TestInputPastEachLimitIsRefusedCheaply(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	_, g, w := start(t, "GOGC=") // the collector as users have it
	g.Command("document", "a", "put", "[0]").WantBody(t, "[0]")

	const put, patch = "POST /v1/entities/document/a/put", "POST /v1/entities/document/a/patch"
	flood := strings.Repeat("x", 64<<20)
	const double = `{"op":"copy","from":"","path":"/-"}`
	mostGrowth := int64(48 << 20)
	if harness.Race {
		mostGrowth *= 8 // for the detector's shadow memory
	}
	for _, c := range []struct {
		name, line, rest string
		status           int
		cause            string
	}{
		{"a declared body", put, "Content-Length: 1099511627776\r\n\r\n", 413, "1048576"},
		{"a chunked body", put, "Transfer-Encoding: chunked\r\n\r\nffffffff\r\n" + flood, 413, "1048576"},
		{"UTF-16 that grows", put, withBody(powerShell(`"` + strings.Repeat("漢", 500_000) + `"`)), 413, "UTF-8"},
		{"depth", put, withBody(strings.Repeat("[", 1<<20)), 400, "deep at byte 64"},
		{"an id", "POST /v1/entities/document/" + flood[:20_000] + "/put", withBody("1"), 400, "512"},
		{"a header", put, "Cookie: " + flood, 431, ""},
		{"many headers", put, strings.Repeat("A: b\r\n", 1<<20), 431, ""},
		{"a query string", put + "?_=" + flood, "\r\n", 431, ""},
		{"a state", patch, withBody(`[{"op":"add","path":"/-","value":"` + flood[:600_000] + `"}` +
			strings.Repeat(`,{"op":"copy","from":"/1","path":"/-"}`, 6) + "]"), 413, "state would have"},
		{"a patch that copies itself", patch, withBody("[" + strings.Repeat(double+",", 20_000) + double + "]"), 413, "split the patch"},
	} {
		t.Run(c.name, func(t *testing.T) {
			gateway, worker, began := resident(t, g.Process), resident(t, w.Process), time.Now()
			status, body := raw(t, g, c.line, c.rest)
			took := time.Since(began)
			if status != c.status || !strings.Contains(body, c.cause) || len(body) > 1000 {
				t.Errorf("got %d %.1000s, want a short %d that mentions %q", status, body, c.status, c.cause)
			}
			gateway, worker = resident(t, g.Process)-gateway, resident(t, w.Process)-worker
			t.Logf("refused in %s; the gateway grew by %d KiB and the worker by %d KiB", took, gateway>>10, worker>>10)
			if took > 10*time.Second || max(gateway, worker) > mostGrowth {
				t.Error("that is too costly")
			}
		})
	}
	g.View("document", "a").WantBody(t, "[0]")

	// The handler has made the result by then, so only the gateway can be spared it.
	t.Run("a result", func(t *testing.T) {
		before := resident(t, g.Process)
		g.Command("parrot", "a", "ramble", fmt.Sprint(call.MaxPayloadBytes)).WantRefusal(t, http.StatusRequestEntityTooLarge, "too_large")
		if grown := resident(t, g.Process) - before; grown > call.MaxPayloadBytes/2 {
			t.Errorf("the gateway grew by %d bytes", grown)
		}
		g.Command("parrot", "a", "say", "1", "If-None-Match", "*").WantBody(t, "1")
	})
}
