package cli

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"sandboxd/internal/hint"
	"sandboxd/internal/transfer"
)

// plainProgressEvery spaces the progress lines that cannot overwrite each other.
const plainProgressEvery = 5 * time.Second

// copyReport shows a copy as it goes.
type copyReport struct {
	out          *output
	dryRun       bool
	animate      bool
	began, shown time.Time
	drawn        bool // the progress line is on the terminal
	advice       string
}

// The progress lines of --json.
type (
	bytesLine struct {
		Type  string `json:"type"`
		Done  int64  `json:"bytes_done"`
		Total int64  `json:"bytes_total"`
	}
	entryLine struct {
		Type    string `json:"type"`
		Path    string `json:"path"`
		Outcome string `json:"outcome"`
		Size    int64  `json:"size"`
		Resumed int64  `json:"resumed_bytes,omitempty"`
		Error   string `json:"error,omitempty"`
		Hint    string `json:"hint,omitempty"`
	}
)

func newCopyReport(out *output, dryRun bool) *copyReport {
	animate := os.Getenv("CI") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(os.Stderr.Fd()))
	return &copyReport{out: out, dryRun: dryRun, animate: animate, began: time.Now(), shown: time.Now()}
}

func (r *copyReport) event(e transfer.Event) {
	line := entryLine{Type: "progress", Path: e.Path, Outcome: e.Outcome.String(), Size: e.Size, Resumed: e.Resumed}
	if e.Err != nil {
		if line.Error, line.Hint = e.Err.Error(), hint.Of(e.Err); r.advice == "" {
			r.advice = line.Hint
		}
	}
	switch {
	case r.out.json:
		if e.Err != nil || r.dryRun || !r.out.quiet {
			_ = jsonLine(r.out, line) // the result meets any failure again
		}
	case e.Err != nil:
		r.clear()
		r.out.warn("%s: %v", e.Path, e.Err)
	case r.dryRun && e.Outcome == transfer.Copied:
		r.out.printf("would copy %s (%s)", e.Path, byteSize(e.Size))
	case r.dryRun && e.Outcome == transfer.Created:
		r.out.printf("would make %s/", e.Path)
	}
}

func (r *copyReport) progress(p transfer.Progress) {
	text := fmt.Sprintf("%s of %s, %s", byteSize(p.Done), byteSize(p.Total), time.Since(r.began).Round(time.Second))
	switch {
	case r.out.quiet || r.dryRun:
	case r.out.json:
		_ = jsonLine(r.out, bytesLine{"progress", p.Done, p.Total}) // likewise
	case r.animate:
		r.drawn = true
		fmt.Fprintf(r.out.stderr, "\r%3.0f%%  %s\x1b[K", 100*float64(p.Done)/float64(max(p.Total, 1)), text)
	case time.Since(r.shown) > plainProgressEvery:
		r.shown = time.Now()
		r.out.notice("%s", text)
	}
}

func (r *copyReport) clear() {
	if r.drawn {
		r.drawn = false
		fmt.Fprint(r.out.stderr, "\r\x1b[K")
	}
}

func (r *copyReport) finish(t transfer.Tally, err error) error {
	r.clear()
	summary := fmt.Sprintf("%s; %s sent", t, byteSize(t.Bytes))
	if t.Resumed > 0 {
		summary += fmt.Sprintf(", %s resumed", byteSize(t.Resumed))
	}
	if r.dryRun {
		summary = "dry run, which would end with " + summary
	}
	switch {
	case err != nil:
		return err
	case t.Failed > 0:
		return hint.Wrap(fmt.Errorf("the copy is incomplete: %s", summary), "%s", r.advice)
	}
	return result(r.out, t, func() {
		if !r.out.quiet {
			r.out.printf("%s", summary)
		}
	})
}
