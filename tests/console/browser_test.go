// Package console drives the web console in headless Chromium. It runs only
// with CI=true. SCREENSHOTS names a directory for a picture of each page.
package console

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	markup = `<img src=x onerror=alert(1)>`
	enter  = "\r"
	tab    = "\t"
)

func TestMain(m *testing.M) { harness.Main(m) }

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	redistest.Heavy(t)
	t.Parallel()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("install Debian's package chromium: %v", err)
	}
	// The sandbox does not start as root, and only our own pages are opened.
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1200, 900))...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// await waits until a JavaScript expression is true. In it, $ finds an element,
// count counts them and text gives what one shows.
func (b *browser) await(expression string) {
	b.t.Helper()
	harness.Eventually(b.t, expression, func(context.Context) error {
		page, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`{
			const $ = (s) => document.querySelector(s), count = (s) => document.querySelectorAll(s).length;
			const text = (s) => $(s)?.checkVisibility() ? $(s).innerText : '';
			(`+expression+`) ? '' : 'the page shows: ' + text('body').slice(0, 1500) }`))
		if page != "" {
			return errors.New(page)
		}
		return err
	})
}

func (b *browser) sees(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`text(%q).includes(%q)`, selector, text))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// typeIn puts the focus on an element and presses keys.
func (b *browser) typeIn(selector, keys string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`$(%[1]q)?.focus(), document.activeElement === $(%[1]q)`, selector))
	b.press(keys)
}

func (b *browser) photograph(name string) {
	b.t.Helper()
	dir := os.Getenv("SCREENSHOTS")
	if dir == "" {
		return
	}
	for _, theme := range []string{"dark", "light"} {
		media := map[string]any{"features": []map[string]string{{"name": "prefers-color-scheme", "value": theme}}}
		if _, err := chromedp.Call(b.ctx, cdp.Command[map[string]any, struct{}]{Method: "Emulation.setEmulatedMedia"}, media); err != nil {
			b.t.Fatal(err)
		}
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+"-"+theme+".png"), picture, 0o600)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}
