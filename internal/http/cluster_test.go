package httpapi_test

import (
	"sync/atomic"
	"testing"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestListings(t *testing.T) {
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{
		members: []admin.Member{{UID: "u1", Name: "n", Address: "w:1", Status: "up", Reachable: true, Version: "1.0.0", Shards: 2}},
		types:   []admin.Type{{Name: "counter", Prefix: "c", Shape: "sharded", Shards: 2, StateVersion: 1, Methods: []admin.Method{{Name: "add", Kind: "command"}}}},
		shards:  []admin.Shard{{Owner: "u1", Epoch: 3}, {Shard: 1}},

		singletons: []admin.Singleton{{Name: "idle"}, {Name: "sequence", Owner: "u1", Epoch: 4}},
	}})
	g.do("GET", "/v1/cluster/members", "").want(200,
		`{"members":[{"uid":"u1","name":"n","address":"w:1","status":"up","reachable":true,"drained":false,"roles":[],"version":"1.0.0","shards":2}]}`)
	g.do("GET", "/v1/cluster/types/", "").want(200,
		`{"types":[{"name":"counter","prefix":"c","shape":"sharded","shards":2,"role":"","state_version":1,"hosts":[],"methods":[{"name":"add","kind":"command","public":false}],"paused":false}]}`)
	g.do("GET", "/v1/cluster/types/counter/shards", "").want(200,
		`{"shards":[{"shard":0,"owner":"u1","epoch":3},{"shard":1,"owner":"","epoch":0}]}`)
	g.do("GET", "/v1/cluster/singletons", "").want(200,
		`{"singletons":[{"name":"idle","owner":"","epoch":0},{"name":"sequence","owner":"u1","epoch":4}]}`)
	g.do("GET", "/v1/cluster/types/nope/shards", "").wantProblem(404, "unknown_type", "")
	g.do("GET", entity, "").wantProblem(404, "not_found", "")

	empty := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}})
	blind := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{err: call.Resendf("no view")}})
	for path, key := range map[string]string{"members": "members", "singletons": "singletons", "types": "types", "types/counter/shards": "shards"} {
		empty.do("GET", "/v1/cluster/"+path, "").want(200, `{"`+key+`":[]}`)
		blind.do("GET", "/v1/cluster/"+path, "").wantProblem(503, "unavailable", "no view")
	}
}

func TestActions(t *testing.T) {
	actions := make(chan string, 1)
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{actions: actions}})
	for _, action := range []string{"drain", "resume", "down"} {
		g.do("GET", "/v1/cluster/members/u1/"+action, "").wantProblem(405, "method_not_allowed", "").wantHeader("Allow", "POST")
		g.do("POST", "/v1/cluster/members/u2/"+action, "").wantProblem(404, "not_found", "")
		g.do("POST", "/v1/cluster/members/u1/"+action, "").want(202, "")
		if len(actions) != 1 || <-actions != action {
			t.Errorf("%s did not reach the cluster", action)
		}
	}
}

func TestProbes(t *testing.T) {
	for _, serve := range []func(*testing.T, httpapi.Options) *gateway{servePublic, serveAdmin} {
		var why atomic.Value
		why.Store("starting or draining")
		g := serve(t, httpapi.Options{Unready: func() string { return why.Load().(string) }})
		g.do("GET", "/healthz", "").want(200, `{"status":"ok"}`)
		g.do("GET", "/readyz", "").wantProblem(503, "unavailable", "starting or draining")
		why.Store("")
		g.do("GET", "/readyz", "").want(200, `{"status":"ok"}`)
		g.do("HEAD", "/readyz", "").want(200, "")
	}
}
