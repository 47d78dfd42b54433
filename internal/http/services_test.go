package httpapi_test

import (
	"reflect"
	"testing"

	"go.opentelemetry.io/otel/trace"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const say = "/v1/services/echo/say"

func routingBy(route func(*call.Routed) call.RoutedReply) httpapi.Options {
	return httpapi.Options{Routing: fakeRouting{route: route}, MaxBodyBytes: 100}
}

func TestAServiceCallCarriesItsRoute(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	routed := make(chan call.Routed, 1)
	g := servePublic(t, routingBy(func(req *call.Routed) call.RoutedReply {
		routed <- *req
		return call.RoutedReply{Reply: call.Reply{Body: req.Input}}
	}))
	for suffix, want := range map[string]call.Routed{
		"":                 {},
		"/":                {},
		"?_=1&_=2&":        {},
		"?role=gpu":        {Role: "gpu"},
		"?strategy=random": {Strategy: call.Random},
		"?strategy=rendezvous&routing_key=a%26b+%2525&role=gpu": {Strategy: call.Rendezvous, RoutingKey: "a&b %25", Role: "gpu"},
	} {
		g.do("POST", say+suffix, `[1]`, "Traceparent: 00-"+traceID+"-b7ad6b7169203331-01").want(200, `[1]`).wantHeader("ETag", "")
		if len(routed) == 0 {
			t.Fatalf("%q was not routed", suffix)
		}
		got := <-routed
		if got.Trace.TraceID().String() != traceID {
			t.Errorf("%q went on in the trace %s", suffix, got.Trace.TraceID())
		}
		got.Trace = trace.SpanContext{}
		want.Service, want.Method, want.Input = "echo", "say", []byte(`[1]`)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", suffix, got, want)
		}
	}
	g.do("POST", say, "").want(200, `{}`)
}

func TestServiceAnswers(t *testing.T) {
	answer := func(reply call.RoutedReply) answer {
		return servePublic(t, routingBy(func(*call.Routed) call.RoutedReply { return reply })).do("POST", say, "")
	}
	failure := func(code string) call.RoutedReply {
		return call.RoutedReply{Reply: call.Reply{Err: call.Errorf(code, "why")}, Broadcast: true}
	}
	answer(call.RoutedReply{Broadcast: true, Delivered: 3}).want(202, `{"delivered":3,"failed":0}`)
	answer(call.RoutedReply{Broadcast: true, Failed: 2}).want(202, `{"delivered":0,"failed":2}`)
	answer(failure(call.CodeUnknownType)).wantProblem(404, "unknown_type", "why")
	answer(failure(call.CodeBusy)).wantProblem(429, "busy", "why").wantHeader("Retry-After", "1")
	answer(failure(call.CodeUnavailable)).wantProblem(503, "unavailable", "why").wantHeader("Retry-After", "1")
	answer(failure(call.CodeOutcomeUnknown)).wantProblem(504, "outcome_unknown", "why")

	servePublic(t, routingBy(func(*call.Routed) call.RoutedReply { panic("sent") })).
		do("POST", say, "").wantProblem(504, "outcome_unknown", "may have been applied")
}

func TestRefusedServiceCallsAreNotRouted(t *testing.T) {
	g := servePublic(t, routingBy(func(req *call.Routed) call.RoutedReply {
		t.Errorf("%+v was routed", req)
		return call.RoutedReply{}
	}))
	for _, header := range []string{"Idempotency-Key", "Shardkeel-Delay", "If-Match", "If-None-Match"} {
		g.do("POST", say, "", header+": *").wantProblem(400, "invalid_request", header)
	}
	for query, detail := range map[string]string{
		"rol=gpu":                     `no parameter "rol"`,
		"Role=gpu":                    `no parameter "Role"`,
		"=gpu":                        `no parameter ""`,
		"role=a&role=a":               "role is repeated",
		"routing_key=a&routing_key=b": "routing_key is repeated",
		"role=":                       "role is empty",
		"strategy":                    "strategy is empty",
		"routing_key=":                "routing_key is empty",
		"routing_key=100%":            "malformed",
		"role=a;strategy=random":      "malformed",
	} {
		g.do("POST", say+"?"+query, "").wantProblem(400, "invalid_request", detail)
	}
	g.do("POST", say, "{").wantProblem(400, "invalid_input", "not valid JSON")
	g.do("POST", say, string(make([]byte, 101))).wantProblem(413, "too_large", "")
	g.do("POST", say, "1", "Content-Encoding: gzip").wantProblem(415, "unsupported_encoding", "")
	g.do("GET", say, "").wantProblem(405, "method_not_allowed", "").wantHeader("Allow", "POST")
	g.do("POST", "/v1/services/echo", "").wantProblem(404, "not_found", "")
}

