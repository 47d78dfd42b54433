// Package chromium starts headless Chromium for a test.
package chromium

import (
	"context"
	"errors"
	"os/exec"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/shardkeel/shardkeel/tests/harness"
)

// Start returns the context of a tab, in a browser that ends with the test.
func Start(t testing.TB, more ...chromedp.ExecAllocatorOption) context.Context {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("install Debian's package chromium: %v", err)
	}
	// The sandbox does not start as root, and only our own pages are opened.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1200, 900))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return ctx
}

// Open loads a page with all its files. Chromium drops the connections that it is making when any address
// of the machine changes, as happens beside a test with containers, so a load that lost one is made again.
func Open(tab context.Context, t testing.TB, url string) {
	t.Helper()
	harness.Eventually(t, "a whole load of "+url, func(context.Context) error {
		// Without the blank page, a URL with a fragment would not be loaded again.
		if err := chromedp.Do(tab, chromedp.Navigate("about:blank"), chromedp.Navigate(url)); err != nil {
			return err
		}
		lost, err := chromedp.Run(tab, chromedp.Evaluate[string](
			`performance.getEntriesByType('resource').filter((r) => r.initiatorType !== 'fetch' && !r.responseStatus).map((r) => r.name).join(', ')`))
		if lost != "" {
			return errors.New("no answer came for " + lost)
		}
		return err
	})
}

// Await waits until a JavaScript expression is true. In it, $ finds an element,
// count counts them and text gives what one shows.
func Await(tab context.Context, t testing.TB, expression string) {
	t.Helper()
	harness.Eventually(t, expression, func(context.Context) error {
		page, err := chromedp.Run(tab, chromedp.Evaluate[string](`{
			const $ = (s) => document.querySelector(s), count = (s) => document.querySelectorAll(s).length;
			const text = (s) => $(s)?.checkVisibility() ? $(s).innerText : '';
			(`+expression+`) ? '' : 'the page shows: ' + text('body').slice(0, 1500) }`))
		if page != "" {
			return errors.New(page)
		}
		return err
	})
}
