package term

import (
	"bytes"
	"fmt"
	"image/color"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// asks reports whether some terminal would answer s. Viewers never see such a
// sequence, so the program gets one answer however many of them there are.
func (s sequence) asks() bool {
	switch s[1] {
	case '[':
	case ']':
		number, text := s.osc()
		isText := len(number) == 1 && strings.IndexByte("01278", number[0]) >= 0 // titles and links
		return !isText && (bytes.HasPrefix(text, []byte("?")) || bytes.Contains(text, []byte(";?")) || bytes.Contains(text, []byte("=?")))
	default: // strings for devices that this terminal does not claim to be
		return s[1] == 'Z' || opensString(s[1])
	}
	switch c := s.command(); c {
	case command{0, '$', 'p'}, command{'?', '$', 'p'}, command{'>', 0, 'q'}, command{'?', 0, 'u'}, command{'?', 0, 'm'},
		command{'?', 0, 'S'}, command{0, 0, 'x'}, command{0, '*', 'y'}, command{0, '$', 'w'}, command{0, '$', 'u'}:
		return true
	case command{0, 0, 't'}: // all but saving and restoring the title
		return s.param(0) != 22 && s.param(0) != 23
	default:
		return c[2] == 'c' || c[2] == 'n' && c[0] != '>'
	}
}

// answer returns what a plain xterm with a dark background would, or nothing
// where silence means "not supported". It needs the screen only for some.
func answer(q sequence, size Size, current func(func(*screen))) (reply string) {
	switch c := q.command(); c {
	case command{0, 0, 'c'}:
		return "\x1b[?62;22c"
	case command{'>', 0, 'c'}:
		return "\x1b[>1;10;0c"
	case command{'>', 0, 'q'}:
		return "\x1bP>|sandboxd\x1b\\"
	case command{0, 0, 't'}:
		if q.param(0) == 18 {
			return fmt.Sprintf("\x1b[8;%d;%dt", size.Rows, size.Cols)
		}
	case command{0, 0, 'n'}, command{'?', 0, 'n'}:
		if q.param(0) == 5 {
			return "\x1b[0n"
		}
		if q.param(0) == 6 {
			current(func(s *screen) {
				at := s.vt.CursorPosition()
				reply = fmt.Sprintf("\x1b[%s%d;%dR", bytes.TrimRight(c[:1], "\x00"), at.Y-s.originRow()+1, at.X+1)
			})
		}
	case command{0, '$', 'p'}:
		return fmt.Sprintf("\x1b[%d;0$y", q.param(0))
	case command{'?', '$', 'p'}:
		current(func(s *screen) { reply = fmt.Sprintf("\x1b[?%d;%d$y", q.param(0), s.report(q.param(0))) })
	case command{}:
		return answerColours(q)
	}
	return reply
}

func answerColours(q sequence) (reply string) {
	end := "\x1b\\"
	if q[len(q)-1] == ansi.BEL {
		end = "\a"
	}
	tell := func(what string, c color.Color) {
		r, g, b, _ := c.RGBA()
		reply += fmt.Sprintf("\x1b]%s;rgb:%04x/%04x/%04x%s", what, r, g, b, end)
	}
	switch number, text := q.osc(); string(number) {
	case "10", "12":
		tell(string(number), color.White)
	case "11":
		tell("11", color.Black)
	case "4":
		for fields := strings.SplitN(string(text), ";", 513); len(fields) > 1; fields = fields[2:] {
			if i, err := strconv.ParseUint(fields[0], 10, 8); err == nil && fields[1] == "?" {
				tell(fmt.Sprint("4;", i), ansi.IndexedColor(i))
			}
		}
	}
	return reply
}
