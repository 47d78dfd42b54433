package console

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const probe = "github.com/shardkeel/shardkeel/tests/console/probe"

var (
	longID    = markup + "/?#&" + strings.Repeat("0123456789abcdef", 6)
	longError = markup + " the card network has refused: " + strings.Repeat("x", 150) + strings.Repeat(" and then it said more", 20) + " THE END"
)

func bill(t *testing.T, g *harness.Gateway, tenant, card string, times int, later bool) {
	t.Helper()
	g.Command("tenant", tenant, "bill", fmt.Sprintf(`{"card":%q,"times":%d,"error":%q,"later":%t}`, card, times, longError, later)).Want(t, 200)
}

// awaitAdmin waits until a GET of the admin API has a text so many times.
func awaitAdmin(t *testing.T, g *harness.Gateway, path, text string, times int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(times, " of ", text, " in ", path), func(context.Context) error {
		if r := g.AdminAPI.Do("GET", path, ""); r.Status != 200 || strings.Count(r.Body, text) != times {
			return fmt.Errorf("it is %v", r)
		}
		return nil
	})
}

func awaitLetters(t *testing.T, g *harness.Gateway, n int) {
	t.Helper()
	awaitAdmin(t, g, "/v1/cluster/dead-letters", `"died_at"`, n)
}

func TestFromAttentionToTheCause(t *testing.T) {
	b := newBrowser(t)
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g := c.Gateway()
	g.AwaitOwned(c.WorkerFrom(probe, "SHARDKEEL_NODE_NAME=worker-1"))
	b.open(g.AdminURL)
	b.sees("#attention", "All is well")
	b.await(`text('#charts').includes('/s') && !text('#pressure').includes('control') && count('#idle tbody tr') > 0 && !$('#idle').checkVisibility()`)
	b.await(`![...document.querySelectorAll('.bad, .unowned')].some((e) => e.checkVisibility())`)
	b.photograph("well")

	g.Command("tenant", "big", "open", `{"note":"`+strings.Repeat("n", 50_000)+`"}`).Want(t, 200)
	bill(t, g, longID, "visa", 2, false)
	bill(t, g, "acme", "visa", 1, false)
	bill(t, g, "acme", "amex", 2, false)
	g.Command("tenant", "acme", "remind", "").Want(t, 200)
	g.Do("POST", "/v1/workflows/fickle/f", "").Want(t, 202)
	awaitLetters(t, g, 5)
	b.sees("#attention [data-kind=dead_letters]", "5 dead letters from tenant")
	b.await(`$('[data-kind=parked_runs] a')?.hash === '#workflows?workflow=fickle&status=parked'`)
	b.await(`$('[data-kind=waiting_messages] a')?.hash === '#messages?type=mailer'`)
	b.photograph("attention")

	b.typeIn("[data-kind=dead_letters] a", enter)
	b.await(`$('#type')?.value === 'tenant' && count('tbody tr') === 5`)
	b.await(`/handler_failed, 2 attempts, on worker-1\s+<img.*Trace\s+[0-9a-f]{32}/s.test(text('tbody tr')) && !text('tbody').includes('THE END')`)
	b.typeIn("td:nth-child(3) summary", enter)
	b.sees("tbody", "THE END")
	b.photograph("dead-letters-real")

	// The action takes the filter as it is typed, and leaves what dies after the question.
	g.Command("card", "visa", "mend", "").Want(t, 200)
	b.typeIn("#to_id", "visa")
	b.typeIn("#bulk button", enter)
	b.await(`/Retry 3 dead letters\?.*tenant.*visa.*3 × charge from tenant to card/s.test(text('#confirm'))`)
	b.photograph("bulk")
	b.accept("Retry")
	b.sees("#report", "Retried 3 dead letters.")
	b.sees("main", "No dead letters match")
	awaitAdmin(t, g, "/v1/cluster/types/card/entities/visa", `"charges":3`, 1)
	b.await(`$('#to_id').value = $('#type').value = '', true`)
	b.typeIn("#bulk button:last-child", enter)
	b.sees("#confirm", "There is no filter")
	bill(t, g, longID, "late", 1, false)
	awaitLetters(t, g, 3)
	b.accept("Discard 2 dead letters")
	b.sees("#report", "Discarded 2 dead letters.")
	b.await(`count('tbody tr') === 1`)

	// The receiver has no state, and its page has the letter all the same.
	b.typeIn(`[data-key="card/late"]`, enter)
	b.sees("main", "Nothing is stored")
	b.sees("#received", longID)
	b.typeIn("#received td a", enter)
	b.sees("#sent", "card/late")

	b.visit("#failures?type=card")
	b.await(fmt.Sprintf(`/attempt 2, on worker-1.*[0-9a-f]{32}/s.test(text('#failures tbody tr')) && text('#failures td a') === %q`, "tenant/"+longID))
	b.photograph("failures")

	b.visit("#entities?type=card")
	b.typeIn("#pause button", enter)
	b.accept("Pause the type card")
	b.sees("#pause", "are paused")
	b.visit("#overview")
	b.sees("[data-kind=paused]", "card")
	b.await(`count('.maps .mark') === 1`)
	bill(t, g, longID, "visa", 1, false)
	b.visit("#messages")
	b.sees("main", "until the type of its sender or receiver is resumed")
	b.photograph("messages-real")
	b.visit("#entities?type=card")
	b.typeIn("#pause button", enter)
	b.accept("Resume the type card")
	awaitAdmin(t, g, "/v1/cluster/types/card/entities/visa", `"charges":4`, 1)

	stop := keepCalling(t, func(int) { g.Command("card", longID, "mend", "") })
	defer stop()
	awaitAdmin(t, g, "/v1/cluster/hot?limit=1", "onerror", 1)
	b.visit("#top")
	b.sees("#hot tbody tr", "card/"+longID)
	stop()
	b.sees("#memory", "Exact.")
	b.sees("#by-type tbody tr", "tenant")
	b.sees("#by-kind", "dead letters")
	b.await(`$('#largest a').hash === '#entities?type=tenant&id=big'`)
	b.photograph("top")
}

