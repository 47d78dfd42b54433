package indexes

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// notes declares a type whose state is a name, in an App of its own.
func notes(c *harness.Cluster) (*sk.App, *sk.Type[string, string]) {
	app, note := sk.NewApp(sk.Config{RedisURL: c.Redis.URL, Shards: 4, LogLevel: "error"}), sk.Entity[string, string]("note", sk.Deletable())
	sk.Command[string, sk.None](note, "give", sk.Public).Handle(app, func(_ *sk.Turn, owner *string, in string) (sk.None, error) {
		*owner = in
		return sk.None{}, nil
	})
	return app, note
}

func byOwner(_ string, owner *string) []sk.Entry[string, sk.None] {
	return []sk.Entry[string, sk.None]{{Key: *owner}}
}

// run runs a worker until stop or the test's end.
func run(t *testing.T, app *sk.App) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := app.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// await repeats a request until its answer holds a text.
func await(t *testing.T, c *harness.Client, path, text string) {
	t.Helper()
	harness.Eventually(t, path, func(context.Context) error {
		if r := c.Do("GET", path, ""); !strings.Contains(r.Body, text) {
			return fmt.Errorf("%v lacks %s", r, text)
		}
		return nil
	})
}

// awaitListed waits until the operator's list has an index that fits, and returns it.
func awaitListed(t *testing.T, g *harness.Gateway, query string, fits func(admin.Index) bool) (x admin.Index) {
	t.Helper()
	harness.Eventually(t, "an index that fits", func(context.Context) error {
		r := g.AdminAPI.Do("GET", "/v1/cluster/indexes"+query, "")
		if r.Status != 200 {
			return fmt.Errorf("got %v", r)
		}
		for _, x = range decode[admin.IndexList](t, r).Indexes {
			if fits(x) {
				return nil
			}
		}
		return fmt.Errorf("got %v", r)
	})
	return x
}

// withoutIndexes runs a gateway, and a worker whose notes have no index yet.
func withoutIndexes(t *testing.T) (c *harness.Cluster, g *harness.Gateway, stop func()) {
	c = harness.New(t, redistest.Start(t), harness.Quick()...)
	g = c.Gateway()
	app, _ := notes(c)
	stop = run(t, app)
	await(t, g.Client, "/openapi.json", "note_give")
	return c, g, stop
}

