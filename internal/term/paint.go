package term

import (
	"bytes"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// blankSlate takes a terminal in any state, even within a sequence, to a sane and empty main screen.
const blankSlate = "\x18\x1b[<99u\x1b[?1049l\x1b[<99u" + saneModes + "\x1b[H\x1b[J"

func (s *screen) row(y int) uv.Line {
	line := make(uv.Line, 0, s.size.Cols)
	for x := 0; x < s.size.Cols; x++ {
		c := *s.vt.CellAt(x, y)
		if c.Width == 0 || x+c.Width > s.size.Cols { // what is left of a wide character
			c = uv.EmptyCell
		}
		line = append(line, c)
		x += c.Width - 1
	}
	for len(line) > 0 && line[len(line)-1].Equal(&uv.EmptyCell) {
		line = line[:len(line)-1]
	}
	return line
}

// rows returns each row as text.
func (s *screen) rows() []string {
	rows := make([]string, s.size.Rows)
	for y := range rows {
		rows[y] = lineText(s.row(y))
	}
	return rows
}

// styledRows returns each row as text with its colours.
func (s *screen) styledRows() []string {
	rows := make([]string, s.size.Rows)
	for y := range rows {
		var b strings.Builder
		var pen uv.Style
		for _, c := range s.row(y) {
			if !c.Style.Equal(&pen) {
				pen = c.Style
				b.WriteString("\x1b[m" + pen.String())
			}
			b.WriteString(c.Content)
		}
		if !pen.IsZero() {
			b.WriteString("\x1b[m")
		}
		rows[y] = b.String()
	}
	return rows
}

func paintRows(b *bytes.Buffer, rows []string) {
	for y, row := range rows {
		if row != "" {
			b.WriteString(ansi.CursorPosition(1, y+1) + row)
		}
	}
}

// paint returns the output that makes any terminal of this size a copy of s.
func (s *screen) paint() []byte {
	b := bytes.NewBufferString(blankSlate)
	side := func(i int, rows []string, save string) {
		paintRows(b, rows)
		for _, flags := range s.keyboard[i] {
			b.WriteString(ansi.PushKittyKeyboard(flags))
		}
		c := s.saved[i]
		b.WriteString(ansi.CursorPosition(c.X+1, c.Y+1) + c.selection() + save + brush{}.selection())
	}
	if s.alternate {
		side(0, s.main, "\x1b[?1049h")
		b.WriteString("\x1b[H\x1b[J")
	}
	side(s.side(), s.styledRows(), "\x1b7")
	if s.top > 0 || s.bottom < s.size.Rows {
		b.WriteString(ansi.SetTopBottomMargins(s.top+1, s.bottom))
	}
	if s.on(modeOrigin) {
		b.WriteString("\x1b[?6h")
	}
	at := s.vt.CursorPosition()
	y := max(0, at.Y-s.originRow())
	if c, x := s.previous(); s.full && c != nil { // only writing the last cell leaves a wrap pending
		b.WriteString(ansi.CursorPosition(x+1, y+1) + c.Style.String() + c.Content)
	} else {
		b.WriteString(ansi.CursorPosition(at.X+1, y+1))
	}
	b.WriteString(s.selection())
	s.restore(b)
	return b.Bytes()
}

// blank empties the screen with no trace in the history.
func (s *screen) blank() {
	s.moveTo(0, 0)
	s.send("\x1b[m\x1b[J%s", s.pen.String())
}

// switchScreens goes to or from the alternate screen.
func (s *screen) switchScreens(withCursor bool) {
	at, drawn := s.vt.CursorPosition(), s.brush
	if !s.alternate {
		if withCursor {
			s.save()
		}
		s.main, s.alternate, s.saved[1] = s.styledRows(), true, cursor{}
		s.blank()
		s.moveTo(at.X, at.Y)
		return
	}
	s.blank()
	s.setBrush(brush{})
	var rows bytes.Buffer
	paintRows(&rows, s.main)
	kept := s.modes
	s.modes = modes{}
	s.write(rows.Bytes())
	s.modes, s.main = kept, nil
	s.alternate, s.keyboard[1] = false, nil
	s.moveTo(at.X, at.Y)
	s.setBrush(drawn)
	if withCursor {
		s.unsave()
	}
}

// resize keeps the cursor's row in view, by moving the top rows to the history.
func (s *screen) resize(size Size) {
	at := s.vt.CursorPosition()
	s.setRegion(0, s.size.Rows)
	if over := at.Y + 1 - size.Rows; over > 0 {
		s.send("\x1b[%dS", over)
		s.collect(true)
		at.Y -= over
	}
	if s.alternate {
		for ; s.saved[0].Y >= size.Rows && len(s.main) > 0; s.saved[0].Y-- {
			s.history.addLine(ansi.Strip(s.main[0]))
			s.main = s.main[1:]
		}
		s.main = s.main[:min(len(s.main), size.Rows)]
		for y, row := range s.main {
			s.main[y] = ansi.Truncate(row, size.Cols, "")
		}
	}
	s.vt.Resize(size.Cols, size.Rows)
	s.size, s.bottom = size, size.Rows
	s.moveTo(at.X, at.Y)
}
