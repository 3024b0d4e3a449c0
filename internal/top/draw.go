package top

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"sandboxd/internal/agent"
	"sandboxd/internal/printable"
	"sandboxd/internal/term"
)

const (
	bold    = "\x1b[1m"
	reverse = "\x1b[7m"

	keyHelp = "q quit  ↑↓ move  Enter attach (Ctrl-] returns)  a approve  r reject  s stop"
)

// line is one of the screen. Only its style reaches the terminal unescaped.
type line struct{ style, text string }

// draw returns what paints the whole screen.
func (b *board) draw(size term.Size, now time.Time) string {
	cols, rows := cmp.Or(size.Cols, 80), cmp.Or(size.Rows, 24) // a serial line may have no size
	footer := b.footer(cols, rows)
	room := rows - len(footer)
	var lines []line
	if room > 2 {
		lines = append(lines, line{bold, b.summary()})
	}
	lines = append(lines, b.body(cols, room-len(lines), now)...)
	lines = append(padded(lines, room), footer...)

	painted := make([]string, len(lines))
	for i, l := range lines {
		text := ansi.Truncate(plain(l.text), cols, "…")
		if l.style == reverse {
			text = pad(text, cols)
		}
		painted[i] = ansi.EraseEntireLine + l.style + text + ansi.ResetStyle
	}
	return ansi.SetModeSynchronizedOutput + ansi.CursorHomePosition + strings.Join(painted, "\r\n") + ansi.ResetModeSynchronizedOutput
}

