package term

import (
	"bytes"
	"slices"
	"strings"
)

const historySize = 512 << 10

// history is what has scrolled off the screen, as plain output that ends a row.
type history struct{ lines []byte }

func (h *history) addLine(text string) { h.add([]byte(text + "\r\n")) }

func (h *history) add(b []byte) {
	h.lines = append(h.lines, b...)
	if !bytes.HasSuffix(b, []byte("\n")) {
		h.lines = append(h.lines, "\r\n"...)
	}
	if len(h.lines) > historySize*3/2 {
		h.trim()
	}
}

// trim drops the oldest lines that are over the limit.
func (h *history) trim() {
	if over := len(h.lines) - historySize; over > 0 {
		over += bytes.IndexByte(h.lines[over:], '\n') + 1
		h.lines = h.lines[:copy(h.lines, h.lines[over:])]
	}
}

// tail returns a copy of the output that makes the last n rows, or more.
func (h *history) tail(n int) []byte {
	start := len(h.lines)
	for ; n >= 0 && start > 0; n-- {
		start = max(0, bytes.LastIndex(h.lines[:start], []byte("\r\n")))
	}
	if start > 0 {
		start += 2
	}
	return slices.Clone(h.lines[start:])
}

// render returns the rows that plain output makes. A screen of one row scrolls cheaply.
func render(output []byte, cols int) []string {
	var rows []string
	var s *screen
	for len(output) > 0 {
		n := printableRun(output)
		if n <= cols && bytes.HasPrefix(output[n:], []byte("\r\n")) {
			rows, output = append(rows, strings.TrimRight(string(output[:n]), " ")), output[n+2:]
			continue
		}
		if s == nil {
			s = newScreen(Size{Cols: cols, Rows: 1}, &history{})
		}
		for ended := false; !ended && len(output) > 0; output = output[n:] {
			n = s.firstRow(output)
			s.write(output[:n])
			ended = bytes.HasSuffix(output[:n], []byte("\r\n"))
			for row := range bytes.Lines(s.history.lines) {
				rows = append(rows, string(row[:len(row)-2]))
			}
			s.history.lines = s.history.lines[:0]
		}
	}
	return rows
}
