package httpapi_test

import (
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const bearer = "Authorization: Bearer "

type claims = map[string]any

// withJWTs is withKeys and an issuer, whose tokens sign gives as a header.
func withJWTs(t *testing.T) (o httpapi.Options, sign func(claims) string) {
	issuer, key := new(apitest.Issuer), apitest.NewKey(t, "1")
	issuer.Publish(key)
	server := httptest.NewServer(issuer)
	t.Cleanup(server.Close)
	o = withKeys(t)
	o.JWT = auth.NewVerifier(config.JWT{JWKSURL: server.URL, JWTIssuer: apitest.IssuerName, JWTAudience: apitest.Audience}, slog.New(slog.DiscardHandler))
	return o, func(c claims) string { return bearer + apitest.Sign(t, key, c) }
}

func (g *gateway) ticket(path, header string) string {
	g.t.Helper()
	var got struct{ Ticket string }
	if a := g.do("GET", path+"/_ticket", "", header); json.Unmarshal([]byte(a.body), &got) != nil || got.Ticket == "" {
		g.t.Fatalf("%s: %d %s", a.request, a.status, a.body)
	}
	return got.Ticket
}

// need names what an operation asks of its caller, as scope:subject, or gives "open".
func need(adminAPI bool, method, pattern string) string {
	if slices.Contains([]string{"/healthz", "/readyz", "/metrics", "/", "/console/{file}", "/v1/hooks/{name}"}, pattern) {
		return "open"
	}
	if strings.HasSuffix(pattern, "{command}") || strings.HasSuffix(pattern, "/fire") || strings.HasSuffix(pattern, "/repair") {
		return "write+admin"
	}
	scope := "write"
	if adminAPI && (pattern == "/openapi.json" || strings.HasPrefix(pattern, "/v1/cluster/")) {
		scope = "admin"
	} else if method == "GET" || method == "HEAD" {
		scope = "read"
	}
	for _, s := range [][2]string{
		{"/openapi.json", "document"},
		{"/runs/{id}", "run"},
		{"/runs", "runs"},
		{"{name}/{id}/_", "run-events"},
		{"{name}/{id}/cancel", "cancel"},
		{"{signal}/start", "signal-start"},
		{"{signal}", "signal"},
		{"{name}/{id}", "run"},
		{"{type}/{index}", "index"},
		{"{type}/{id}/_events", "events"},
		{"{type}/{id}/_ticket", "ticket"},
		{"{type}/{id}/_presence", "ticket"}, // no ticket opens either
		{"{type}/{id}/_messages", "message"},
		{"{type}/{id}/_consumers", "consumer"},
		{"{type}/{id}/{method}", "method"},
		{"/v1/transactions", "method"}, // that of its one step
		{"{name}/_events", "singleton-events"},
		{"{name}/_ticket", "singleton-events"},
		{"{name}/_presence", "singleton-events"},
		{"{name}/_messages", "singleton-message"},
		{"{name}/_consumers", "singleton-consumer"},
		{"{name}/{method}", "singleton-method"},
		{"{type}/{id}", "entity"},
		{"{type}/entities/{id}", "entity"},
		{"{type}", "type"},
		{"{name}", "singleton"},
		{"{service}", "service"},
	} {
		if strings.Contains(pattern, s[0]) {
			return scope + ":" + s[1]
		}
	}
	return scope + ":cluster"
}

// The routes come from the routers, so one that is added is tested at once.
func TestEveryRouteAgainstEveryCaller(t *testing.T) {
	t.Parallel()
	const (
		readEntity     = "read:document read:entity read:events read:ticket read:message read:consumer read:method read:index "
		writeEntity    = readEntity + "write:entity write:message write:method "
		readSingleton  = "read:document read:singleton read:singleton-events read:singleton-message read:singleton-consumer read:singleton-method "
		writeSingleton = readSingleton + "write:singleton-message write:singleton-method "
		writeMethod    = "read:document read:index read:method write:method read:message write:message read:consumer"
		readRun        = "read:document read:run read:run-events "
		writeRun       = readRun + "write:run write:cancel write:signal write:signal-start "
		readAll        = readEntity + readSingleton + readRun
		writeAll       = writeEntity + writeSingleton + writeRun + "write:service "
		adminAll       = "admin:document admin:entity admin:type admin:singleton admin:cluster admin:runs admin:run "
	)
	// What each scope reaches, where the entity is counter/a, the singleton sequence, the service echo and the method add,
	// and the run is checkout/a with the signal approve.
	// To reach an index is to reach the Finder, which refuses a narrowed scope where it must.
	reach := map[string]string{
		"read": readAll, "write": writeAll, "admin": adminAll, "write admin": writeAll + adminAll + "write+admin",
		"read@counter": readEntity, "read@counter/a": readEntity,
		"write@counter/":            writeEntity,
		"write@counter/%61":         writeEntity,
		"write@counter/ab":          "read:document read:index",
		"write@counter/A":           "read:document read:index",
		"write@count":               "read:document",
		"read write@counter/b":      readAll,
		"write@sequence":            writeSingleton,
		"write@sequence/a":          "read:document",
		"write@echo":                "read:document write:service",
		"read@echo write@echo/a":    "read:document",
		"admin@counter":             "admin:document admin:type admin:entity",
		"admin@counter/a":           "admin:document admin:entity",
		"admin@counter/b admin@seq": "admin:document",
		"admin@sequence":            "admin:document admin:singleton",

		"write@counter=%61":                writeEntity,
		"write@counter.add":                writeMethod,
		"write@counter.add/a":              writeMethod,
		"write@counter.add=a":              writeMethod,
		"read@counter.add":                 "read:document read:index read:method",
		"write@counter.ad":                 "read:document read:index read:message write:message read:consumer",
		"write@counter.view":               "read:document read:index read:entity read:consumer",
		"write@counter.delete=a":           "read:document read:index write:entity",
		"write@counter.events":             "read:document read:index read:events read:ticket",
		"write@sequence.add":               "read:document read:singleton-method write:singleton-method read:singleton-message write:singleton-message read:singleton-consumer",
		"read@sequence.view":               "read:document read:singleton read:singleton-consumer",
		"read@sequence.events":             "read:document read:singleton-events",
		"write@echo.add":                   "read:document write:service",
		"admin@counter=a admin@sequence=a": "admin:document admin:entity",

		"read@checkout":           readRun,
		"write@checkout":          writeRun,
		"write@checkout/a":        writeRun,
		"write@checkout/b":        "read:document",
		"read@checkout.view":      "read:document read:run",
		"read@checkout.events":    "read:document read:run-events",
		"write@checkout.start":    "read:document write:run",
		"write@checkout.cancel=a": "read:document write:cancel",
		"write@checkout.approve":  "read:document write:signal",
		"admin@checkout":          "admin:document admin:runs admin:run",
		"admin@checkout/a":        "admin:document admin:run",

		"write@checkout.start write@checkout.approve": "read:document write:run write:signal write:signal-start",

		"write@counter=ab write@counter.add=b write@counter.add/b write@sequence=a write@echo.say write@echo.add=a": "read:document read:index",
	}
	o, sign := withJWTs(t)
	type caller struct {
		name, query, reach string
		headers            []string
		refusal            int
	}
	callers := []caller{{name: "a JWT with no scope", headers: []string{sign(claims{"scope": nil})}, refusal: 403}}
	keys := "all:all-secret:write+admin"
	for scopes, reached := range reach {
		scope := strings.ReplaceAll(scopes, " ", "+")
		keys += ",key:" + scope + "-secret:" + scope
		callers = append(callers,
			caller{"a key with " + scopes, "", reached, []string{bearer + scope + "-secret"}, 403},
			caller{"a JWT with " + scopes, "", reached, []string{sign(claims{"scope": "openid " + scopes})}, 403})
	}
	if err := o.Keys.UnmarshalText([]byte(keys)); err != nil {
		t.Fatal(err)
	}
	o.Cluster = fakeCluster{actions: make(chan string, 1000)}
	o.TicketSecret = func() string { return "one for both addresses" }
	public, adminAPI := servePublic(t, o), serveAdmin(t, o)
	ticket := public.ticket(entity, bearer+"all-secret")
	for name, headers := range map[string][]string{
		"nobody":               nil,
		"an empty token":       {bearer},
		"no scheme":            {"Authorization: all-secret"},
		"another scheme":       {"Authorization: Basic all-secret"},
		"two tokens":           {bearer + "all-secret", bearer + "read-secret"},
		"a key's name":         {bearer + "all"},
		"a longer secret":      {bearer + "all-secret2"},
		"another letter case":  {bearer + "ALL-SECRET"},
		"an expired JWT":       {sign(claims{"exp": 1})},
		"an everlasting JWT":   {sign(claims{"exp": nil})},
		"another audience":     {sign(claims{"aud": "other"})},
		"another issuer":       {sign(claims{"iss": "other"})},
		"an unlisted signer":   {bearer + apitest.Sign(t, apitest.NewKey(t, "1"), nil)},
		"a ticket as a bearer": {bearer + ticket},
	} {
		callers = append(callers, caller{name: name, headers: headers, refusal: 401})
	}
	callers = append(callers,
		caller{"a key behind a proxy", "", writeAll + adminAll + "write+admin", []string{"Authorization: bearer  all-secret", "Host: proxy.example", "Sec-Fetch-Site: cross-site"}, 403},
		caller{"a ticket", "?_ticket=" + ticket, "read:events", nil, 401},
		caller{"another id's ticket", "?_ticket=" + public.ticket(entity+"b", bearer+"all-secret"), "", nil, 401},
		caller{"a key in the URL", "?_ticket=all-secret", "", nil, 401})

	for _, g := range []*gateway{public, adminAPI} {
		operations := httpapi.Operations(g.Config.Handler)
		if len(operations) < 20 {
			t.Fatalf("only %d operations were found", len(operations))
		}
		for _, op := range operations {
			if op[1] == socketPath {
				continue // each of its messages is judged by itself
			}
			needed := need(g == adminAPI, op[0], op[1])
			for _, c := range callers {
				want := c.refusal
				if needed == "open" || slices.Contains(strings.Fields(c.reach), needed) {
					want = 200
				}
				query, headers := exampleAct(op[1], c.query, c.headers)
				a := g.do(op[0], example.Replace(op[1])+query, exampleBody(op[1]), headers...)
				calls := g.takeCalls()
				switch {
				case want == 200 && a.status < 300:
				case a.status != want:
					t.Errorf("%s by %s: got %d %s, want %d", a.request, c.name, a.status, a.body, want)
				case slices.ContainsFunc(calls, func(r call.Request) bool { return r.Cursor == "" }):
					t.Errorf("%s by %s was refused, and made the calls %+v", a.request, c.name, calls)
				case want == 401 && !strings.HasPrefix(a.header.Get("WWW-Authenticate"), "Bearer "):
					t.Errorf("%s by %s has no challenge", a.request, c.name)
				case want == 403 && !strings.Contains(a.header.Get("WWW-Authenticate"), `error="insufficient_scope"`):
					t.Errorf("%s by %s does not say insufficient_scope", a.request, c.name)
				case strings.Contains(a.body, "-secret") || strings.Contains(a.body, "eyJ") || strings.Contains(a.body, ticket):
					t.Errorf("%s shows the token: %s", a.request, a.body)
				}
			}
		}
	}
}

func TestOnlyABadTokenIsCalledInvalid(t *testing.T) {
	g := servePublic(t, withKeys(t))
	g.do("GET", entity, "").wantProblem(401, "unauthenticated", "secret").wantHeader("WWW-Authenticate", `Bearer realm="shardkeel"`)
	g.do("GET", entity, "", bearer+"x").wantHeader("WWW-Authenticate", `Bearer realm="shardkeel", error="invalid_token"`)
}

func TestOnlyAMissingScopeIsCalledInsufficient(t *testing.T) {
	o, sign := withJWTs(t)
	o.Caller = replying(call.Reply{Err: call.Errorf(call.CodeForbidden, "not your cart")})
	g := servePublic(t, o)
	g.do("POST", add, "", sign(claims{"scope": "read"})).wantProblem(403, "forbidden", "scope write").
		wantHeader("WWW-Authenticate", `Bearer realm="shardkeel", error="insufficient_scope", scope="write"`)
	g.do("POST", add, "", sign(nil)).wantProblem(403, "forbidden", "not your cart").wantHeader("WWW-Authenticate", "")
	g.do("DELETE", add, "", sign(claims{"scope": "admin"})).wantProblem(405, "method_not_allowed", "").wantHeader("WWW-Authenticate", "")
}

func TestAPrefixIsComparedWithTheDecodedID(t *testing.T) {
	o, sign := withJWTs(t)
	o.Keys = nil
	g, token := servePublic(t, o), sign(claims{"scope": "read@counter/t1%2F"})
	for id, want := range map[string]int{"t1%2Fa": 200, "%741%2f": 200, "t1%252Fa": 403, "t1": 403, "t10%2Fa": 403} {
		if a := g.do("GET", "/v1/entities/counter/"+id, "", token); a.status != want {
			t.Errorf("%s: got %d, want %d", a.request, a.status, want)
		}
	}
	g.do("GET", entity, "").wantProblem(401, "unauthenticated", "JWT")
}

func TestASubjectIsNotTheKeyOfItsName(t *testing.T) {
	o, sign := withJWTs(t)
	o.RateLimit, o.RateBurst = 1, 4
	routed := make(chan string, 2)
	o.Routing = fakeRouting{route: func(r *call.Routed) call.RoutedReply { routed <- r.Caller; return call.RoutedReply{} }}
	g := servePublic(t, o)
	for _, c := range []struct {
		token, name string
		key         call.Key
	}{
		{bearer + "w-secret", "w", call.Key{Value: "k"}},
		{sign(claims{"sub": "w"}), "jwt:w", call.Key{Value: "\tjwt\tk", Scope: "w"}},
		{sign(claims{"sub": "jwt:w"}), "jwt:jwt:w", call.Key{Value: "\tjwt\tk", Scope: "jwt:w"}},
		{sign(claims{"sub": "W"}), "W", call.Key{Value: "\tjwt\tk"}},
		{sign(claims{"sub": "jwt:ann"}), "jwt:ann", call.Key{Value: "\tjwt\tk"}},
	} {
		g.do("POST", add, "", c.token, "Idempotency-Key: k").wantSuccess(c.name)
		if req := g.called(); req.Caller != c.name || req.Key != c.key {
			t.Errorf("%s calls as %q with the key %+v", c.name, req.Caller, req.Key)
		}
		g.do("POST", "/v1/services/echo/say", "", c.token).want(200, "{}")
		if t.Failed() || <-routed != c.name {
			t.Fatalf("a service does not see %s", c.name)
		}
		g.do("HEAD", entity+"/_events?_ticket="+g.ticket(entity, c.token), "").wantSuccess(c.name)
		if req := g.called(); req.Caller != c.name {
			t.Errorf("the ticket of %s opens a stream as %q", c.name, req.Caller)
		}
	}
}

func TestATicketGoesWithItsCredential(t *testing.T) {
	o, sign := withJWTs(t)
	o.TicketSecret = func() string { return "the cluster's" }
	before := servePublic(t, o)
	open := func(o httpapi.Options, ticket string, want int, when string) {
		t.Helper()
		if a := servePublic(t, o).do("HEAD", entity+"/_events?_ticket="+ticket, ""); a.status != want {
			t.Errorf("with %s: got %d, want %d", when, a.status, want)
		}
	}
	ofKey, ofJWT := before.ticket(entity, bearer+"w-secret"), before.ticket(entity, sign(claims{"sub": "w"}))
	for keys, want := range map[string]int{
		"w:w-next:write,w:w-secret:write":          200,
		"w:w-secret:read@counter/a":                200,
		"r:r-secret:read":                          401,
		"w:w-next:write":                           401,
		"v:w-secret:write":                         401,
		"w:w-secret:admin":                         401,
		"w:w-next:write,w:w-secret:read@counter/b": 401,
	} {
		if err := o.Keys.UnmarshalText([]byte(keys)); err != nil {
			t.Fatal(err)
		}
		open(o, ofKey, want, keys)
		open(o, ofJWT, 200, "a JWT beside "+keys)
	}
	open(httpapi.Options{Keys: withKeys(t).Keys, TicketSecret: o.TicketSecret}, ofJWT, 401, "no JWT settings")
	open(httpapi.Options{Keys: withKeys(t).Keys, TicketSecret: o.TicketSecret},
		servePublic(t, httpapi.Options{TicketSecret: o.TicketSecret}).ticket(entity, bearer), 401, "the ticket of a gateway without credentials")
}

func TestAStreamEndsWithItsToken(t *testing.T) {
	t.Parallel()
	o, sign := withJWTs(t)
	// An entity that has no events, and says so again and again.
	o.Caller = callerFunc(func(req *call.Request) call.Reply {
		if req.Cursor == "" {
			return answerAnything(req)
		}
		time.Sleep(20 * time.Millisecond)
		return feedReply(call.Feed{Cursor: req.Cursor})
	})
	for _, byTicket := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			g, expires := servePublic(t, o), time.Now().Add(3*time.Second).Truncate(time.Second)
			path, headers := entity+"/_events", []string{sign(claims{"exp": expires.Unix()})}
			if byTicket {
				path, headers = path+"?_ticket="+g.ticket(entity, headers[0]), nil
			}
			if a := g.do("GET", path, "", headers...); a.status != 200 || time.Until(expires) > 100*time.Millisecond {
				t.Errorf("got %d, ending %v before the token", a.status, time.Until(expires))
			}
			if first := g.takeCalls()[0]; first.Caller != "ann" {
				t.Errorf("the stream was opened as %q", first.Caller)
			}
			g.do("GET", path, "", headers...).wantProblem(401, "unauthenticated", "expired")
		})
	}
}

