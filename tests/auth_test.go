//go:build unix

package tests

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// Every secret here holds secretMark, so that one search finds any of them.
const (
	secretMark = "hunter2"
	testKeys   = "viewer:hunter2-r:read,app:hunter2-w:write,ops:hunter2-a:admin"
)

func bearer(suffix string) []string {
	return []string{"Authorization", "Bearer " + secretMark + "-" + suffix}
}

func wantNoSecret(t *testing.T, where, text string) {
	t.Helper()
	if at := strings.Index(text, secretMark); at >= 0 {
		t.Errorf("a secret is in %s: %.200q", where, text[max(at-100, 0):])
	}
}

// tapExports returns settings that export to the collector, and a function for
// all the bytes sent: the collector itself keeps no attributes of spans.
func tapExports(t *testing.T, collector *harness.Collector) (env []string, exported func() string) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT="
	env = collector.Env()
	target, err := url.Parse(strings.TrimPrefix(env[0], endpoint))
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	var mu sync.Mutex
	var all strings.Builder
	tap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		all.Write(body)
		mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(tap.Close)
	env[0] = endpoint + tap.URL
	return env, func() string {
		mu.Lock()
		defer mu.Unlock()
		return all.String()
	}
}

func TestAuthKeysGuardAGatewayAndStaySecret(t *testing.T) {
	t.Parallel()
	collector := harness.NewCollector(t)
	env, exported := tapExports(t, collector)
	c := newCluster(t, append(env, "SHARDKEEL_LOG_LEVEL=debug", "OTEL_TRACES_SAMPLER=always_on")...).Up(1, 1)
	file := filepath.Join(t.TempDir(), "keys")
	if err := os.WriteFile(file, []byte(testKeys+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// Keys count even beside AUTH=none. The last variable is misspelt on purpose.
	g := c.Gateway("SHARDKEEL_API_KEYS_FILE="+file, "SHARDKEEL_AUTH=none", "SHARDKEEL_API_KEY="+testKeys)
	harness.Eventually(t, "the gateway", g.Ready)

	down := "/v1/cluster/members/" + c.Workers[0].UID() + "/down"
	refusals := []*harness.Response{
		add(g, "a").WantRefusal(t, 401, "unauthenticated"),
		add(g, "a", bearer("wrong")...).WantRefusal(t, 401, "unauthenticated"),
		add(g, "a", bearer("r")...).WantRefusal(t, 403, "forbidden"),
		g.View("counter", "a", bearer("a")...).WantRefusal(t, 403, "forbidden"),
		g.Do("GET", "/v1/entities/absent/a?access_token=hunter2-r", "").WantRefusal(t, 401, "unauthenticated"),
		g.View("absent", "a", bearer("r")...).WantRefusal(t, 404, "unknown_type"),
		g.AdminAPI.Do("POST", down, "").WantRefusal(t, 401, "unauthenticated"),
		g.AdminAPI.Do("POST", down, "", bearer("w")...).WantRefusal(t, 403, "forbidden"),
	}
	add(g, "a", bearer("w")...).WantBody(t, value(1))
	g.View("counter", "a", bearer("r")...).WantBody(t, value(1))
	g.AdminAPI.Do("GET", "/v1/cluster/members", "", bearer("a")...).Want(t, 200)
	wantNoSecret(t, "the metrics", g.AdminAPI.Do("GET", "/metrics", "").Want(t, 200).Body)

	// A stop exports what is left.
	g.Term()
	c.Workers[0].Term()
	for _, r := range refusals {
		wantNoSecret(t, "a problem", r.Body)
		harness.Eventually(t, "the trace of a refusal", func(context.Context) error {
			if len(collector.Trace(r.Problem.TraceID)) == 0 {
				return errors.New("no span has arrived")
			}
			return nil
		})
	}
	wantMentions(t, g.Output(), `"caller":"app"`, `"status":401`)
	wantNoSecret(t, "a log", g.Output()+c.Workers[0].Output())
	wantMentions(t, exported(), "unauthenticated")
	wantNoSecret(t, "an export", exported())
}

func TestAuthMistakesStopTheStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "SHARDKEEL_LOG_LEVEL=debug")
	for setting, words := range map[string][]string{
		"SHARDKEEL_HTTP_ADDR=:0":                                 {"SHARDKEEL_HTTP_ADDR", "SHARDKEEL_API_KEYS=", "SHARDKEEL_AUTH=none"},
		"SHARDKEEL_ADMIN_ADDR=0.0.0.0:0":                         {"SHARDKEEL_ADMIN_ADDR", "SHARDKEEL_API_KEYS=", "SHARDKEEL_AUTH=none"},
		"SHARDKEEL_API_KEYS=app:read:hunter2":                    {"SHARDKEEL_API_KEYS", "key 1", "name:secret:scope+scope"},
		"SHARDKEEL_API_KEYS=app:hunter2:write@/cart":             {"key 1", "after the @"},
		"SHARDKEEL_ADMIN_ADDR=:0 SHARDKEEL_API_KEYS=" + testKeys: {"SHARDKEEL_ADMIN_ADDR", "key 1", "16 bytes"},
		"SHARDKEEL_API_KEYS_FILE=" + testKeys:                    {"SHARDKEEL_API_KEYS_FILE"},
	} {
		p := harness.Start(t, c.Spec("gateway", proc.GatewayPackage, strings.Fields(setting)...).AsGateway())
		if code := p.Wait(); code != 1 {
			t.Errorf("with %s the gateway exited with %d", setting, code)
		}
		wantMentions(t, p.Output(), words...)
		wantNoSecret(t, "the error", p.Output())
	}
}