func TestActingOnAnEntity(t *testing.T) {
	b := newBrowser(t)
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g := c.Gateway()
	g.AwaitOwned(c.WorkerFrom(probe, "SHARDKEEL_NODE_NAME=worker-1"))
	stored := "/v1/cluster/types/tenant/entities/" + url.PathEscape(longID)
	g.Command("tenant", longID, "open", `{"cents":9007199254740993,"note":"old"}`).Want(t, 200)
	bill(t, g, longID, "visa", 1, false)
	bill(t, g, longID, "amex", 1, true)
	awaitLetters(t, g, 1)

	// This key can list neither the types nor the messages, and the rest of the page works.
	const narrowKey = "narrow-0123456789abcdef0123456789"
	page := "/#entities?type=tenant&id=" + url.QueryEscape(longID)
	b.open(c.Gateway("SHARDKEEL_API_KEYS=support:"+narrowKey+":admin@tenant+write@tenant").AdminURL + page)
	b.sees("#key", "needs a key")
	b.press(narrowKey + enter)
	b.sees("#state", "old")
	b.sees("#pending", "403")
	b.await(`$('#trouble').hidden`)
	b.typeIn("#method", "renew"+enter)
	b.accept("Run renew")
	b.sees("#state", `"renewals": 1`)
	b.photograph("narrow")

	b.open(g.AdminURL + page)
	b.await(`/card\/amex\s+delayed/.test(text('#pending')) && text('#sent').includes('card/visa')`)
	// No method is chosen at first, and Enter alone cancels the question.
	b.typeIn("#call", enter)
	b.await(`$('#method').matches(':invalid') && !$('#confirm').open`)
	b.typeIn("#method", "renew")
	b.typeIn("#call", enter)
	b.sees("#confirm", "no Authorize judges it")
	b.await(`$('#confirm .primary').dispatchEvent(new MouseEvent('click', { detail: 2, cancelable: true })), $('#confirm').open`)
	b.dismiss()
	b.typeIn("#call", enter)
	b.accept("Run renew")
	b.sees("#state", `"renewals": 2`)

	// A tick that runs while the question is open is not followed by the next one.
	b.typeIn(`[data-key="Fire monthly"]`, enter)
	g.AdminAPI.Do("POST", stored+"/fire?timer=monthly", "").Want(t, 200)
	b.sees("#state", `"renewals": 3`)
	b.accept("Fire")
	b.sees("main", "was not fired")
	b.typeIn(`[data-key="Fire monthly"]`, enter)
	b.accept("Fire")
	b.sees("#state", `"renewals": 4`)

	repair := func() {
		t.Helper()
		b.await(`$('#new-state').value = $('#new-state').value.replace('old', 'new'), true`)
		b.typeIn("#replace", enter)
		b.accept("Repair")
	}
	b.typeIn("#mend", enter)
	g.AdminAPI.Do("POST", stored+"/commands/renew", "").Want(t, 200)
	b.sees("#state", `"renewals": 5`)
	repair()
	b.sees("#repair", "Nothing was replaced")
	b.photograph("entity")
	b.typeIn("#replace + button", enter)
	b.typeIn("#mend", enter)
	repair()
	b.sees("#repair", "was replaced")
	awaitAdmin(t, g, stored, `{"cents":9007199254740993,"renewals":5,"note":"new"}`, 1)

	b.typeIn(`[data-key="Erase"]`, enter)
	b.press(longID[:len(longID)-1] + enter)
	b.await(`$('#confirm').open && $('#confirm .primary').disabled`)
	b.photograph("erase")
	b.press(longID[len(longID)-1:] + enter)
	b.sees("#erase", "1 undelivered send")
	b.typeIn(`[data-key="Force-erase"]`, enter)
	b.press(longID + enter)
	b.await(`/1 send was dropped.*card\/amex\s+charge/s.test(text('#erase')) && text('main').includes('Nothing is stored')`)
	b.await(`count('#pending tr, #sent tr') === 0 && text('main').includes('No stored ids')`)
	b.photograph("erased")
	g.AdminAPI.Do("GET", stored, "").Want(t, 404)
}
