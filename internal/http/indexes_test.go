package httpapi_test

import (
	"fmt"
	"strings"
	"testing"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

const index = "/v1/indexes/counter/open"

func finding(page call.IndexPage, err *call.Error) finderFunc {
	return func(*call.IndexQuery) (call.IndexPage, *call.Error) { return page, err }
}

func TestAPageOfAnIndex(t *testing.T) {
	shape := key.Shape{{Name: "n", Kind: key.Integer}, {Name: "done", Kind: key.Boolean}}
	item := call.IndexItem{ID: `<"é">`, Key: key.Int(-1<<62-1) + key.Bool(true), Value: []byte(`{"cents":0.10}`)}
	g := servePublic(t, httpapi.Options{
		Finder: finding(call.IndexPage{Key: shape, Items: []call.IndexItem{item}, Cursor: "c", Count: 7}, nil), CORSOrigins: []string{"https://shop.example"},
	})
	g.do("GET", index, "", "Origin: https://shop.example").
		want(200, `{"items":[{"id":"<\"é\">","key":{"n":-4611686018427387905,"done":true},"value":{"cents":0.10}}],"cursor":"c"}`).
		wantHeader("Cache-Control", "no-store, no-transform").wantHeader("ETag", "").wantHeader("Access-Control-Allow-Origin", "https://shop.example")
	g.do("GET", index+"/_count", "").want(200, `{"count":7}`).wantHeader("Cache-Control", "no-store, no-transform")
	for _, path := range []string{index, index + "/_count"} {
		g.do("HEAD", path, "").want(200, "")
		g.do("POST", path, "").wantProblem(405, "method_not_allowed", "").wantHeader("Allow", "GET, HEAD")
	}

	servePublic(t, httpapi.Options{}).do("GET", index, "").want(200, `{"items":[]}`)
	item.Value = []byte("{")
	servePublic(t, httpapi.Options{Finder: finding(call.IndexPage{Key: shape, Items: []call.IndexItem{item}}, nil)}).
		do("GET", index, "").wantProblem(500, "handler_failed", "damaged")
	servePublic(t, httpapi.Options{Finder: finding(call.IndexPage{}, call.Errorf(call.CodeIndexBuilding, "not yet"))}).
		do("GET", index, "").wantProblem(503, "index_building", "not yet").wantHeader("Retry-After", "1")
}

func TestBadQueriesOfAnIndex(t *testing.T) {
	g := servePublic(t, httpapi.Options{})
	for _, path := range []string{index, index + "/_count"} {
		for _, query := range []string{"_limit=0", "_limit=-1", "_limit=1001", "_limit=", "_limit=x", "a=%zz", "a=1;b=2"} {
			g.do("GET", path+"?"+query, "").wantProblem(400, "invalid_request", "")
		}
		g.do("GET", path, "{}").wantProblem(400, "invalid_request", "no body")
		g.do("GET", path, "", `If-None-Match: "v"`).wantProblem(400, "invalid_request", "no version")
		g.do("GET", path, "", "Shardkeel-Delay: 1s").wantProblem(400, "invalid_request", "Shardkeel-Delay")
	}
	g.wantNoCall()
}

func TestTheFinderLearnsWhoAsksAndWhat(t *testing.T) {
	o, sign := withJWTs(t)
	o.Finder = finderFunc(func(q *call.IndexQuery) (call.IndexPage, *call.Error) {
		if q.Narrow {
			return call.IndexPage{}, call.ErrNarrow
		}
		asked := fmt.Sprintln(q.Type, q.Index, q.External, q.Caller, q.Trace.IsValid(), q.Parameters["customer"], q.Limit, q.Cursor)
		return call.IndexPage{Cursor: strings.TrimSpace(asked)}, nil
	})
	g := servePublic(t, o)
	for _, scope := range []string{"read", "write@counter", "read@counter/", "read@counter=a read@counter"} {
		g.do("GET", index+"?customer=a%26b&_limit=3&_cursor=c", "", sign(claims{"sub": "ann", "scope": scope})).
			want(200, `{"items":[],"cursor":"counter open true ann true [a&b] 3 c"}`)
	}
	for _, scope := range []string{"read@counter/a", "read@counter=a", "read@counter.open", "read@counter.view read@other"} {
		g.do("GET", index, "", sign(claims{"scope": scope})).wantProblem(403, "forbidden", "whole type").
			wantHeader("WWW-Authenticate", `Bearer realm="shardkeel", error="insufficient_scope", scope="read"`)
	}
}

func TestAQueryOfAnIndexTakesAPlace(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	g := servePublic(t, httpapi.Options{MaxInFlight: 1, Finder: finderFunc(func(*call.IndexQuery) (call.IndexPage, *call.Error) {
		close(entered)
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return call.IndexPage{}, nil
	})})
	first := dialRaw(g)
	fmt.Fprintf(first, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", index)
	<-entered
	g.do("GET", index+"/_count", "").wantProblem(429, "busy", "in flight")
	close(release)
	first.send("", 200)
}
