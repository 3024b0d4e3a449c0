package foreground

import "testing"

func TestAlertsWaitForTheEndOfASequenceOrCharacter(t *testing.T) {
	for _, whole := range []string{
		"é", "€", "😀", "\x1b7", "\x1b(B", "\x1b[38;5;1m", "\x1b[?25l", "\x1b]0;title é\a", "\x1b[3\x18",
		"\x1b]8;;link\x1b\\", "\x1bPq\a#0\x1b\\", "\x1b_G\x1b\\",
	} {
		var e escapes
		for i := range len(whole) {
			if e.follow([]byte{whole[i]}); e.between() != (i == len(whole)-1) {
				t.Errorf("%q: between is %v after byte %d", whole, e.between(), i)
			}
		}
	}
}