func (b *board) summary() string {
	if !b.listed {
		return "sandboxd top: asking the daemon"
	}
	counts := map[agent.Status]int{}
	for _, r := range b.rows {
		counts[agent.Status(r.Status)]++
	}
	var parts []string
	if n := len(b.questions); n > 0 {
		parts = append(parts, fmt.Sprintf("%d to answer", n))
	}
	for _, status := range agent.Statuses() {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	return "sandboxd top: " + cmp.Or(strings.Join(parts, ", "), "no agents; start one with 'sandboxd agent create'")
}

// footer never cuts a confirmation short: the end of a host's name decides whose it is.
func (b *board) footer(cols, rows int) (lines []line) {
	o := b.asking
	var texts []string
	switch {
	case o.verb == stop:
		texts = []string{"stop " + o.row.title() + "?", "y yes  n no"}
	case o.verb != "":
		texts = []string{fmt.Sprintf("%s %s for %s?", o.verb, o.question.Rule, o.question.Agent), "y once  u until it ends  n no"}
	case b.message == "":
		return []line{{"", keyHelp}}
	default:
		texts = []string{b.message}
	}
	for _, text := range texts {
		for part := range strings.SplitSeq(ansi.Hardwrap(plain(text), cols, true), "\n") {
			lines = append(lines, line{bold, part})
		}
	}
	if o.verb == "" {
		return lines[:min(len(lines), max(1, rows/4))]
	}
	if b.legible = len(lines) <= rows; !b.legible {
		return []line{{bold, "too small to confirm"}}
	}
	return lines
}

// body shares the room out. With little of it, only the cursor's section is left.
func (b *board) body(cols, room int, now time.Time) []line {
	width := len("QUESTION FROM")
	for _, r := range b.rows {
		width = max(width, len(r.title()))
	}
	width = min(width, max(cols/3, 4))
	questions, agents := b.questionSection(width, cols, now), b.agentSection(width, cols)
	if b.page = 1; room < 6 {
		if b.place < len(b.questions) {
			return questions.lines(room)
		}
		return agents.lines(room)
	}
	above, below := questions.lines(room/3), b.denialSection(width, cols, now).lines(max(2, room/4))
	if len(b.notes) > 0 {
		below = slices.Insert(below, 0, line{"", "! " + strings.Join(b.notes, "; ")})
	}
	room -= len(above) + len(below)
	b.page = max(1, room-1)
	return slices.Concat(above, padded(agents.lines(room), room), below)
}

// section is a heading over a list, of which only the lines in view are made.
type section struct {
	heading string
	count   int
	text    func(int) string
	place   int  // which to keep in view, if any
	chosen  bool // the cursor is on it
}

func (s section) lines(room int) (lines []line) {
	if s.count == 0 || room <= 0 {
		return nil
	}
	if room > 1 {
		lines, room = []line{{bold, "  " + s.heading}}, room-1
	}
	first := 0
	if s.place >= 0 && s.place < s.count {
		first = s.place / room * room
	}
	for i := first; i < min(s.count, first+room); i++ {
		if s.chosen && i == s.place {
			lines = append(lines, line{reverse, "> " + s.text(i)})
		} else {
			lines = append(lines, line{"", "  " + s.text(i)})
		}
	}
	return lines
}

func (b *board) questionSection(width, cols int, now time.Time) section {
	format := func(name, left, rule string) string {
		return fmt.Sprintf("%s %4s %s", cell(name, width), left, tail(rule, cols-width-8))
	}
	return section{format("QUESTION FROM", "LEFT", "ASKS FOR"), len(b.questions), func(i int) string {
		q := b.questions[i]
		return format(q.Agent, fmt.Sprintf("%.0fs", max(0, q.Expires.Sub(now).Seconds())), q.Rule)
	}, b.place, b.at() >= 0}
}

func (b *board) agentSection(width, cols int) section {
	format := func(name, status, allowed, denied, sent, received, command string) string {
		text := cell(name, width) + " " + cell(status, 12)
		if cols >= 60 {
			text += fmt.Sprintf(" %7s %6s %7s %8s ", allowed, denied, sent, received)
		}
		return strings.TrimRight(text+" "+command, " ")
	}
	return section{format("AGENT", "STATUS", "ALLOWED", "DENIED", "SENT", "RECEIVED", "COMMAND"), len(b.rows), func(i int) string {
		r := b.rows[i]
		t, status, command := r.traffic, r.Status, r.Brief().Command
		if r.ExitCode != nil {
			status += fmt.Sprintf(" (%d)", *r.ExitCode)
		}
		if r.Machine != "" {
			return format(r.title(), status, "-", "-", "-", "-", command)
		}
		return format(r.title(), status, strconv.FormatInt(t.allowed, 10), strconv.FormatInt(t.denied, 10),
			humanize.Bytes(uint64(t.sent)), humanize.Bytes(uint64(t.received)), command)
	}, b.place - len(b.questions), b.at() >= 0}
}

func (b *board) denialSection(width, cols int, now time.Time) section {
	format := func(name, when, count, target, reason string) string {
		return fmt.Sprintf("%s %-8s %5s %s %s", cell(name, width), when, count, cell(target, min(60, max(cols-width-34, 12))), reason)
	}
	return section{heading: format("DENIED TO", "LAST", "TIMES", "TARGET", "REASON"), count: len(b.denials), text: func(i int) string {
		d, layout := b.denials[i], time.TimeOnly
		if now.Sub(d.last) > 24*time.Hour {
			layout = "Jan 2"
		}
		return format(d.agent, d.last.Local().Format(layout), strconv.FormatInt(d.count, 10), d.target, d.reason)
	}}
}

func padded(lines []line, count int) []line {
	return append(lines, make([]line, max(0, count-len(lines)))...)
}

// plain makes anyone's text harmless. The bound is far above any name or rule.
func plain(s string) string { return printable.Line(fmt.Sprintf("%.2000s", s)) }

// tail keeps the end of what is too long, where a host has its domain and an agent its machine.
func tail(s string, width int) string {
	s = plain(s)
	if over := ansi.StringWidth(s) - max(width, 1); over > 0 {
		return ansi.TruncateLeft(s, over+1, "…")
	}
	return s
}

func pad(s string, width int) string {
	return s + strings.Repeat(" ", max(0, width-ansi.StringWidth(s)))
}

func cell(s string, width int) string { return pad(tail(s, width), width) }
