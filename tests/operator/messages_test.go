package operator

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	messages = "/v1/cluster/messages"
	// This setting has the probe host the type "depot" and the pool "van" too.
	withDepot = "PROBE_DEPOT=1"
)

// awaitWaiting returns the listed messages, in the order of their sorted summaries.
func awaitWaiting(t *testing.T, g *harness.Gateway, query string, want ...string) (listed []admin.Message) {
	t.Helper()
	summary := func(m admin.Message) string {
		return fmt.Sprintf("%s>%s/%s.%s %s %d", m.From.ID, m.To.Type, m.To.ID, m.Method, m.Reason, m.Failures)
	}
	harness.Eventually(t, fmt.Sprint("the waiting messages ", want), func(context.Context) error {
		listed = nil
		for cursor := new(""); cursor != nil; {
			page := get[admin.MessageList](t, g, messages+"?limit=2&cursor="+*cursor+query)
			listed, cursor = append(listed, page.Messages...), page.Cursor
		}
		slices.SortStableFunc(listed, func(a, b admin.Message) int { return strings.Compare(summary(a), summary(b)) })
		if !slices.EqualFunc(listed, want, func(m admin.Message, want string) bool { return summary(m) == want }) {
			return fmt.Errorf("got %+v", listed)
		}
		return nil
	})
	return listed
}

func TestWaitingMessages(t *testing.T) {
	t.Parallel()
	c := harness.New(t, redistest.Start(t), harness.Quick("SHARDKEEL_DELIVERY_RETRY_INTERVAL=1h")...)
	g, host := c.Gateway(), c.WorkerFrom(probePackage, withDepot)
	c.Settle()
	dispatch := func(from, to string, n int) {
		t.Helper()
		g.Command("box", from, "dispatch", fmt.Sprintf(`{"to":%q,"n":%d}`, to, n)).Want(t, http.StatusOK)
	}
	giveUp := func(m admin.Message) *harness.Response {
		return g.AdminAPI.Do(http.MethodDelete, messages+"/"+m.ID, "")
	}

	dispatch("a", "depot", -1)
	dispatch("a", "depot", 1)
	dispatch("b", "van", 1)
	dispatch("c", "nowhere", 1)
	dispatch("d", "timer", -1)
	all := awaitWaiting(t, g, "",
		"a>depot/d.store queued 0", "a>depot/d.store retrying 1", "b>van/.drive retrying 1", "c>nowhere/n.lose no_type 0", "d>box/d.accept retrying 1")
	awaitWaiting(t, g, "&type=nowhere", "c>nowhere/n.lose no_type 0")
	awaitWaiting(t, g, "&id=d&reason=retrying", "a>depot/d.store retrying 1", "d>box/d.accept retrying 1")
	for _, m := range all {
		giveUp(m).Want(t, http.StatusNoContent)
		giveUp(m).WantRefusal(t, http.StatusNotFound, "not_found")
	}
	awaitWaiting(t, g, "")
	for _, letter := range awaitDead(t, g, 5) {
		i := slices.IndexFunc(all, func(m admin.Message) bool { return m.MessageID == letter.MessageID })
		if i < 0 || letter.Cause.Code != "given_up" || letter.Failures != all[i].Failures {
			t.Errorf("got the dead letter %+v", letter)
		}
	}
	awaitBox(t, g, "c", `{"open":false,"sum":410}`) // the one reply to its request

	c.WorkerFrom(probePackage)
	c.Settle()
	host.Term()
	dispatch("e", "depot", 10)
	dispatch("f", "depot", 100)
	dispatch("g", "van", 1)
	gone := awaitWaiting(t, g, "", "e>depot/d.store no_type 0", "f>depot/d.store no_type 0", "g>van/.drive no_type 0")
	giveUp(gone[0]).Want(t, http.StatusNoContent)
	giveUp(gone[2]).Want(t, http.StatusNoContent)
	c.WorkerFrom(probePackage, withDepot)
	awaitWaiting(t, g, "")
	g.View("depot", "d").WantBody(t, `{"open":false,"sum":100}`)
	if r := giveUp(gone[1]); r.Problem.Code != "not_found" && r.Problem.Code != "already_started" {
		t.Errorf("for a message that has run, got %v", r)
	}

	giveUp(admin.Message{ID: "nonsense"}).WantRefusal(t, http.StatusNotFound, "not_found")
	g.AdminAPI.Do(http.MethodGet, messages+"?cursor=nonsense", "").WantRefusal(t, http.StatusBadRequest, "invalid_request")
}