func TestServiceAndDispatcherListings(t *testing.T) {
	pressure := admin.Pressure{Health: admin.Saturated, Running: 1, Queued: 2, Started: 3, Rejected: 4, WaitSeconds: 0.5}
	g := serveAdmin(t, httpapi.Options{Routing: fakeRouting{
		services: []admin.Service{
			{Name: "echo", Strategy: "round_robin", Public: true, Methods: []string{"say"}, Routees: []admin.Routee{{Path: "p", Member: "u1"}}},
			{Name: "idle", Strategy: "rendezvous"},
		},
		processes: []admin.Process{
			{Name: "g", Answered: true, Stats: admin.Stats{Routers: admin.RouterStats{RoutedMessages: 7, Selections: map[string]int64{"random": 7}}}},
			{UID: "u1", Name: "w", Answered: true, Stats: admin.Stats{
				Pools:       []admin.PoolStats{{Service: "echo", Name: "e", Dispatcher: "cpu", Routees: 1, Pressure: pressure}},
				Dispatchers: []admin.DispatcherStats{{Name: "cpu", Concurrency: 1, QueueLimit: 8, Pressure: pressure}},
			}},
			{UID: "u2", Name: "silent"},
		},
	}})
	const (
		busy   = `"health":"saturated","running":1,"queued":2,"started":3,"rejected":4,"wait_seconds":0.5`
		worker = `"uid":"u1","name":"w","answered":true,"pools":[{"service":"echo","name":"e","dispatcher":"cpu","routees":1,` + busy + `}]`
		silent = `"uid":"u2","name":"silent","answered":false,"pools":[]`
	)
	routers := func(routed, selections string) string {
		return `"routers":{"groups":0,"pools":0,"routees":0,"groups_created":0,"pools_created":0,"routed_messages":` + routed +
			`,"broadcast_deliveries":0,"unavailable_selections":0,"listing_updates":0,"selections":{` + selections + `}}`
	}
	g.do("GET", "/v1/cluster/services", "").want(200, `{"processes":[`+
		`{"uid":"","name":"g","answered":true,"pools":[],`+routers("7", `"random":7`)+`},`+
		`{`+worker+`,`+routers("0", "")+`},{`+silent+`,`+routers("0", "")+`}],"services":[`+
		`{"name":"echo","strategy":"round_robin","public":true,"methods":["say"],"routees":[{"path":"p","member":"u1","roles":[]}]},`+
		`{"name":"idle","strategy":"rendezvous","public":false,"methods":[],"routees":[]}]}`)
	g.do("GET", "/v1/cluster/dispatchers", "").want(200, `{"workers":[`+
		`{`+worker+`,"dispatchers":[{"name":"cpu","pinned":false,"concurrency":1,"queue_limit":8,"waiting":0,`+busy+`}]},`+
		`{`+silent+`,"dispatchers":[]}]}`)

	empty := serveAdmin(t, httpapi.Options{})
	empty.do("GET", "/v1/cluster/services", "").want(200, `{"processes":[],"services":[]}`)
	empty.do("GET", "/v1/cluster/dispatchers", "").want(200, `{"workers":[]}`)
	blind := serveAdmin(t, httpapi.Options{Routing: fakeRouting{err: call.Resendf("no view")}})
	for _, path := range []string{"services", "dispatchers"} {
		blind.do("GET", "/v1/cluster/"+path, "").wantProblem(503, "unavailable", "no view")
	}
}
