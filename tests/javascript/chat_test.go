package javascript

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/chromium"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	tagged = `<img src=x onerror=alert(1)>`
	// shown is the text of each message on a page.
	shown = `[...document.querySelectorAll('#messages p')].map((p) => p.textContent)`
)

type tab struct {
	t   *testing.T
	ctx context.Context
}

func (b tab) open(site *httptest.Server, room, name string, gateways ...string) {
	b.t.Helper()
	chromium.Open(b.ctx, b.t, site.URL+"/examples/market/web/?"+url.Values{"room": {room}, "name": {name}, "gateway": gateways}.Encode())
}

func (b tab) await(expression string) {
	b.t.Helper()
	chromium.Await(b.ctx, b.t, expression)
}

// equals waits until an expression gives this list.
func (b tab) equals(expression string, want []string) {
	b.t.Helper()
	text, err := json.Marshal(want)
	must(b.t, err)
	b.await(fmt.Sprintf(`JSON.stringify(%s) === JSON.stringify(%s)`, expression, text))
}

func (b tab) seesOnline(names ...string) {
	b.t.Helper()
	b.equals(`[...document.querySelectorAll('#online bdi')].map((name) => name.textContent).sort()`, names)
}

// say sends messages through the form, and waits for none.
func (b tab) say(texts ...string) {
	b.t.Helper()
	list, err := json.Marshal(texts)
	must(b.t, err)
	b.await(fmt.Sprintf(`%s.forEach((line) => { $('#text').value = line; $('#say').requestSubmit(); }), true`, list))
}

func (b tab) emulate(method string, parameters map[string]any) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, cdp.Command[map[string]any, struct{}]{Method: "Emulation." + method}, parameters)
	must(b.t, err)
}