func TestWhoMayQuery(t *testing.T) {
	t.Parallel()
	issuer, key := new(apitest.Issuer), apitest.NewKey(t, "1")
	issuer.Publish(key)
	jwks := httptest.NewServer(issuer)
	t.Cleanup(jwks.Close)
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	open, g := c.Gateway(), c.Gateway(
		"SHARDKEEL_JWT_JWKS_URL="+jwks.URL, "SHARDKEEL_JWT_ISSUER="+apitest.IssuerName, "SHARDKEEL_JWT_AUDIENCE="+apitest.Audience,
		"SHARDKEEL_API_KEYS=ops:ops-secret:read@note,bob:bob-secret:read@note/b")
	app, note := notes(c)
	sk.Index(note, "all", byOwner, sk.Public)
	sk.Index(note, "mine", byOwner, sk.Public, sk.ByCaller())
	sk.Index(note, "hidden", byOwner)
	sk.Index(note, "team", byOwner, sk.Public).Authorize(app, func(t *sk.Turn, r sk.Range[string]) error {
		if r.Equal == nil || *r.Equal != t.Caller() && !t.Claims().Has("team", *r.Equal) {
			return sk.Reject(403, "not_your_team", "ask for one of your team")
		}
		return nil
	})
	document, err := app.OpenAPI()
	if err != nil || !strings.Contains(string(document), `"/v1/indexes/note/mine/_count"`) || strings.Contains(string(document), "hidden") {
		t.Fatalf("the App's document does not have just the public indexes: %v", err)
	}
	run(t, app)
	await(t, open.Client, "/openapi.json", strings.TrimSpace(string(document)))
	for id, owner := range map[string]string{"a1": "ann", "a2": "ann", "a3": "anna", "b1": "bob"} {
		open.Command("note", id, "give", `"`+owner+`"`).Want(t, 200)
	}
	harness.Eventually(t, "the gateway with keys to know the type", func(context.Context) error {
		if r := g.Do("GET", "/v1/indexes/note/all", "", "Authorization", "Bearer ops-secret"); r.Status != 200 {
			return fmt.Errorf("got %v", r)
		}
		return nil
	})

	jwt := func(subject, scope string, team ...string) string {
		return apitest.Sign(t, key, map[string]any{"sub": subject, "scope": scope, "team": team})
	}
	ask := func(token, path string) *harness.Response {
		return g.Do("GET", "/v1/indexes/note/"+path, "", "Authorization", "Bearer "+token)
	}
	wantIDs(t, ask("ops-secret", "all"), "a1", "a2", "a3", "b1")
	wantIDs(t, ask(jwt("ann", "write"), "all?key=bob"), "b1")
	ask("ops-secret", "hidden").WantRefusal(t, 404, "unknown_index")
	ask("wrong", "all").WantRefusal(t, 401, "unauthenticated")
	for _, index := range []string{"all", "mine", "team?key=ann"} {
		ask(jwt("ann", "read@other admin"), index).WantRefusal(t, 403, "forbidden")
	}

	for _, scope := range []string{"read@note/a", "read@note=a1", "write@note.give"} {
		ann := jwt("ann", scope, "bob")
		for _, path := range []string{"all?key=ann", "all/_count"} {
			if r := ask(ann, path).WantRefusal(t, 403, "forbidden"); !strings.Contains(r.Header.Get("WWW-Authenticate"), "insufficient_scope") {
				t.Errorf("%v does not ask for a wider scope", r)
			}
		}
		wantIDs(t, ask(ann, "mine"), "a1", "a2")
		wantIDs(t, ask(ann, "mine?key=ann"), "a1", "a2")
		ask(ann, "mine/_count").WantBody(t, `{"count":2}`)
		ask(ann, "mine?key=anna").WantRefusal(t, 403, "forbidden")
		wantIDs(t, ask(ann, "team?key=bob"), "b1")
		ask(ann, "team?key=anna").WantRefusal(t, 403, "not_your_team")
		ask(ann, "team/_count").WantRefusal(t, 403, "not_your_team")
	}

	// A whole scope lifts neither limit, and nor does a gateway that asks for none.
	wantIDs(t, ask("ops-secret", "mine"))
	ask("ops-secret", "team?key=bob").WantRefusal(t, 403, "not_your_team")
	open.Do("GET", "/v1/indexes/note/mine?key=ann", "").WantRefusal(t, 403, "forbidden")
	// A subject does not pass for the key of its name, and a cursor is no use to another caller.
	wantIDs(t, ask("bob-secret", "mine"), "b1")
	wantIDs(t, ask("bob-secret", "team?key=bob"), "b1")
	wantIDs(t, ask(jwt("bob", "read"), "mine"))
	page := wantIDs(t, ask(jwt("ann", "read"), "mine?_limit=1"), "a1")
	ask("bob-secret", "mine?_cursor="+*page.Cursor).WantRefusal(t, 400, "invalid_request")
}

func TestABuildThatFailsIsShown(t *testing.T) {
	t.Parallel()
	c, g, stop := withoutIndexes(t)
	g.Command("note", "short", "give", `"ann"`).Want(t, 200)
	g.Command("note", "long", "give", `"`+strings.Repeat("x", 2000)+`"`).Want(t, 200)
	stop()

	after, note := notes(c)
	sk.Index(note, "all", byOwner, sk.Public)
	run(t, after)
	// The build fails in one shard, and ends in the others.
	x := awaitListed(t, g, "?type=note", func(x admin.Index) bool { return x.Status == admin.IndexStatusFailing && x.WholeShards == 3 })
	if x.Name != "all" || x.Shards != 4 || *x.FailedID != "long" || !strings.Contains(*x.Error, "limit") {
		t.Errorf("the index is %+v, at %s: %s", x, *x.FailedID, *x.Error)
	}
	for _, path := range []string{"all", "all/_count"} {
		if r := g.Do("GET", "/v1/indexes/note/"+path, "").WantRefusal(t, 503, "index_building"); r.Header.Get("Retry-After") == "" {
			t.Errorf("%v has no Retry-After", r)
		}
	}
	g.AdminAPI.Do("GET", "/v1/cluster/indexes?type=other", "").WantRefusal(t, 404, "unknown_type")
}

func TestAnOperatorSeesWhyAnIndexIsNotBuilt(t *testing.T) {
	t.Parallel()
	c, g, stop := withoutIndexes(t)
	g.Command("note", "a", "give", `"ann"`).Want(t, 200)
	shown := func(name string, status admin.IndexStatus) admin.Index {
		t.Helper()
		return awaitListed(t, g, "", func(x admin.Index) bool { return x.Name == name && x.Status == status })
	}

	after, note := notes(c)
	sk.Index(note, "broken", func(string, *string) []sk.Entry[int, int] { panic("no owner") })
	sk.Index(note, "sound", byOwner)
	run(t, after)
	shown("sound", admin.IndexStatusWaiting)
	stop()
	shown("sound", admin.IndexStatusReady)
	if x := shown("broken", admin.IndexStatusFailing); *x.Error != `index "broken": panic: no owner` {
		t.Errorf("the cause is given as %q", *x.Error)
	}
}
