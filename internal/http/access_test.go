package httpapi_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

func withKeys(t *testing.T) httpapi.Options {
	o := httpapi.Options{Loopback: true, Cluster: fakeCluster{
		actions: make(chan string, 100),
		types:   []admin.Type{{Name: "counter", Shape: "sharded", Methods: []admin.Method{{Name: "add", Kind: "command", Public: true}}}},
	}}
	const keys = "r:r-secret:read,w:w-secret:write,w:w-next:write,a:a-secret:admin,all:all-secret:write+admin"
	if err := o.Keys.UnmarshalText([]byte(keys)); err != nil {
		t.Fatal(err)
	}
	return o
}

// eachOperation visits all that the documents describe, so a new route is
// covered at once. The scope is empty where none is needed.
func eachOperation(t *testing.T, o httpapi.Options, visit func(g *gateway, method, path, scope string)) {
	for g, adminAPI := range map[*gateway]bool{servePublic(t, o): false, serveAdmin(t, o): true} {
		doc, err := g.api.Document()
		if err != nil {
			t.Fatal(err)
		}
		for pattern, item := range doc.Paths.Map() {
			if pattern == socketPath {
				continue // it takes no plain request, and has tests of its own
			}
			for method, op := range item.Operations() {
				scope, _, _ := strings.Cut(need(adminAPI, method, pattern), ":")
				if scope == "open" {
					scope = ""
				}
				if (op.Security != nil) != (scope == "") {
					t.Errorf("the document is wrong on whether %s %s needs a key", method, pattern)
				}
				visit(g, method, example.Replace(pattern), scope)
			}
		}
	}
}

func (a answer) wantSuccess(caller any) {
	a.t.Helper()
	if a.status > 299 {
		a.t.Errorf("%s by %v: got %d %s", a.request, caller, a.status, a.body)
	}
}

func TestForeignPagesWithoutKeys(t *testing.T) {
	for _, loopback := range []bool{true, false} {
		o := withKeys(t)
		o.Keys, o.Loopback, o.HostNames = nil, loopback, []string{"devbox", "api.example"}
		eachOperation(t, o, func(g *gateway, method, path, _ string) {
			rebound := loopback || path != "/healthz" && path != "/readyz"
			for header, refused := range map[string]bool{
				"Authorization: Bearer any":    false,
				"Origin: " + g.URL:             false,
				"Sec-Fetch-Site: same-origin":  false,
				"Sec-Fetch-Site: same-site":    method != "GET",
				"Sec-Fetch-Site: cross-site":   method != "GET",
				"Origin: https://page.example": method != "GET",
				"Origin: null":                 method != "GET",
				"Host: LocalHost:1":            false,
				"Host: app.localhost.":         false,
				"Host: [::1]":                  false,
				"Host: [::1]:1":                false,
				"Host: devbox:1":               false,
				"Host: API.example.":           false,
				"Host: page.example:8080":      rebound,
				"Host: localhost.example":      rebound,
				"Host: 127.0.0.1.example":      rebound,
				"Host: a.svc.example":          rebound,
				"Host: sub.api.example":        rebound,
				"Host: gateway-1:8080":         loopback,
				"Host: 10.0.0.5:8080":          loopback,
				"Host: [fd00::5]:8080":         loopback,
				"Host: gateway.shop.svc":       loopback,
				"Host: g.ns.svc.cluster.local": loopback,
				"Host: host.docker.internal":   loopback,
			} {
				tunnelled := strings.HasPrefix(path, "/v1/hooks/") && strings.HasPrefix(header, "Host: ")
				query, headers := exampleAct(path, "", []string{header})
				if a := g.do(method, path+query, exampleBody(path), headers...); refused && !tunnelled {
					a.wantProblem(403, "forbidden", "without API keys")
					g.wantNoCall()
				} else {
					a.wantSuccess(header)
					g.takeCalls()
				}
			}
		})
	}
}

func TestStrangersLearnNoTypes(t *testing.T) {
	o := withKeys(t)
	public, adminAPI := servePublic(t, o), serveAdmin(t, o)
	for _, typ := range []string{"counter", "absent"} {
		path := "/v1/entities/" + typ + "/a/add"
		public.do("POST", path, "{").wantProblem(401, "unauthenticated", "")
		public.do("PUT", path, "").wantHeader("Allow", "GET, HEAD, POST")
		adminAPI.do("GET", "/v1/cluster/types/"+typ+"/shards", "").wantProblem(401, "unauthenticated", "")
	}
	public.do("PUT", add, "", "Authorization: Bearer r-secret").wantHeader("Allow", "POST")
}

func TestRefusalDoesNotWaitForTheBody(t *testing.T) {
	conn, err := net.Dial("tcp", servePublic(t, withKeys(t)).Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n", add)
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 401 ") {
		t.Errorf("got %q, %v, want 401", line, err)
	}
}

func TestARebindingPageCannotWriteBeyondLoopback(t *testing.T) {
	g := servePublic(t, httpapi.Options{})
	g.do("POST", add, "", "Host: page.example:8080", "Origin: http://page.example:8080").wantProblem(403, "forbidden", "web page")
	g.do("POST", add, "", "Host: localhost:8080", "Origin: http://localhost:8080")
	g.called()

	g = servePublic(t, httpapi.Options{HostNames: []string{"api.example"}})
	g.do("POST", add, "", "Host: gateway:8080", "Origin: http://gateway:8080").wantProblem(403, "forbidden", "web page")
	g.do("POST", add, "", "Host: api.example", "Origin: https://api.example").wantSuccess("a page behind a proxy")
	g.called()
}
