// Package console drives the web console in headless Chromium. It runs only
// with CI=true. SCREENSHOTS names a directory for a picture of each page.
package console

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/chromium"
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
	return &browser{t, chromium.Start(t)}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	chromium.Open(b.ctx, b.t, url)
}

func (b *browser) await(expression string) {
	b.t.Helper()
	chromium.Await(b.ctx, b.t, expression)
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

// visit goes to a fragment, and waits until its page has replaced the last.
func (b *browser) visit(fragment string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`window.left = $('main section'), location.hash = %q, true`, fragment))
	b.await(`!left.isConnected`)
}

// accept waits for a question, and says yes.
func (b *browser) accept(question string) {
	b.t.Helper()
	b.sees("#confirm[open] h2", question)
	b.typeIn("#confirm .primary", enter)
}

// dismiss presses Enter on an open question, and waits until the page has heard of it, which is a frame later.
func (b *browser) dismiss() {
	b.t.Helper()
	b.await(`window.heard = false, $('#confirm').addEventListener('close', () => { heard = true; }), true`)
	b.press(enter)
	b.await(`heard && $('#confirm').returnValue !== 'ok'`)
}

// photograph checks that the page fits the window and has made no markup of a text, and saves it if asked to.
func (b *browser) photograph(name string) {
	b.t.Helper()
	b.await(`document.documentElement.scrollWidth <= innerWidth && count('main img, dialog img') === 0`)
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
