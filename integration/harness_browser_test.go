package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"sandboxd/integration/chromium"
)

// screenshotsVariable names a folder for a picture of each page in each size and scheme.
const screenshotsVariable = "SANDBOXD_TEST_SCREENSHOTS"

// browser is Chromium on a host, so it reaches nothing but what the test made.
// The test fails if a page throws, or breaks its content security policy.
type browser struct {
	*host
	ctx context.Context
}

func (h *host) browser() *browser {
	h.t.Helper()
	h.need("chromium")
	cmd := h.command("chromium")
	var p *process
	ctx, leave, err := chromium.Open(cmd, h.root+"/chromium", func() error {
		p = h.start(cmd)
		return nil
	})
	if p == nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { _ = syscall.Kill(-p.pid(), syscall.SIGKILL) }) // its helpers too, unless they have ended
	if err != nil {
		h.t.Fatalf("starting Chromium: %v\n%s", err, &p.stderr)
	}
	var listening sync.WaitGroup
	h.t.Cleanup(func() {
		leave()
		listening.Wait()
	})
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleException || strings.Contains(m.Text, "Content Security Policy")) {
				h.t.Errorf("the page says: %s", m.Text)
			}
		}
	})
	b := &browser{h, ctx}
	b.act(chromedp.EmulateViewport(1200, 750))
	return b
}

func ask[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	check(b.t, err)
	return value
}

func (b *browser) act(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ask(b, chromedp.Steps(steps...))
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.act(chromedp.Navigate(url))
}

// fill types into inputs, given as ids and texts, in place of what they hold.
func (b *browser) fill(fields ...string) {
	b.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		ask(b, chromedp.Evaluate[bool](fmt.Sprintf(`{ const input = document.getElementById(%q);
			input.focus(); input.select(); document.execCommand("insertText", false, %q) }`, fields[i], fields[i+1])))
	}
}

func labelled(text string) chromedp.Search {
	return chromedp.Search(fmt.Sprintf(`(//a|//button|//summary)[normalize-space()=%q]`, text))
}

// click clicks the link, button or menu that has a text, and stays on the page.
func (b *browser) click(text string) {
	b.t.Helper()
	b.act(chromedp.Click(labelled(text)))
}

// follow clicks a link or a button, and waits for the page that it leads to.
func (b *browser) follow(text string) {
	b.t.Helper()
	// The focus keeps a part that refreshes from being replaced between finding and clicking.
	ask(b, chromedp.Evaluate[bool](fmt.Sprintf(`document.evaluate(%q, document).iterateNext()?.focus(), true`, labelled(text))))
	b.navigate(chromedp.Click(labelled(text)))
}

// enter submits the form that has the cursor.
func (b *browser) enter() {
	b.t.Helper()
	b.navigate(chromedp.KeyEvent("\r"))
}

func (b *browser) navigate(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.act(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.RunResponse(ctx, step)
		return err
	}))
}

func (b *browser) text() string {
	b.t.Helper()
	return ask(b, chromedp.Evaluate[string](`document.body.innerText`))
}

// sees waits until the page shows every text.
func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		if !becomes(func() bool { return strings.Contains(b.text(), text) }) {
			b.t.Fatalf("the page never showed %q:\n%s", text, b.text())
		}
	}
}

// find returns the first match of a pattern in the page's text.
func (b *browser) find(pattern string) string {
	b.t.Helper()
	found := regexp.MustCompile(pattern).FindString(b.text())
	if found == "" {
		b.t.Fatalf("nothing matches %s in:\n%s", pattern, b.text())
	}
	return found
}

// review fails if the page is wider than a phone or has an input without a label,
// and saves its pictures if they are asked for.
func (b *browser) review(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 1200} {
		b.act(chromedp.EmulateViewport(width, 750))
		if fault := ask(b, chromedp.Evaluate[string](`document.documentElement.scrollWidth > innerWidth ? "it is too wide" :
			[...document.querySelectorAll("main :is(input, select, textarea)")].find(e => e.labels?.length === 0 && !e.ariaLabel)?.outerHTML ?? ""`,
		)); fault != "" {
			b.t.Errorf("%s, at %d pixels: %s", name, width, fault)
		}
		for _, scheme := range []string{"dark", "light"} {
			if folder := os.Getenv(screenshotsVariable); folder != "" {
				_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
					Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
				})
				check(b.t, err)
				check(b.t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), ask(b, chromedp.FullScreenshot(100)), 0o644))
			}
		}
	}
}
