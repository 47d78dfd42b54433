// Package operator checks the admin API's view of stored data, on real programs.
package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	probePackage = "github.com/shardkeel/shardkeel/tests/operator/probe"
	boxes        = "/v1/cluster/types/box/entities"
	office       = "/v1/cluster/singletons/office"
	deadLetters  = "/v1/cluster/dead-letters"
)

func TestMain(m *testing.M) { harness.Main(m) }

func start(t *testing.T) (*harness.Cluster, *harness.Gateway, *harness.Worker) {
	t.Parallel()
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g, w := c.Gateway(), c.WorkerFrom(probePackage)
	c.Settle()
	return c, g, w
}

// get decodes into the generated client's types, and so checks them too.
func get[T any](t *testing.T, g *harness.Gateway, path string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(g.AdminAPI.Do(http.MethodGet, path, "").Want(t, http.StatusOK).Body), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func awaitDead(t *testing.T, g *harness.Gateway, n int) (letters []admin.DeadLetter) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(n, " dead letters"), func(context.Context) error {
		if letters = get[admin.DeadLetterList](t, g, deadLetters).DeadLetters; len(letters) != n {
			return fmt.Errorf("got %+v", letters)
		}
		return nil
	})
	return letters
}

func awaitBox(t *testing.T, g *harness.Gateway, id, want string) {
	t.Helper()
	harness.Eventually(t, "a delivery", func(context.Context) error {
		if r := g.View("box", id); r.Body != want {
			return fmt.Errorf("got %v, want %s", r, want)
		}
		return nil
	})
}

func TestListingInspectingAndDeleting(t *testing.T) {
	_, g, w := start(t)
	want := []string{"a/1", "a/2", "a/é ?"}
	for _, id := range append([]string{"b"}, want...) {
		g.Command("box", id, "open", "").Want(t, http.StatusOK)
	}
	var ids []string
	for cursor := new(""); cursor != nil; {
		page := get[admin.EntityList](t, g, boxes+"?prefix=a/&limit=2&cursor="+*cursor)
		ids, cursor = append(ids, page.IDs...), page.Cursor
	}
	if slices.Sort(ids); !slices.Equal(ids, want) {
		t.Errorf("got %q, want %q", ids, want)
	}

	id, path := want[2], boxes+"/"+url.PathEscape(want[2])
	g.Command("box", id, "remind", `{"to":"","n":9007199254740993}`).Want(t, http.StatusOK)
	const state = `{"open":true,"sum":9007199254740993}`
	awaitBox(t, g, id, state)
	e := get[admin.Entity](t, g, path)
	if string(e.State) != state || `"`+e.Version+`"` != g.View("box", id).ETag() || e.Owner != w.UID() ||
		e.Shard != harness.ShardOf(id, harness.QuickShards) || e.ExpiresAt == nil || time.Until(*e.ExpiresAt).Round(time.Hour) != time.Hour {
		t.Errorf("got %+v", e)
	}
	if len(e.Timers) != 1 || e.Timers[0].Name != "hourly" || *e.Timers[0].EveryMs != time.Hour.Milliseconds() {
		t.Errorf("got the timers %+v", e.Timers)
	}

	g.Delete("box", id).WantRefusal(t, http.StatusMethodNotAllowed, "method_not_allowed")
	g.SingletonCommand("office", "mail", `{"to":"b","n":1}`).Want(t, http.StatusOK)
	for _, path := range []string{path, office} {
		g.AdminAPI.Do(http.MethodGet, path, "").Want(t, http.StatusOK)
		for range 2 {
			g.AdminAPI.Do(http.MethodDelete, path, "").Want(t, http.StatusNoContent)
		}
		g.AdminAPI.Do(http.MethodGet, path, "").WantRefusal(t, http.StatusNotFound, "not_found")
	}
	g.View("box", id).WantRefusal(t, http.StatusNotFound, "not_found")

	for path, code := range map[string]string{
		boxes + "?cursor=nonsense": "invalid_request", deadLetters + "?cursor=nonsense": "invalid_request",
		boxes + "/%00": "invalid_id", deadLetters + "?type=nope": "unknown_type",
		"/v1/cluster/types/office/entities": "unknown_type", "/v1/cluster/singletons/box": "unknown_type",
	} {
		if r := g.AdminAPI.Do(http.MethodGet, path, ""); r.Problem.Code != code {
			t.Errorf("got %v, want %s", r, code)
		}
	}
}

