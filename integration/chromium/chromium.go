// Package chromium drives a headless Chromium that its caller starts, for tests and the benchmark.
package chromium

import (
	"context"
	"os"
	"os/exec"

	"github.com/chromedp/chromedp"
)

type pipeAllocator struct{ conn *chromedp.PipeConn }

func (a pipeAllocator) Allocate(ctx context.Context, options ...chromedp.BrowserOption) (*chromedp.Browser, error) {
	return chromedp.NewBrowserTransport(ctx, a.conn, options...)
}

func (pipeAllocator) Wait() {}

// Open adds flags and pipes to cmd, has start start it, and returns the context
// of a tab. The caller ends the process, after calling leave.
func Open(cmd *exec.Cmd, profile string, start func() error) (tab context.Context, leave func(), err error) {
	cmd.Args = append(cmd.Args, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--password-store=basic", "--hide-scrollbars",
		"--ignore-certificate-errors", // the hub makes its own
		"--remote-debugging-pipe", "--user-data-dir="+profile, "about:blank")
	if os.Getuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirInput, input, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer theirInput.Close()
	output, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer theirOutput.Close()
	cmd.ExtraFiles = []*os.File{theirInput, theirOutput}
	if err := start(); err != nil {
		return nil, nil, err
	}
	tab, cancel := chromedp.NewAllocatorContext(context.Background(), pipeAllocator{chromedp.NewPipeConn(output, input)})
	tab, closeTab := chromedp.NewContext(tab)
	leave = func() {
		closeTab()
		cancel()
	}
	if err := chromedp.Do(tab); err != nil {
		leave()
		return nil, nil, err
	}
	return tab, leave, nil
}