func TestAsyncCommands(t *testing.T) {
	c, g, w := start(t)
	const annsKey, bobsKey = "ann-0123456789abcdef0123456789", "bob-0123456789abcdef0123456789"
	keyed := c.Gateway("SHARDKEEL_API_KEYS=ann:" + annsKey + ":write@box,bob:" + bobsKey + ":write")
	begin := func(id, delay string, n int) string {
		t.Helper()
		return g.Command("box", id, "put", fmt.Sprintf(`{"to":"","n":%d}`, n), "Shardkeel-Delay", delay).Want(t, http.StatusAccepted).Header.Get("Location")
	}
	await := func(path string) *harness.Response { return g.Do(http.MethodGet, path, "", "Prefer", "wait=30") }

	rejected := begin("a/ ?", "0s", 1)
	if r := await(rejected); !strings.Contains(r.Body, `"status":"rejected"`) || !strings.Contains(r.Body, `"code":"shut"`) {
		t.Errorf("got %v", r)
	}
	g.Command("box", "a/ ?", "open", "").Want(t, http.StatusOK)
	g.AdminAPI.Do(http.MethodPost, deadLetters+"/"+awaitDead(t, g, 1)[0].ID+"/retry", "").Want(t, http.StatusAccepted)
	await(rejected).WantBody(t, `{"status":"done","result":1}`)
	g.Do(http.MethodDelete, rejected, "").WantRefusal(t, http.StatusConflict, "already_started")
	mailed := g.SingletonCommand("office", "mail", `{"to":"a/ ?","n":1}`, "Prefer", "respond-async").Header.Get("Location")
	await(mailed).WantBody(t, `{"status":"done","result":{}}`)

	// Each command either runs or is cancelled, and both answers say which.
	g.Command("box", "race", "open", "").Want(t, http.StatusOK)
	ran := 0
	for i := range 40 {
		path := begin("race", fmt.Sprint(i%4, "ms"), 1)
		if g.Do(http.MethodDelete, path, "").Status == http.StatusNoContent {
			await(path).WantBody(t, `{"status":"cancelled"}`)
		} else {
			ran++
			await(path).WantBody(t, fmt.Sprintf(`{"status":"done","result":%d}`, ran))
		}
	}
	awaitBox(t, g, "race", fmt.Sprintf(`{"open":true,"sum":%d}`, ran))

	harness.Eventually(t, "the second gateway", keyed.Ready)
	ann, bob := []string{"Authorization", "Bearer " + annsKey}, []string{"Authorization", "Bearer " + bobsKey}
	anns := keyed.Command("box", "b", "put", `{"to":"","n":1}`, append(ann, "Shardkeel-Delay", "1h")...).Want(t, http.StatusAccepted).Header.Get("Location")
	for _, method := range []string{http.MethodGet, http.MethodDelete} {
		keyed.Do(method, anns, "", bob...).WantRefusal(t, http.StatusNotFound, "not_found")
		g.Do(method, anns, "").WantRefusal(t, http.StatusNotFound, "not_found")
	}
	keyed.Do(http.MethodGet, anns, "", append(ann, "Prefer", "wait=1")...).WantBody(t, `{"status":"pending"}`)

	// A wait outlasts a time with no worker at all.
	delayed := begin("b", "1h", 1)
	var waiter sync.WaitGroup
	var heard *harness.Response
	waiter.Go(func() { heard = await(delayed) })
	w.Term()
	c.WorkerFrom(probePackage)
	harness.Eventually(t, "a cancel", func(context.Context) error {
		if r := g.Do(http.MethodDelete, delayed, ""); r.Status != http.StatusNoContent {
			return fmt.Errorf("got %v", r)
		}
		return nil
	})
	waiter.Wait()
	heard.WantBody(t, `{"status":"cancelled"}`)

	metrics, err := g.Metrics(t.Context())
	for _, method := range []string{"_status", "_cancel"} {
		if n, _ := harness.Sum(metrics, "shardkeel_calls_total", `type="box"`, `method="`+method+`"`, `code="ok"`); n == 0 {
			t.Errorf("no call of %s was counted (%v)", method, err)
		}
	}
	if _, timed := harness.Sum(metrics, "shardkeel_call_duration_seconds_count", `method="_status"`); timed {
		t.Error("waits were timed")
	}
}