func TestDeadLetters(t *testing.T) {
	_, g, _ := start(t)
	g.Command("box", "a/b", "post", `{"to":"shut","n":1}`).Want(t, http.StatusOK)
	send := awaitDead(t, g, 1)[0]
	if send.From != (admin.Address{Kind: "entity", Type: "box", ID: "a/b"}) || send.To.ID != "shut" || send.Method != "accept" ||
		send.Cause.Code != "shut" || string(send.Input) != `{"to":"shut","n":1}` || time.Since(send.DiedAt).Abs() > time.Minute {
		t.Errorf("got %+v", send)
	}
	g.Command("box", "shut", "remind", `{"to":"","n":10}`).Want(t, http.StatusOK)
	g.SingletonCommand("office", "mail", `{"to":"shut","n":100}`).Want(t, http.StatusOK)
	g.Command("box", "c", "post", `{"to":"shut","n":1000}`).Want(t, http.StatusOK)
	letters := awaitDead(t, g, 4)
	if !slices.IsSortedFunc(letters, func(a, b admin.DeadLetter) int { return b.DiedAt.Compare(a.DiedAt) }) {
		t.Errorf("not newest first: %+v", letters)
	}
	first := get[admin.DeadLetterList](t, g, deadLetters+"?limit=3")
	if rest := get[admin.DeadLetterList](t, g, deadLetters+"?cursor="+*first.Cursor); len(rest.DeadLetters) != 1 || rest.DeadLetters[0].ID != letters[3].ID {
		t.Errorf("the second page is %+v", rest)
	}
	if only := get[admin.DeadLetterList](t, g, deadLetters+"?type=office").DeadLetters; len(only) != 1 || only[0].From.Kind != "singleton" {
		t.Errorf("the singleton's are %+v", only)
	}

	g.Command("box", "shut", "open", "").Want(t, http.StatusOK)
	for _, l := range letters {
		path, status := deadLetters+"/"+l.ID+"/retry", http.StatusAccepted
		if l.From.ID == "c" {
			path, status = deadLetters+"/"+l.ID+"/discard", http.StatusNoContent
		}
		g.AdminAPI.Do(http.MethodPost, path, "").Want(t, status)
		g.AdminAPI.Do(http.MethodPost, path, "").WantRefusal(t, http.StatusNotFound, "not_found")
	}
	awaitBox(t, g, "shut", `{"open":true,"sum":111}`)
	awaitDead(t, g, 0)
	g.AdminAPI.Do(http.MethodPost, deadLetters+"/nonsense/retry", "").WantRefusal(t, http.StatusNotFound, "not_found")
}

func TestDeletingAType(t *testing.T) {
	c, g, w := start(t)
	const path = "/v1/cluster/types/office?confirm=office"
	// Enough sends that the receiver's shard would take a sender that started over for a late one.
	g.Command("box", "a", "open", "").Want(t, http.StatusOK)
	for i := 1; i <= 5; i++ {
		g.SingletonCommand("office", "mail", `{"to":"a","n":1}`).Want(t, http.StatusOK)
		awaitBox(t, g, "a", fmt.Sprintf(`{"open":true,"sum":%d}`, i))
	}
	g.SingletonCommand("office", "mail", `{"to":"shut","n":1}`).Want(t, http.StatusOK)
	awaitDead(t, g, 1)
	g.AdminAPI.Do(http.MethodDelete, path, "").WantRefusal(t, http.StatusConflict, "conflict")

	stop := func() {
		w.Term()
		harness.Eventually(t, "no host", func(ctx context.Context) error {
			if types, err := g.Types(ctx); err != nil || len(types[0].Hosts) > 0 {
				return fmt.Errorf("got %+v, %w", types, err)
			}
			return nil
		})
	}
	stop()
	if e := get[admin.Entity](t, g, office); e.Owner != "" {
		t.Errorf("with no worker, got %+v", e)
	}
	for _, query := range []string{"", "?confirm=box"} {
		g.AdminAPI.Do(http.MethodDelete, "/v1/cluster/types/office"+query, "").WantRefusal(t, http.StatusBadRequest, "invalid_request")
	}
	for range 2 {
		g.AdminAPI.Do(http.MethodDelete, path, "").Want(t, http.StatusNoContent)
	}
	g.SingletonCommand("office", "mail", `{"to":"a","n":1}`).WantRefusal(t, http.StatusNotFound, "unknown_type")

	w = c.WorkerFrom(probePackage)
	c.Settle()
	awaitDead(t, g, 0)
	g.AdminAPI.Do(http.MethodGet, office, "").WantRefusal(t, http.StatusNotFound, "not_found")
	g.SingletonCommand("office", "mail", `{"to":"a","n":1}`).Want(t, http.StatusOK)
	awaitBox(t, g, "a", `{"open":true,"sum":6}`)

	stop()
	g.AdminAPI.Do(http.MethodDelete, "/v1/cluster/types/box?confirm=box", "").Want(t, http.StatusNoContent)
	c.WorkerFrom(probePackage, "SHARDKEEL_SHARDS=3")
	c.Settle()
	g.AdminAPI.Do(http.MethodGet, boxes, "").WantBody(t, `{"ids":[]}`)
	g.Command("box", "a", "open", "").Want(t, http.StatusOK)
	g.View("box", "a").WantBody(t, `{"open":true,"sum":0}`)
}
