package httpapi_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const message = entity + "/_messages/m1"

var pending = call.Reply{Body: []byte(`{"status":"pending"}`)}

func (c fakeCluster) Messages(_ context.Context, f admin.MessageFilter, _ admin.Page) (admin.MessageList, *call.Error) {
	return admin.MessageList{Messages: []admin.Message{}, Cursor: fmt.Sprint(f)}, c.err
}

func (c fakeCluster) GiveUpMessage(context.Context, string) *call.Error { return c.err }

func TestTheLocationOfAnAsyncCommand(t *testing.T) {
	g := servePublic(t, withKeys(t))
	const as = "Authorization: Bearer w-secret"
	for root, path := range map[string]string{
		entity: entity + "/_messages/m1", singleton: singleton + "/_messages/m1",
		"/v1/entities/counter/a%2F%25%3F": "/v1/entities/counter/-/_messages/m1?_id=a%2F%25%3F",
	} {
		g.do("POST", root+"/add", "", as, "Prefer: respond-async").wantHeader("Location", path)
		made := g.called()
		g.do("GET", path, "", as).want(200, `{"status":"done","result":{}}`).wantHeader("Cache-Control", "no-store")
		g.do("DELETE", path, "", as, "Idempotency-Key: k").want(204, "")
		for _, req := range g.takeCalls() {
			if req.ID != made.ID || req.Singleton != made.Singleton || req.Target != "m1" || req.Caller != "w" || !req.External || req.Key.Value != "" {
				t.Errorf("got %+v", req)
			}
		}
	}
}

func TestWhatARequestAboutACommandRefuses(t *testing.T) {
	g := servePublic(t, httpapi.Options{})
	for _, method := range []string{"GET", "DELETE"} {
		g.do(method, message+"?wait=1", "").wantProblem(400, "invalid_request", "query string")
		g.do(method, message, "", "If-Match: *").wantProblem(400, "invalid_request", "no version")
		g.do(method, message, "{}").wantProblem(400, "invalid_request", "no body")
	}
	for _, wait := range []string{"wait", "wait=", "wait=-1", "wait=1.5", "wait=5s"} {
		g.do("GET", message, "", "Prefer: "+wait).wantProblem(400, "invalid_request", "whole seconds")
	}
	g.do("POST", message, "").wantProblem(405, "method_not_allowed", "").wantHeader("Allow", "GET, HEAD, DELETE")
	g.wantNoCall()
	for sent, applied := range map[string]string{"wait=0": "", `x, Wait = "7"; y, wait=9`: "wait=7", "wait=" + strings.Repeat("9", 30): "wait=60"} {
		g.do("GET", message, "", "Prefer: "+sent).wantHeader("Preference-Applied", applied).wantSuccess(sent)
	}
}

func TestAWaitOutlastsAnOwnerThatIsAway(t *testing.T) {
	t.Parallel()
	replies := []call.Reply{
		{Err: call.Errorf(call.CodeBusy, "full")},
		pending,
		{Err: call.Errorf(call.CodeUnavailable, "moving")},
		pending,
		{Body: []byte(`{"status":"rejected","problem":{"status":409,"code":"sold_out","detail":"none left"}}`)},
	}
	var calls atomic.Int64
	g := servePublic(t, httpapi.Options{Caller: callerFunc(func(*call.Request) call.Reply { return replies[calls.Add(1)-1] })})
	a := g.do("GET", message, "", "Prefer: wait=60")
	if !strings.Contains(a.body, `"status":409,"code":"sold_out","outcome":"not_applied"`) || a.status != 200 {
		t.Errorf("got %d %s", a.status, a.body)
	}
}

// parking answers a Status as an owner does whose command never ends.
type parking chan struct{}

func (p parking) Call(ctx context.Context, req *call.Request) call.Reply {
	if !req.Wait {
		return pending
	}
	p <- struct{}{}
	select {
	case <-ctx.Done():
		return call.Reply{Err: call.Errorf(call.CodeUnavailable, "cancelled")}
	case <-time.After(time.Until(req.Deadline)):
		return pending
	}
}

func TestAWaitTakesNoCallsPlaceAndEndsWithTheGateway(t *testing.T) {
	t.Parallel()
	serving, drain := context.WithCancel(t.Context())
	defer drain()
	parked := make(parking, 100)
	o := httpapi.Options{Caller: parked, MaxInFlight: 1, Serving: serving}
	g := (&gateway{t: t, api: apitest.Public}).start(httpapi.Public(o), o)
	answered := make(chan answer)
	go func() { answered <- g.do("GET", message, "", "Prefer: wait=60") }()
	<-parked
	g.do("GET", message, "").want(200, `{"status":"pending"}`)
	drain()
	(<-answered).want(200, `{"status":"pending"}`)
	if len(parked) > 0 {
		t.Error("the wait went on after the drain")
	}
}

func TestParametersOfTheWaitingMessages(t *testing.T) {
	const path = "/v1/cluster/messages"
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}})
	g.do("GET", path+"?type=t&id=a%2F&reason=no_type", "").want(200, `{"messages":[],"cursor":"{t a/ no_type false}"}`)
	g.do("GET", path+"?reason=stuck", "").wantProblem(400, "invalid_request", "no_method")
	g.do("GET", path+"?to=t", "").wantProblem(400, "invalid_request", "reason")
}