func TestCORS(t *testing.T) {
	const page, allow = "https://page.example", "Access-Control-Allow-Origin"
	o := withKeys(t)
	o.CORSOrigins = []string{page}
	g, adminAPI := servePublic(t, o), serveAdmin(t, o)
	preflight := func(g *gateway, origin string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest("OPTIONS", add, nil)
		r.Header.Set("Origin", origin)
		r.Header.Set("Access-Control-Request-Method", "POST")
		r.Header.Set("Access-Control-Request-Headers", "authorization,idempotency-key")
		g.Config.Handler.ServeHTTP(w, r)
		return w
	}
	if w := preflight(g, page); w.Code != 204 || w.Header().Get(allow) != page || w.Header().Get("Access-Control-Allow-Headers") != "authorization,idempotency-key" {
		t.Errorf("the preflight got %d %v", w.Code, w.Header())
	}
	if preflight(g, page+".evil.example").Header().Get(allow) != "" || preflight(adminAPI, page).Header().Get(allow) != "" {
		t.Error("an unlisted page, or the admin API, passed a preflight")
	}
	a := g.do("POST", add, "", "Origin: "+page).wantProblem(401, "unauthenticated", "").wantHeader(allow, page).wantHeader("Vary", "Origin")
	if !strings.Contains(a.header.Get("Access-Control-Expose-Headers"), "ETag") {
		t.Errorf("a page cannot read the ETag: %v", a.header)
	}

	o.Keys = nil
	g = servePublic(t, o)
	g.do("POST", add, "", "Origin: "+page, "Sec-Fetch-Site: cross-site").wantSuccess(page)
	g.do("POST", add, "", "Origin: https://other.example").wantProblem(403, "forbidden", "CORS_ORIGINS").wantHeader(allow, "")
}
