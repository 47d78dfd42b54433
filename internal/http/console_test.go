package httpapi_test

import (
	"testing"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/http/console"
)

func TestConsoleFiles(t *testing.T) {
	g := serveAdmin(t, withKeys(t))
	g.do("GET", "/", "").wantHeader("Content-Security-Policy", console.Policy).wantHeader("Content-Type", "text/html; charset=utf-8")
	g.do("GET", "/console/main.js", "").wantHeader("Content-Type", "text/javascript; charset=utf-8")
	g.do("GET", "/console/..%2Fconsole.go", "").wantProblem(404, "not_found", "no such file")
	servePublic(t, withKeys(t)).do("GET", "/", "").wantProblem(404, "not_found", "no route")
}

func TestOnlyTheConsoleWritesWithoutAKey(t *testing.T) {
	g := serveAdmin(t, httpapi.Options{})
	for _, c := range []struct {
		host, origin string
		want         int
	}{
		{"localhost:8081", "http://localhost:8081", 200},
		{"192.0.2.1:8081", "http://192.0.2.1:8081", 200},
		{"[2001:db8::1]:8081", "http://[2001:db8::1]:8081", 200},
		{"192.0.2.1:8081", "http://192.0.2.1:3000", 403},
		{"192.0.2.1:8081", "http://page.example", 403},
		{"192.0.2.1:8081", "null", 403},
		{"page.example:8081", "http://page.example:8081", 403},
	} {
		headers := []string{"Host: " + c.host, "Origin: " + c.origin}
		if a := g.do("POST", add, "", headers...); a.status != c.want {
			t.Errorf("%v: got %d, want %d", headers, a.status, c.want)
		}
		if a := g.do("GET", "/console/main.js", "", headers...); (a.status == 200) == (c.host == "page.example:8081") {
			t.Errorf("%v: a script got %d", headers, a.status)
		}
	}
}
