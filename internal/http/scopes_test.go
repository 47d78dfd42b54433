package httpapi_test

import (
	"strings"
	"testing"
)

func TestScopesJudgeTheDecodedID(t *testing.T) {
	o, sign := withJWTs(t)
	g := servePublic(t, o)
	for scope, paths := range map[string]map[string]int{
		"read@counter=acme":     {"acme": 200, "%61cme": 200, "-?_id=acme": 200, "acme2": 403, "acm": 403, "-": 403, "-?_id=acme2": 403},
		"read@counter=-":        {"-": 200, "-?_id=acme": 403},
		"read@counter=a/b=c.d":  {"a%2Fb=c.d": 200, "a": 403, "a%2Fb=c.de": 403},
		"read@counter=a%2525":   {"a%2525": 200, "a%25": 403},
		"read@counter/a.b=c":    {"a.b=c": 200, "a.b=cd/get": 200, "a": 403, "c": 403},
		"read@counter/=a":       {"=ab": 200, "a": 403},
		"read@counter.get=a":    {"a/get": 200, "a/%67et": 200, "-/get?_id=a": 200, "a/get2": 403, "a2/get": 403, "-/get?_id=b": 403},
		"read@counter.get/a.b=": {"a.b=c/get": 200, "a.b=c": 403, "a/get": 403},
		// A token's malformed scope grants nothing.
		"read@counter= read@counter. read@counter.view= read@.view": {"a": 403, "-": 403},
	} {
		token := sign(claims{"scope": scope})
		for path, want := range paths {
			if a := g.do("GET", "/v1/entities/counter/"+path, "", token); a.status != want {
				t.Errorf("%s with %s: got %d, want %d", a.request, scope, a.status, want)
			}
		}
	}
}

func TestAllowTellsOnlyOfTheMethodInTheScope(t *testing.T) {
	o, sign := withJWTs(t)
	g := servePublic(t, o)
	g.do("DELETE", add, "", sign(claims{"scope": "write@counter.add"})).wantHeader("Allow", "POST")
	g.do("DELETE", add, "", sign(claims{"scope": "write@counter.get"})).wantHeader("Allow", "GET, HEAD, POST")
}

func TestAStreamShowsTheViewOnlyToWhoMayReadIt(t *testing.T) {
	o, sign := withJWTs(t)
	if err := o.Keys.UnmarshalText([]byte("e:e-secret:read@counter.events,v:v-secret:read@counter.events+read@counter.view=a")); err != nil {
		t.Fatal(err)
	}
	g := servePublic(t, o)
	const hidden, shown = "event: view\ndata: null\n", "event: view\ndata: {\"value\":2}\n"
	for token, want := range map[string]string{
		bearer + "e-secret":                          hidden,
		bearer + "v-secret":                          shown,
		sign(claims{"scope": "read@counter.events"}): hidden,
		sign(claims{"scope": "read@counter=a"}):      shown,
	} {
		for _, a := range []answer{g.do("GET", entity+"/_events", "", token), g.do("GET", entity+"/_events?_ticket="+g.ticket(entity, token), "")} {
			if !strings.Contains(a.body, want) {
				t.Errorf("%.50s: got %q, want %q", a.request, a.body, want)
			}
		}
	}
}
