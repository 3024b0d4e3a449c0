package term

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func filtered(chunks ...string) (kept []byte, asked []string) {
	var f filter
	for _, c := range chunks {
		f.pass([]byte(c), func(b []byte) { kept = append(kept, b...) }, func(q sequence) { asked = append(asked, string(q)) })
	}
	return kept, asked
}

func screenOf(size Size, output string) *screen {
	s := newScreen(size, &history{})
	kept, _ := filtered(output)
	s.write(kept)
	return s
}

func TestScreenShowsWhatXtermWould(t *testing.T) {
	for name, c := range map[string]struct{ output, want string }{
		"wrapping":                     {"0123456789ab", "0123456789|ab"},
		"a full row adds no empty one": {"0123456789\r\nab", "0123456789|ab"},
		"a wide character at the edge": {"012345678世界", "012345678|世界"},
		"wide characters fill a row":   {"世界世界世界", "世界世界世|界"},
		"combining marks":              {"e\u0301\x1b[1m\u0302x", "e\u0301\u0302x"},
		"a title holding 0x9C":         {"\x1b]0;✳ Claude\aok", "ok"},
		"save and restore":             {"a\x1b[sbcd\x1b[uX", "aXcd"},
		"line drawing":                 {"\x1b)0\x0eqx\x0fq", "─│q"},
		"insert mode":                  {"abc\r\x1b[4hX", "Xabc"},
		"erasing the history":          {"abc\x1b[3J", "abc"},
		"erasing above":                {"abc\r\ndef\x1b[2G\x1b[1J", "|  f"},
		"the main screen comes back":   {"abc\x1b[?1049hvim\x1b[?1049ld", "abcd"},
		"a region past the bottom":     {"\x1b[2;99ra\r\nb\r\nc\r\nd\r\ne", "a|c|d|e"},
		"a count of zero":              {"abc\x1b[0DX", "abX"},
		"bytes that are no text":       {"a\xffb", "a\ufffdb"},
	} {
		if got := strings.Join(trimEmpty(screenOf(Size{10, 4}, c.output).rows()), "|"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

var (
	plainOutput = []string{
		"a", "word ", "0123456789", strings.Repeat("long", 40), "世", "é", "\r\n", "\r\n", "x\r\n", "1\r\n2\r\n3\r\n4\r\n5\r\n", "\n", "\r", "\t", "\b",
		"\x1b[31m", "\x1b[1;38;2;1;2;3m", "\x1b[m", "\x1b[K", "\x1b[3G", "\x1b]2;a\r\ntitle\a", "\x1b[?2004h", "\x1b[?25l",
	}
	otherOutput = []string{
		"\x1b[H", "\x1b[3;9H", "\x1b[2A", "\x1b[2J", "\x1b[J", "\x1b[1J", "\x1b[2;3r", "\x1b[r", "\x1b[L", "\x1b[M", "\x1b[2P", "\x1b[@", "\x1bM", "\x1b7", "\x1b8",
		"\x1b[?1049h", "\x1b[?1049l", "\x1b[?7l", "\x1b[?7h", "\x1b[?1;1002;1006h", "\x1b[>1u", "\x1b[<u", "\x1b(0", "\x1b(B", "\x1b[4h", "\x1b[4l", "\x1bc", "\x1b[6n",
	}
)

func outputs(from ...[]string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(slices.Concat(from...)), rapid.IntRange(0, 40).Draw(t, "least"), 80).Draw(t, "pieces"), "")
	})
}

func TestSkippingAFloodEqualsEmulatingIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := Size{10, 3}
		output := outputs(plainOutput, otherOutput).Draw(t, "before") + outputs(plainOutput).Draw(t, "flood") + outputs(plainOutput).Draw(t, "more")
		want, got := screenOf(size, output), newScreen(size, &history{})
		var f filter
		var lag []byte
		for chunk := range slices.Chunk([]byte(output), rapid.IntRange(50, 2000).Draw(t, "chunk")) {
			f.pass(chunk, func(b []byte) { lag = append(lag, b...) }, func(sequence) {})
			lag = lag[got.advance(lag, true):]
		}
		got.advance(lag, false)
		if g, w := got.paint(), want.paint(); string(g) != string(w) {
			t.Fatalf("screen:\n%q\nwant:\n%q", g, w)
		}
		if g, w := render(got.history.lines, size.Cols), render(want.history.lines, size.Cols); !slices.Equal(g, w) {
			t.Fatalf("history:\n%q\nwant:\n%q", g, w)
		}
	})
}

