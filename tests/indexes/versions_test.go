package indexes

import (
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func allowAll(*sk.Turn, sk.Range[string]) error { return nil }

// awaitIndex waits until a version of the only index is whole in so many of its four shards.
func awaitIndex(t *testing.T, g *harness.Gateway, version, wholeShards int) {
	t.Helper()
	awaitListed(t, g, "", func(x admin.Index) bool { return x.Version == version && x.WholeShards == wholeShards })
}

// withFirstVersion runs a worker with the index "all" and a note of ann's and of bob's.
func withFirstVersion(t *testing.T, hook func(*sk.Turn, sk.Range[string]) error) (c *harness.Cluster, g *harness.Gateway, stop func()) {
	c = harness.New(t, redistest.Start(t), harness.Quick()...)
	g = c.Gateway()
	app, note := notes(c)
	if x := sk.Index(note, "all", byOwner, sk.Public); hook != nil {
		x.Authorize(app, hook)
	}
	stop = run(t, app)
	awaitIndex(t, g, 1, 4)
	g.Command("note", "a", "give", `"ann"`).Want(t, 200)
	g.Command("note", "b", "give", `"bob"`).Want(t, 200)
	return c, g, stop
}

// withoutBob is an index's function whose build cannot end while bob has a note.
func withoutBob[K any](k K) func(string, *string) []sk.Entry[K, string] {
	return func(_ string, owner *string) []sk.Entry[K, string] {
		if *owner == "bob" {
			return []sk.Entry[K, string]{{Key: k, Value: strings.Repeat("x", 3000)}}
		}
		return []sk.Entry[K, string]{{Key: k}}
	}
}

func TestAWholeVersionThatGoesByCallerIsNotPassedOver(t *testing.T) {
	t.Parallel()
	c, g, stop := withFirstVersion(t, nil)
	g.Command("note", "a2", "give", `"anna"`).Want(t, 200)
	stop()
	app, note := notes(c)
	sk.Index(note, "all", byOwner, sk.Public)
	sk.Index(note, "all", withoutBob("ann"), sk.Public, sk.ByCaller(), sk.IndexVersion(2))
	run(t, app)
	keyed := c.Gateway("SHARDKEEL_API_KEYS=ann:ann-secret:read")
	harness.Eventually(t, "the gateway", keyed.Ready)
	ask := func() *harness.Response {
		return keyed.Do("GET", "/v1/indexes/note/all?key=anna", "", "Authorization", "Bearer ann-secret")
	}
	awaitIndex(t, g, 2, 3)
	wantIDs(t, ask(), "a2")

	g.Delete("note", "b").Want(t, 204)
	awaitIndex(t, g, 2, 4)
	ask().WantRefusal(t, 403, "forbidden")
}

func TestAnOldParameterDoesNotPassTheNewVersionsGuard(t *testing.T) {
	t.Parallel()
	type holder struct {
		Name string `json:"name"`
	}
	byHolder := func(_ string, owner *string) []sk.Entry[holder, string] {
		return []sk.Entry[holder, string]{{Key: holder{*owner}}}
	}
	for name, declare := range map[string]func(*sk.App, *sk.Type[string, string]){
		"ByCaller": func(_ *sk.App, note *sk.Type[string, string]) {
			sk.Index(note, "all", byHolder, sk.Public, sk.IndexVersion(2), sk.ByCaller())
		},
		"a hook": func(app *sk.App, note *sk.Type[string, string]) {
			sk.Index(note, "all", byHolder, sk.Public, sk.IndexVersion(2)).Authorize(app, func(*sk.Turn, sk.Range[holder]) error { return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, g, stop := withFirstVersion(t, nil)
			stop()
			app, note := notes(c)
			sk.Index(note, "all", byOwner, sk.Public)
			declare(app, note)
			run(t, app)
			awaitIndex(t, g, 2, 4)
			keyed := c.Gateway("SHARDKEEL_API_KEYS=ann:ann-secret:read")
			harness.Eventually(t, "the gateway", keyed.Ready)
			ask := func(query string) *harness.Response {
				return keyed.Do("GET", "/v1/indexes/note/all?"+query, "", "Authorization", "Bearer ann-secret")
			}
			wantIDs(t, ask("name=ann"), "a")
			ask("key=bob").WantRefusal(t, 400, "invalid_input")
		})
	}
}

func TestTheOldVersionTakesNoBoundThatIsMeantForAnotherPart(t *testing.T) {
	t.Parallel()
	c, g, stop := withFirstVersion(t, nil)
	stop()
	app, note := notes(c)
	sk.Index(note, "all", byOwner, sk.Public)
	sk.Index(note, "all", withoutBob(3), sk.Public, sk.IndexVersion(2))
	run(t, app)
	awaitIndex(t, g, 2, 3)
	// No key of version 2 is that high, and as a string 100 is below every name.
	g.Do("GET", "/v1/indexes/note/all?_from=100", "").WantRefusal(t, 503, "index_building")
	g.Do("GET", "/v1/indexes/note/all/_count?_to=100", "").WantRefusal(t, 503, "index_building")
	wantIDs(t, g.Do("GET", "/v1/indexes/note/all?_from=b", ""), "b")
	wantIDs(t, g.Do("GET", "/v1/indexes/note/all", ""), "a", "b")
}

func TestAnIndexWithAHookChangesWithNoGap(t *testing.T) {
	t.Parallel()
	c, g, _ := withFirstVersion(t, allowAll)
	app, note := notes(c)
	sk.Index(note, "all", byOwner, sk.Public).Authorize(app, allowAll)
	sk.Index(note, "all", byOwner, sk.Public, sk.IndexVersion(2)).Authorize(app, allowAll)
	run(t, app)
	awaitIndex(t, g, 2, 2)
	for range 30 {
		wantIDs(t, g.Do("GET", "/v1/indexes/note/all", ""), "a", "b")
	}
}

func TestAHookThatOnlySomeWorkersHaveJudgesEveryQuery(t *testing.T) {
	t.Parallel()
	c, g, _ := withFirstVersion(t, nil)
	app, note := notes(c)
	sk.Index(note, "all", byOwner, sk.Public).Authorize(app, func(_ *sk.Turn, r sk.Range[string]) error {
		if r.Equal == nil {
			return sk.Reject(403, "too_wide", "give a key")
		}
		return nil
	})
	run(t, app)
	await(t, g.Client, "/v1/indexes/note/all", "too_wide")
	for range 30 {
		wantIDs(t, g.Do("GET", "/v1/indexes/note/all?key=ann", ""), "a")
		g.Do("GET", "/v1/indexes/note/all", "").WantRefusal(t, 403, "too_wide")
	}
}

func TestACountIgnoresTheLimitAndTheCursor(t *testing.T) {
	t.Parallel()
	_, g, _ := withFirstVersion(t, nil)
	page := wantIDs(t, g.Do("GET", "/v1/indexes/note/all?_order=desc&_limit=1", ""), "b")
	g.Do("GET", "/v1/indexes/note/all/_count?_limit=1&_cursor="+*page.Cursor, "").WantBody(t, `{"count":2}`)
}
