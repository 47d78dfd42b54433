package httpapi

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

func TestRouteMustStateItsScope(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("a route with no scope was accepted")
		}
	}()
	newRouter(Options{}, []route{{pattern: "/new", post: endpoint{serve: health}}})
}

func TestAdmissionAllocatesNothing(t *testing.T) {
	secret := strings.Repeat("s", 64)
	var keys config.Keys
	if err := keys.UnmarshalText([]byte("app:" + secret + ":write")); err != nil {
		t.Fatal(err)
	}
	r := httptest.NewRequest("POST", "http://127.0.0.1:8080/", nil)
	r.Header.Set("Authorization", "Bearer "+secret)
	for _, o := range []Options{{Keys: keys}, {Loopback: true}} {
		x := &exchange{opts: new(o.withDefaults()), r: r, route: &route{pattern: "/v1/entities/{type}/{id}/{method}"}}
		if n := testing.AllocsPerRun(100, func() {
			if err := x.admit(needs(config.ScopeWrite, nil)); err != nil {
				t.Fatal(err)
			}
		}); n > 0 {
			t.Errorf("%v allocations with %d keys", n, len(o.Keys))
		}
	}
}
