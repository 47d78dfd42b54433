package console

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// keepCalling makes calls one after another, a bounded number, until stop is called.
func keepCalling(t *testing.T, call func(i int)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	calling.Go(func() {
		for i := 0; ctx.Err() == nil && i < 100_000; i++ {
			call(i)
		}
	})
	return func() {
		cancel()
		calling.Wait()
	}
}

func TestARealCluster(t *testing.T) {
	b := newBrowser(t)
	c := harness.New(t, redistest.Start(t), harness.Quick("SHARDKEEL_SHARDS=96")...)
	g := c.Gateway()
	workers := []*harness.Worker{c.Worker("SHARDKEEL_NODE_NAME=worker-1"), c.Worker("SHARDKEEL_NODE_NAME=worker-2"), c.Worker("SHARDKEEL_NODE_NAME=worker-3")}
	g.AwaitBalanced(workers...)
	id := markup + "/?#"
	if r := g.Command("document", id, "put", `{"html":"`+markup+`","big":9007199254740993}`); r.Status != 200 {
		t.Fatal(r)
	}

	// Without a key the gateway must still take the console's writes.
	b.open(g.AdminURL + "/#entities?type=document")
	b.sees("td a", id)
	b.typeIn("td a", enter)
	b.sees("#state", markup)
	b.sees("#state", "9007199254740993")
	b.typeIn("#follow", enter)
	b.sees("#events", "onerror")
	b.typeIn("#method", "m"+tab+`{"seen":1}`+tab+tab+enter)
	b.accept("Run merge")
	b.sees("#result", `"seen"`)
	b.sees("#state", `"seen"`)
	b.await(`count('main img') === 0`)
	b.photograph("entities")
	// A document emits nothing, but its deletion reaches an open stream.
	g.Delete("document", id)
	b.sees("#events", "reset")
	g.Command("document", id, "put", `{"html":"`+markup+`"}`)

	// A singleton has routes of its own, and is erased by its name.
	b.visit("#entities?type=sequence")
	b.typeIn("#method", "next"+tab+tab+" "+tab+enter)
	b.sees("#confirm", "no Authorize judges it")
	b.accept("Run next on sequence")
	b.await(`text('#state') && text('#sent').includes('None') && text('#pending').includes('None')`)
	b.typeIn(`[data-key="Erase"]`, enter)
	b.press("sequence" + enter)
	b.sees("#erase", "It is erased")

	b.typeIn("nav a", enter)
	b.await(`count('#members tbody tr') === 3`)
	stop := keepCalling(t, func(i int) { g.Command("counter", fmt.Sprint(i%20), "add", "") })
	defer stop()
	b.await(`parseFloat(text('#charts .figure')) > 0`)
	b.sees("#charts", " ms")

	owners := `new Set([...document.querySelectorAll('.map i')].map((i) => i.title.split(/[:,] /)[1]).sort()).values().toArray().join()`
	b.await(owners + ` === 'worker-1,worker-2,worker-3'`)
	if os.Getenv("SCREENSHOTS") != "" {
		b.await(`$('.chart path').getAttribute('d').split('L').length > 6`)
	}
	b.photograph("overview")
	stop()
	workers[2].Kill()
	b.await(`[...document.querySelectorAll('.map i')].every((i) => /worker-[12],/.test(i.title))`)
	b.await(`!text('#charts').includes('-')`)

	b.typeIn(`[aria-label="Drain worker-2"]`, enter)
	b.sees("#confirm", "Drain worker-2?")
	b.press(tab + enter)
	b.sees("#members", "drained")
	b.await(`document.activeElement.ariaLabel === 'Resume worker-2'`)

	keyed := c.Gateway("SHARDKEEL_API_KEYS=ops:" + adminKey + ":admin,all:" + fullKey + ":admin+write")
	b.open(keyed.AdminURL + "/#entities?type=document&id=" + url.QueryEscape(id))
	useKeys(b)

	keyed.Kill()
	b.sees("#trouble", "Lost the gateway")
}

const (
	adminKey = "admin-0123456789abcdef0123456789"
	fullKey  = "write-0123456789abcdef0123456789"
)

func useKeys(b *browser) {
	b.sees("#key", "needs a key")
	b.photograph("key")
	b.press("wrong" + enter)
	b.sees("#key", "did not accept")
	b.press(adminKey + enter)
	b.sees("#state", markup)
	b.typeIn("#method", "m"+tab+"{}"+tab+tab+enter)
	b.accept("Run merge")
	b.sees("main", "lacks the scope write")
	b.typeIn("#follow", enter)
	b.sees("main", "lacks the scope read")

	b.typeIn("#change-key", enter)
	b.press(fullKey + enter)
	b.await(`text('#state') && !text('main').includes('lacks')`)
	b.typeIn("#follow", enter)
	b.sees("#events", "onerror")
	b.await(`localStorage.length === 0 && !document.cookie && !performance.getEntries().some((e) => e.name.includes('0123456789'))`)
}
