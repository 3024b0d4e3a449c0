package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"sandboxd/internal/printable"
)

// output sends results to stdout and everything else to stderr.
type output struct {
	stdout, stderr io.Writer
	json, quiet    bool
}

type resultLine[T any] struct {
	Type string `json:"type"`
	OK   bool   `json:"ok"`
	Data T      `json:"data"`
}

type failureLine struct {
	Type  string `json:"type"`
	OK    bool   `json:"ok"`
	Error struct {
		Code    string `json:"code"`
		Message string `json:"message"`
		Hint    string `json:"hint"`
	} `json:"error"`
}

// result prints data under --json, and otherwise calls text.
func result[T any](o *output, data T, text func()) error {
	if !o.json {
		text()
		return nil
	}
	return jsonLine(o, resultLine[T]{Type: "result", OK: true, Data: data})
}

func jsonLine[T any](o *output, line T) error {
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(line); err != nil {
		return err
	}
	// JSON lets DEL and the C1 controls stand for themselves, and terminals act on them.
	var safe []byte
	for _, r := range text.String() {
		if r >= 0x7f && r <= 0x9f {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err := o.stdout.Write(safe)
	return err
}

// printf prints one line of a result.
func (o *output) printf(format string, args ...any) {
	fmt.Fprintln(o.stdout, printable.Line(fmt.Sprintf(format, args...)))
}

// table prints rows in aligned columns.
func (o *output) table(rows [][]string) {
	buffer := bufio.NewWriterSize(o.stdout, 64<<10) // or each cell would take several writes
	defer buffer.Flush()
	w := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable.Line(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	w.Flush()
}

// notice prints one line on stderr, unless --quiet.
func (o *output) notice(format string, args ...any) {
	if !o.quiet {
		o.warn(format, args...)
	}
}

// warn prints one line on stderr, even with --quiet.
func (o *output) warn(format string, args ...any) {
	fmt.Fprintln(o.stderr, "sandboxd:", printable.Line(fmt.Sprintf(format, args...)))
}

func (o *output) failure(code string, err error, advice string) {
	if o.json {
		line := failureLine{Type: "result"}
		line.Error.Code, line.Error.Message, line.Error.Hint = code, err.Error(), advice
		if jsonLine(o, line) == nil {
			return
		}
	}
	fmt.Fprintln(o.stderr, "sandboxd:", printable.Lines(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\t", "  ")))
	if advice != "" {
		fmt.Fprintln(o.stderr, "hint:", printable.Lines(advice))
	}
}