func TestAuthKeysAllowAWildcardAddress(t *testing.T) {
	t.Parallel()
	g := newCluster(t).Gateway("SHARDKEEL_HTTP_ADDR=:0", "SHARDKEEL_API_KEYS=viewer:hunter2-long-enough:read")
	_, port, err := net.SplitHostPort(strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	local := harness.NewClient(t, "http://127.0.0.1:"+port, apitest.Public)
	local.Do("GET", "/openapi.json", "").WantRefusal(t, 401, "unauthenticated")
	local.Do("GET", "/openapi.json", "", bearer("long-enough")...).Want(t, 200)
}

func TestAuthWithoutKeysRefusesForeignPages(t *testing.T) {
	t.Parallel()
	g := newCluster(t).Gateway()
	for client, write := range map[*harness.Client]string{g.Client: "/v1/entities/counter/a/add", g.AdminAPI: "/v1/cluster/members/u/down"} {
		client.Do("POST", write, "", "Origin", "https://page.example").WantRefusal(t, 403, "forbidden")

		req, err := http.NewRequestWithContext(t.Context(), "GET", client.URL+"/openapi.json", nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Host = "page.example"
		resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if resp.StatusCode != http.StatusForbidden {
			t.Errorf("%s answers a foreign Host with %s", client.URL, resp.Status)
		}
	}
}

func TestAuthWithoutKeysAnswersToListedHosts(t *testing.T) {
	t.Parallel()
	g := newCluster(t).Gateway("SHARDKEEL_HTTP_ADDR=:0", "SHARDKEEL_AUTH=none", "SHARDKEEL_ALLOWED_HOSTS=other.example, API.example.")
	_, port, err := net.SplitHostPort(strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	for _, url := range []string{"http://127.0.0.1:" + port, g.AdminURL} {
		for host, refused := range map[string]bool{"api.example:443": false, "page.example": true} {
			req, err := http.NewRequestWithContext(t.Context(), "GET", url+"/openapi.json", nil)
			if err != nil {
				t.Fatal(err)
			}
			req.Host = host
			resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			_ = resp.Body.Close()
			if (resp.StatusCode == http.StatusForbidden) != refused {
				t.Errorf("%s answers the Host %s with %s", url, host, resp.Status)
			}
		}
	}
}

func TestAuthDevNeedsNoAdminKey(t *testing.T) {
	t.Parallel()
	d := startDev(t, t.TempDir(), "SHARDKEEL_API_KEYS=app:hunter2-w:write", "SHARDKEEL_LOG_LEVEL=debug")
	d.Command("counter", "a", "add", "").WantRefusal(t, 401, "unauthenticated")
	d.Command("counter", "a", "add", "", bearer("w")...).WantBody(t, value(1))
	wantMentions(t, d.Output(), "Authorization: Bearer")
	wantNoSecret(t, "the output", d.Output())
}
