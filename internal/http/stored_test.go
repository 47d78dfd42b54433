package httpapi_test

import (
	"context"
	"fmt"
	"testing"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func (c fakeCluster) Entities(_ context.Context, typ, prefix string, page admin.Page) (admin.EntityList, *call.Error) {
	return admin.EntityList{IDs: []string{typ, prefix, fmt.Sprint(page.Limit)}, Cursor: page.Cursor}, c.err
}

func (c fakeCluster) Inspect(_ context.Context, t admin.Target) (admin.Entity, *call.Error) {
	return admin.Entity{Type: t.Type, ID: t.ID, Timers: []admin.Timer{}, Tables: []admin.Table{}, IndexEntries: []admin.IndexEntry{}}, c.err
}

func (c fakeCluster) Rows(_ context.Context, q admin.RowQuery) (admin.RowList, *call.Error) {
	return admin.RowList{Rows: []admin.Row{}, Cursor: fmt.Sprint(q)}, c.err
}

func (c fakeCluster) Indexes(context.Context, string) ([]admin.Index, *call.Error) { return nil, c.err }

func (c fakeCluster) Held(_ context.Context, _ string, limit int) (admin.HeldList, *call.Error) {
	return admin.HeldList{Held: []admin.Held{}, Total: limit}, c.err
}

func (c fakeCluster) DeadLetters(context.Context, admin.LetterFilter, admin.Page) (admin.DeadLetterList, *call.Error) {
	return admin.DeadLetterList{DeadLetters: []admin.DeadLetter{}}, c.err
}

func (c fakeCluster) Remove(context.Context, admin.Target) *call.Error       { return c.err }
func (c fakeCluster) DeleteType(context.Context, string, string) *call.Error { return c.err }
func (c fakeCluster) RetryDeadLetter(context.Context, string) *call.Error    { return c.err }
func (c fakeCluster) DiscardDeadLetter(context.Context, string) *call.Error  { return c.err }

func TestParametersOfTheStoredRoutes(t *testing.T) {
	const entities = "/v1/cluster/types/counter/entities"
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}})
	g.do("GET", entities, "").want(200, `{"ids":["counter","","100"]}`)
	g.do("GET", entities+"?prefix=a%2F&limit=7&cursor=c", "").want(200, `{"ids":["counter","a/","7"],"cursor":"c"}`)
	g.do("GET", "/v1/cluster/held?limit=7", "").want(200, `{"held":[],"total":7}`)
	for _, query := range []string{"limit=0", "limit=1001", "limit=", "limit=x", "limit=1&limit=2", "prefx=a", "cursor=%zz"} {
		g.do("GET", entities+"?"+query, "").wantProblem(400, "invalid_request", "")
		g.do("GET", "/v1/cluster/dead-letters?"+query, "").wantProblem(400, "invalid_request", "")
		g.do("GET", "/v1/cluster/held?"+query, "").wantProblem(400, "invalid_request", "")
	}
	g.do("DELETE", entities+"/what?now", "").wantProblem(400, "invalid_request", "%3F")
	g.do("DELETE", entities+"/a", "", `If-Match: "v"`).wantProblem(400, "invalid_request", "condition")
	g.do("DELETE", entities+"/", "").wantProblem(405, "method_not_allowed", "")
}

func TestParametersOfTheRoutesOfTablesAndIndexes(t *testing.T) {
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}})
	const rows = "/v1/cluster/types/counter/entities/-/tables/ledger?_id=a%2Fb"
	g.do("GET", rows+"&order=desc&limit=7&cursor=c", "").want(200, `{"rows":[],"cursor":"{{counter a/b false} ledger true {c 7}}"}`)
	g.do("GET", "/v1/cluster/singletons/sequence/tables/log", "").want(200, `{"rows":[],"cursor":"{{sequence  true} log false { 100}}"}`)
	g.do("GET", "/v1/cluster/indexes?type=counter", "").want(200, `{"indexes":[]}`)
	for _, query := range []string{"order=down", "limit=0", "order=asc&order=desc", "typ=a"} {
		g.do("GET", rows+"&"+query, "").wantProblem(400, "invalid_request", "")
		g.do("GET", "/v1/cluster/indexes?"+query, "").wantProblem(400, "invalid_request", "")
	}
}
