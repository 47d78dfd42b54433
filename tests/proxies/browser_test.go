package proxies

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/shardkeel/shardkeel/tests/harness/chromium"
)

// page follows streams from another origin, and shows what each has had.
const page = `<body><script>
const sources = {}, seen = {}, own = {};
function follow(key, url) {
  const s = sources[key] = new EventSource(url);
  seen[key] = ''; own[key] = [];
  for (const name of ['view', 'reset', 'said', '_open', '_error']) s.addEventListener(name, (e) => { seen[key] += name + ' ' + e.data + ';'; show(); });
  s.onopen = s.onerror = (e) => { own[key].push(e.type + (e.data ?? '')); show(); };
}
const show = () => { document.body.innerText = JSON.stringify([seen, own]); };
const errors = (key) => own[key].filter((type) => type === 'error').length;
</script>`

type tab struct {
	t   *testing.T
	ctx context.Context
}

func openPage(t *testing.T) tab {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }))
	t.Cleanup(site.Close)
	b := tab{t, chromium.Start(t, chromedp.IgnoreCertErrors)}
	chromium.Open(b.ctx, t, site.URL)
	return b
}

func (b tab) await(format string, args ...any) {
	b.t.Helper()
	chromium.Await(b.ctx, b.t, fmt.Sprintf(format, args...))
}

func TestAnEventSourceOutlastsAllGateways(t *testing.T) {
	eachProxy(t, func(t *testing.T, _ *rig, f *front) {
		b := openPage(t)
		b.await(`follow('a', %q), true`, f.url+"/v1/entities/room/-/_events?_id=a%2F..%2Fb")
		b.await(`seen.a === 'view null;'`)
		f.gateway.Command("room", "a/../b", "emit", `"open"`).Want(t, 200)
		f.gateway.Command("room", "a/../b", "emit", `"error"`).Want(t, 200)
		b.await(`seen.a === 'view null;_open 1;_error 2;' && own.a.join() === 'open'`)

		for _, relay := range f.relays {
			relay.Refuse()
		}
		f.gateway.Command("room", "a/../b", "emit", `"said"`).Want(t, 200)
		b.await(`errors('a') >= 2`) // the break, and then the proxy's own answer
		for _, relay := range f.relays {
			relay.Heal()
		}
		b.await(`seen.a === 'view null;_open 1;_error 2;said 3;'`)
	})
}

func TestABrowserGetsManyStreamsAndWaitsForMore(t *testing.T) {
	const streams = 10 // a browser opens six connections of HTTP/1.1
	r := newRig(t)
	g := r.Gateway("SHARDKEEL_CORS_ORIGINS=*", "SHARDKEEL_AUTH=none", fmt.Sprint("SHARDKEEL_MAX_STREAMS=", streams),
		"SHARDKEEL_TLS_CERT_FILE="+r.dir+"/cert.pem", "SHARDKEEL_TLS_KEY_FILE="+r.dir+"/key.pem")
	rooms := strings.Replace(g.URL, "http:", "https:", 1) + "/v1/entities/room/"
	b := openPage(t)
	for i := range streams {
		b.await(`follow(%d, %q), true`, i, fmt.Sprint(rooms, i, "/_events"))
		b.await(`seen[%d] === 'view null;'`, i)
	}
	// The page has HTTP/2 open, and its socket takes a connection of its own.
	b.await(`window.s = new WebSocket(%q, 'shardkeel.v1'), true`, strings.Replace(g.URL, "http:", "wss:", 1)+"/v1/socket")
	b.await(`s.readyState === WebSocket.OPEN`)
	b.await(`follow('more', %q), true`, rooms+"more/_events")
	b.await(`errors('more') >= 1 && seen.more === ''`)
	b.await(`sources[0].close(), seen.more === 'view null;'`)
}

func TestABrowsersSocketPassesTheProxy(t *testing.T) {
	eachProxy(t, func(t *testing.T, _ *rig, f *front) {
		b := openPage(t)
		b.await(`follow('a', %q), true`, f.url+"/v1/entities/room/a/_events") // the socket may then ride on this connection of HTTP/2
		b.await(`seen.a === 'view null;'`)
		b.await(`window.s = new WebSocket(%q, 'shardkeel.v1'), s.onmessage = (e) => { seen.socket = e.data; show(); }, true`,
			strings.Replace(f.url, "https:", "wss:", 1)+"/v1/socket")
		b.await(`s.readyState === WebSocket.OPEN`)
		b.await(`s.send('{"id":1,"op":"call","type":"counter","entity":"x/../b","method":"add","input":{"by":2}}'), true`)
		b.await(`JSON.parse(seen.socket ?? '{}').result?.value === 2`)
	})
}