func TestAFloodGoesAroundTheEmulator(t *testing.T) {
	for _, flood := range []string{strings.Repeat("\x1b[32mok\x1b[m a line\r\n", 10000), strings.Repeat("x", 200000)} {
		s := newScreen(Size{80, 24}, &history{})
		if s.advance([]byte(flood), false); s.scrolls > 100 {
			t.Errorf("the emulator scrolled %d times for %.20q", s.scrolls, flood)
		}
	}
}

func TestAPaintedScreenBehavesLikeTheOriginal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, all := Size{10, 4}, outputs(plainOutput, otherOutput)
		before, after := all.Draw(t, "before"), all.Draw(t, "after")
		paint := string(screenOf(size, before).paint())
		got, want := screenOf(size, paint+after), screenOf(size, before+after)
		if g, w := got.paint(), want.paint(); string(g) != string(w) {
			t.Fatalf("got:\n%q\nwant:\n%q", g, w)
		}
	})
}

func TestTheFilterTakesOutQueriesHoweverOutputIsSplit(t *testing.T) {
	queries := []string{"\x1b[6n", "\x1b[c", "\x1b]11;?\x1b\\", "\x1b[?u", "\x1bP+q544e\x1b\\", "\x1b]52;c;?\a", "\x1b[21t", "\x1b[?2026$p"}
	output := "é" + strings.Join(queries, "世\x1b[1m") + "\x1b]8;;http://a/?b=?\a\x1b[3"
	want := "é" + strings.Repeat("世\x1b[1m", len(queries)-1) + "\x1b]8;;http://a/?b=?\a"
	for i := range len(output) {
		for j := i; j < len(output); j++ {
			if kept, asked := filtered(output[:i], output[i:j], output[j:]); string(kept) != want || !slices.Equal(asked, queries) {
				t.Fatalf("split at %d and %d: kept %q, asked %q", i, j, kept, asked)
			}
		}
	}
}

func TestShrinkingKeepsTheCursorsRow(t *testing.T) {
	s := screenOf(Size{10, 4}, "a\r\nb\r\nc\r\n$ ")
	s.resize(Size{8, 2})
	if got := fmt.Sprint(render(s.history.lines, 8), s.rows()); got != "[a b] [c $]" {
		t.Error(got)
	}
}

func FuzzAnyOutputCanBeShownAndPainted(f *testing.F) {
	f.Add(strings.Join(slices.Concat(plainOutput, otherOutput), ""))
	f.Add("\x1b[99999999999b\x1b[?6h\x1b[5;2r\x1b[38;5m\x1b[38:2m\x1b[4:9m\x1b[99X\x1b[99@\x1b[99I\x1b[99Z\xe4\xb8")
	f.Fuzz(func(t *testing.T, output string) {
		kept, _ := filtered(output)
		if again, asked := filtered(string(kept)); len(asked) > 0 {
			t.Fatalf("%q still asks %q", again, asked)
		}
		s := newScreen(Size{6, 3}, &history{})
		s.advance(kept, false)
		s.resize(Size{3, 2})
		s.write(s.paint())
		render(s.history.tail(100), 3)
	})
}

func TestNoSequenceOrResizeBreaksTheScreen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	number := func() string {
		return pick("", "0", "1", "2", "3", "4", "5", "6", "7", "38", "47", "58", "1049", "99999999999")
	}
	s := newScreen(Size{6, 3}, &history{})
	for range 20000 {
		output := pick(plainOutput...) + pick(otherOutput...) + pick("", "世界", "\u0301", "👩‍👩‍👧", "\xe4", "\x0e", "\x0f") +
			"\x1b[" + pick("", "", "?", ">") + number() + pick(";", ":") + number() + string(rune('@'+random.IntN(63)))
		kept, _ := filtered(output)
		s.advance(kept, false)
		if random.IntN(20) == 0 {
			s.resize(Size{2 + random.IntN(8), 2 + random.IntN(4)})
		}
		if _, asked := filtered(string(s.paint())); len(asked) > 0 || !s.vt.CursorPosition().In(s.vt.Bounds()) {
			t.Fatalf("after %q the cursor is at %v, and the screen asks %q", output, s.vt.CursorPosition(), asked)
		}
	}
}