// photograph checks that the page fits a window and has made no markup of a text, and saves it if asked to.
func (b tab) photograph(name, theme string, width int) {
	b.t.Helper()
	b.emulate("setDeviceMetricsOverride", map[string]any{"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false})
	b.emulate("setEmulatedMedia", map[string]any{"features": []map[string]string{{"name": "prefers-color-scheme", "value": theme}}})
	b.await(`document.documentElement.scrollWidth <= innerWidth && document.documentElement.scrollHeight <= innerHeight && count('img') === 0`)
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
	}
}

func serveCheckout(t *testing.T) *httptest.Server {
	site := httptest.NewServer(http.FileServer(http.Dir(root)))
	t.Cleanup(site.Close)
	return site
}

func numbered(name string, from, to int) (texts []string) {
	for n := from; n <= to; n++ {
		texts = append(texts, fmt.Sprint(name, " ", n))
	}
	return texts
}

func TestChat(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	site, foreign := serveCheckout(t), serveCheckout(t)
	c := harness.New(t, redistest.Start(t), harness.Quick("SHARDKEEL_CORS_ORIGINS="+site.URL)...)
	owner, _ := c.WorkerFrom(marketPackage), c.WorkerFrom(marketPackage)
	doomed, lasting := c.Gateway(), c.Gateway()
	p := newProject(t)
	c.Settle()
	room := slices.Min(slices.Collect(maps.Values(lasting.IDsOn(owner, "room"))))

	witness := harness.Start(t, proc.Spec{Name: "witness", Path: "node", Args: []string{"witness.js", room, doomed.URL, lasting.URL}, Dir: string(p)})
	witnessed := func(texts ...string) {
		harness.Eventually(t, "the event stream", func(context.Context) error {
			if got := strings.Split(strings.TrimSpace(witness.Output()), "\n"); !slices.Equal(got, append([]string{"view"}, texts...)) {
				return fmt.Errorf("it has given %q", got)
			}
			return nil
		})
	}
	ann, bob := tab{t, chromium.Start(t)}, tab{t, chromium.Start(t)}
	ann.open(site, room, "Ann", doomed.URL, lasting.URL)
	bob.open(site, room, "Bob", lasting.URL)
	ann.seesOnline("Ann", "Bob")
	bob.seesOnline("Ann", "Bob")
	witnessed()

	// Each process dies while both browsers have messages under way.
	const batch = 20
	for round, victim := range []*harness.Process{owner.Process, doomed.Process} {
		first := 2 * batch * round
		ann.say(numbered("ann", first+1, first+batch)...)
		bob.say(numbered("bob", first+1, first+batch)...)
		victim.Kill()
		ann.say(numbered("ann", first+batch+1, first+2*batch)...)
		bob.say(numbered("bob", first+batch+1, first+2*batch)...)
		bob.await(fmt.Sprintf(`count('#messages li') >= %d`, 2*(first+2*batch)))
	}
	all, err := chromedp.Run(bob.ctx, chromedp.Evaluate[[]string](shown))
	must(t, err)
	for _, name := range []string{"ann", "bob"} {
		bob.equals(fmt.Sprintf(`%s.filter((line) => line.startsWith(%q))`, shown, name), numbered(name, 1, 4*batch))
	}
	ann.equals(shown, all)
	witnessed(all...)
	lasting.View("room", room).WantBody(t, fmt.Sprintf(`{"messages":%d}`, 8*batch))
	ann.seesOnline("Ann", "Bob")
	bob.seesOnline("Ann", "Bob")

	// A newcomer gets the earlier messages, a page at a time.
	ctx, closeTab := chromedp.NewContext(bob.ctx)
	defer closeTab()
	eve := tab{t, ctx}
	eve.open(site, room, "Eve", lasting.URL)
	eve.equals(shown, all[len(all)-50:])
	eve.await(`$('#earlier').hidden || $('#earlier').click(), $('#earlier').hidden`)
	eve.equals(shown, all)

	eve.await(fmt.Sprintf(`$('#name').value = %q, $('#name').dispatchEvent(new Event('input'))`, tagged))
	remarks := []string{tagged, "Is there any tea left? " + strings.Repeat("Really", 30)}
	eve.say(remarks...)
	ann.equals(shown, append(all, remarks...))
	ann.await(fmt.Sprintf(`text('#messages li:last-child b') === %q && text('#error') === ''`, tagged))
	ann.seesOnline(tagged, "Ann", "Bob")
	ann.photograph("chat-light", "light", 1100)
	ann.photograph("chat-dark", "dark", 1100)
	ann.photograph("chat-narrow", "light", 360)

	closed := time.Now()
	closeTab()
	ann.seesOnline("Ann", "Bob")
	took := time.Since(closed)
	t.Logf("the closed tab left the list after %v", took)
	if took > 3*time.Second {
		t.Error("that is over 3 s")
	}

	// A page that is left goes from the list. Back brings it again, with what it has missed.
	must(t, chromedp.Do(bob.ctx, chromedp.Navigate(site.URL+"/sdk/js/")))
	ann.seesOnline("Ann")
	remarks = append(remarks, "Where is Bob?")
	ann.say(remarks[len(remarks)-1])
	bob.await(`setTimeout(() => history.back()), true`)
	ann.seesOnline("Ann", "Bob")
	bob.await(`text('#messages li:last-child p') === 'Where is Bob?'`)

	// The same files from another origin get neither a socket nor a call through.
	bob.open(foreign, room, "Mallory", lasting.URL)
	bob.await(`text('#error').includes('SHARDKEEL_CORS_ORIGINS') && count('#messages li, #online li') === 0`)
	bob.await(fmt.Sprintf(`window.refusals = 0, import('/sdk/js/src/index.js').then(({ Client }) => {
		for (const options of [{ WebSocket }, {}]) {
			new Client(%q, options).entity('room', %q).command('say', { text: 'Let me in' }, { timeout: 1000 }).catch(() => refusals++);
		}
	})`, lasting.URL, room))
	bob.await(`refusals === 2`)
	bob.photograph("chat-refused", "light", 1100)
	ann.seesOnline("Ann")
	lasting.View("room", room).WantBody(t, fmt.Sprintf(`{"messages":%d}`, len(all)+len(remarks)))
}
