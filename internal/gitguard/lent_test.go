package gitguard

import "testing"

func TestLentRemotesHoldNoLogin(t *testing.T) {
	for address, want := range map[string]string{
		"https://ada:secret@example.com/a.git": "https://example.com/a.git",
		"https://secret@example.com/a.git":     "https://example.com/a.git",
		"https://example.com/a.git?t=secret":   "https://example.com/a.git",
		"https://ada:1/secret@example.com/a":   "",
		"https://ada:se cret@example.com/a":    "",
		"ssh://git:secret@example.com:22/a":    "ssh://git@example.com:22/a",
		"git@example.com:a.git":                "git@example.com:a.git",
	} {
		if got := withoutLogin(address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
