package term

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/charmbracelet/x/ansi"
)

// Private modes, by their numbers.
const (
	modeCursorKeys = 1
	modeOrigin     = 6
	modeAutoWrap   = 7
	modeShowCursor = 25
	modePaste      = 2004

	maxKeyboardStack = 8
	maxTitle         = 512
)

// switches lists the private modes that are simply on or off.
var switches = [...]int{modeCursorKeys, 5, modeOrigin, modeAutoWrap, modeShowCursor, 1004, 1005, 1006, 1007, 1015, 1016, modePaste, 2031}

// saneModes undoes whatever modes can hold, but for the alternate screen. It
// also ends a synchronised update and a link, and leaves the cursor where it is.
const saneModes = "\x1b[?2026l\x1b]8;;\x1b\\\x1b[m\x1b(B\x1b)B\x0f\x1b7\x1b[?6l\x1b[r\x1b8\x1b[?1;5;9;1000;1002;1003;1004;1005;1006;1007;1015;1016;2004;2031l" +
	"\x1b[?7;25h\x1b[4l\x1b>\x1b[0 q\x1b[>4m"

// modes is the state of a terminal that is neither its cells nor its cursor.
// The zero value is that of a new terminal.
type modes struct {
	flipped     [len(switches)]bool // differs from a new terminal
	mouse       int                 // the one tracking mode that is on
	alternate   bool
	insert      bool
	keypad      bool
	cursorShape int
	otherKeys   int      // xterm's modifyOtherKeys
	keyboard    [2][]int // kitty's stack of flags, for each screen
	title       string
}

func onAtFirst(mode int) bool   { return mode == modeAutoWrap || mode == modeShowCursor }
func isAlternate(mode int) bool { return mode == 47 || mode == 1047 || mode == 1049 }
func isMouse(mode int) bool     { return mode == 9 || mode == 1000 || mode == 1002 || mode == 1003 }

func (m *modes) on(mode int) bool {
	return m.flipped[slices.Index(switches[:], mode)] != onAtFirst(mode)
}

// report gives a mode as DECRPM does: 0 unknown, 1 on, 2 off.
func (m *modes) report(mode int) int {
	var on bool
	switch {
	case isAlternate(mode):
		on = m.alternate
	case isMouse(mode):
		on = m.mouse == mode
	case slices.Contains(switches[:], mode):
		on = m.on(mode)
	default:
		return 0
	}
	if on {
		return 1
	}
	return 2
}

func (m *modes) set(mode int, on bool) {
	switch i := slices.Index(switches[:], mode); {
	case i >= 0:
		m.flipped[i] = on != onAtFirst(mode)
	case isAlternate(mode):
		m.alternate = on
	case isMouse(mode) && on:
		m.mouse = mode
	case isMouse(mode):
		m.mouse = 0
	}
}

// side numbers the screen in use: 0 for the main one, 1 for the alternate.
func (m *modes) side() int {
	if m.alternate {
		return 1
	}
	return 0
}

// note takes in what s does to the modes.
func (m *modes) note(s sequence) {
	stack := &m.keyboard[m.side()]
	switch c := s.command(); c {
	case command{'?', 0, 'h'}, command{'?', 0, 'l'}:
		for _, p := range s.params(nil) {
			m.set(p.Param(0), c[2] == 'h')
		}
	case command{0, 0, 'h'}, command{0, 0, 'l'}:
		if slices.Contains(s.params(nil), 4) {
			m.insert = c[2] == 'h'
		}
	case command{0, ' ', 'q'}:
		m.cursorShape = s.param(0)
	case command{'>', 0, 'm'}:
		if s.param(0) == 4 {
			m.otherKeys = s.param(1)
		}
	case command{'>', 0, 'u'}:
		*stack = append((*stack)[max(0, len(*stack)+1-maxKeyboardStack):], s.param(0))
	case command{'<', 0, 'u'}:
		*stack = (*stack)[:max(0, len(*stack)-max(1, s.param(0)))]
	case command{'=', 0, 'u'}:
		if len(*stack) == 0 {
			*stack = []int{0}
		}
		switch top := &(*stack)[len(*stack)-1]; s.param(1) {
		case 2:
			*top |= s.param(0)
		case 3:
			*top &^= s.param(0)
		default:
			*top = s.param(0)
		}
	case command{0, '!', 'p'}:
		m.insert, m.keypad = false, false
		for _, mode := range []int{modeCursorKeys, modeOrigin, modeAutoWrap, modeShowCursor} {
			m.set(mode, onAtFirst(mode))
		}
	case command{}:
		m.noteOther(s)
	}
}

func (m *modes) noteOther(s sequence) {
	switch s[1] {
	case '=', '>':
		m.keypad = s[1] == '='
	case 'c':
		*m = modes{}
	case ']':
		if number, text := s.osc(); string(number) == "0" || string(number) == "2" {
			m.title = string(bytes.ToValidUTF8(text[:min(len(text), maxTitle)], nil))
		}
	}
}

// restore writes what takes a sane terminal to m, but for the alternate screen,
// the keyboard stacks and the origin, whose order matters.
func (m *modes) restore(b *bytes.Buffer) {
	for i, mode := range switches {
		switch {
		case !m.flipped[i] || mode == modeOrigin:
		case m.on(mode):
			b.WriteString(ansi.SetMode(ansi.DECMode(mode)))
		default:
			b.WriteString(ansi.ResetMode(ansi.DECMode(mode)))
		}
	}
	for _, setting := range []struct {
		needed bool
		text   string
	}{
		{m.mouse != 0, ansi.SetMode(ansi.DECMode(m.mouse))},
		{m.insert, "\x1b[4h"},
		{m.keypad, "\x1b="},
		{m.cursorShape != 0, ansi.SetCursorStyle(m.cursorShape)},
		{m.otherKeys != 0, fmt.Sprintf("\x1b[>4;%dm", m.otherKeys)},
		{m.title != "", ansi.SetWindowTitle(m.title)},
	} {
		if setting.needed {
			b.WriteString(setting.text)
		}
	}
}

// undo returns what takes a terminal from m back to sane.
func (m *modes) undo() string {
	pop := func(stack []int) string {
		if len(stack) == 0 {
			return ""
		}
		return ansi.PopKittyKeyboard(len(stack))
	}
	var leave string
	if m.alternate {
		leave = pop(m.keyboard[1]) + "\x1b[?1049l"
	}
	return leave + pop(m.keyboard[0]) + saneModes
}
