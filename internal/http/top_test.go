package httpapi_test

import (
	"context"
	"testing"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func (r fakeRouting) Hot(_ context.Context, limit int) (admin.HotList, *call.Error) {
	return admin.HotList{Entities: []admin.HotEntity{{Type: "counter", ID: "a", CallsPerSecond: float64(limit)}}, Unanswered: []string{}}, r.err
}

func (c fakeCluster) Memory(_ context.Context, limit int) (admin.Memory, *call.Error) {
	return admin.Memory{Types: []admin.TypeMemory{}, Largest: []admin.EntityMemory{}, Shards: limit}, c.err
}

func TestParametersOfTheRankings(t *testing.T) {
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}, Routing: fakeRouting{}})
	g.do("GET", "/v1/cluster/hot", "").want(200, `{"entities":[{"type":"counter","id":"a","calls_per_second":20}],"unanswered":[]}`)
	g.do("GET", "/v1/cluster/hot?limit=100", "").want(200, `{"entities":[{"type":"counter","id":"a","calls_per_second":100}],"unanswered":[]}`)
	g.do("GET", "/v1/cluster/memory?limit=7", "").want(200, `{"types":[],"largest":[],"sampled":false,"shards":7,"whole_shards":0,"measured_at":"0001-01-01T00:00:00Z"}`)
	for _, query := range []string{"limit=0", "limit=101", "limit=x", "cursor=c"} {
		g.do("GET", "/v1/cluster/hot?"+query, "").wantProblem(400, "invalid_request", "")
		g.do("GET", "/v1/cluster/memory?"+query, "").wantProblem(400, "invalid_request", "")
	}
}
