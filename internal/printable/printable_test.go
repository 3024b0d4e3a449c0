package printable

import "testing"

func TestControlCharactersBecomeEscapes(t *testing.T) {
	for in, want := range map[string]string{
		"plain é 日本":       "plain é 日本",
		"a\x1b[2Jb\r\n":    `a\x1b[2Jb\r\n`,
		"\u202eevil\u009b": `\u202eevil\u009b`,
		"bad\xff":          `bad\xff`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
	if got := Lines("a\r\nb"); got != "a\\r\nb" {
		t.Errorf("Lines kept or lost the wrong character: %q", got)
	}
}
