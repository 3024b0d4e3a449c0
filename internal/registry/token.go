package registry

import (
	"strings"
	"unicode"
)

// holdsToken reports whether a URL's path has a part that looks random. Several
// hosted registries take their token there.
func holdsToken(path string) bool {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		azureProject := i+1 < len(parts) && parts[i+1] == "_packaging" // named by a GUID
		if looksRandom(part) && !azureProject {
			return true
		}
	}
	return false
}

// looksRandom counts the changes between letters and digits, which are rare in
// names, and at half the weight those to upper case, which are not.
func looksRandom(text string) bool {
	const shortest, threshold = 16, 5
	score, last := 0, '-'
	for _, r := range text {
		switch {
		case unicode.IsDigit(r) && unicode.IsLetter(last), unicode.IsLetter(r) && unicode.IsDigit(last):
			score += 2
		case unicode.IsUpper(r) && unicode.IsLower(last):
			score++
		}
		last = r
	}
	return len(text) >= shortest && score >= threshold
}
