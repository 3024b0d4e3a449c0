package secret

import (
	"crypto/rand"
	"strings"
)

const (
	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

	// separators give a key its shape. Other punctuation is part of a password.
	separators = "-_.:=+/"

	// claudeTail ends every stand-in for an Anthropic key. Claude Code remembers
	// that a key was approved by its last 20 characters, and would ask on each run.
	claudeTail = "StandInOfSandboxd0AA"

	// publicPrefixes say what kind of key follows, and clients check them. The
	// longer of two that start alike comes first.
	publicPrefixes = "sk-ant-api03- sk-ant-oat01- sk-ant-admin01- sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-v1- sk- " +
		"sk_live_ sk_test_ rk_live_ rk_test_ github_pat_ ghp_ gho_ ghu_ ghs_ ghr_ glpat- gldt- glcbt- " +
		"xoxb- xoxp- xapp- npm_ pypi- hf_ gsk_ xai- dop_v1_ lin_api_ AIza ya29."
)

func publicPrefix(value string) string {
	for prefix := range strings.FieldsSeq(publicPrefixes) {
		if strings.HasPrefix(value, prefix) {
			return prefix
		}
	}
	return ""
}

// standIn returns a random text with value's length, alphabet, separators and public prefix.
func standIn(value string) string {
	kept := len(publicPrefix(value))
	if len(value)-kept < minValue {
		kept = 0
	}
	alphabet := alphabetOf(value[kept:])
	out := []byte(value)
	for plain := false; string(out) == value; plain = true {
		for i := kept; i < len(out); i++ {
			if plain || strings.IndexByte(separators, out[i]) < 0 {
				out[i] = pick(alphabet)
			}
		}
	}
	if strings.HasPrefix(value, "sk-ant-") && len(value) >= 3*len(claudeTail) && strings.Trim(value, digits+lower+upper+"-_") == "" {
		copy(out[len(out)-len(claudeTail):], claudeTail)
	}
	return string(out)
}

// alphabetOf returns the smallest usual alphabet that has text's letters and digits.
func alphabetOf(text string) string {
	const all = digits + lower + upper
	for _, alphabet := range []string{digits, digits + "abcdef", digits + "ABCDEF", digits + lower, digits + upper} {
		if !strings.ContainsFunc(text, func(r rune) bool { return strings.ContainsRune(all, r) && !strings.ContainsRune(alphabet, r) }) {
			return alphabet
		}
	}
	return all
}

func pick(alphabet string) byte {
	for b := [1]byte{}; ; {
		rand.Read(b[:])
		if i := int(b[0] & 63); i < len(alphabet) {
			return alphabet[i]
		}
	}
}
