package policy

import (
	"strings"
	"unicode/utf8"
)

const (
	maxName  = 253
	maxLabel = 63

	nameFix = "a name is letters, digits, hyphens and underscores, in labels joined by dots"
)

// CanonicalName returns a host name in lower case and without its one
// optional trailing dot. Anything else that is wrong with it is an [*Error]:
// a name is never repaired. An IP address, in any spelling, is not a name.
func CanonicalName(name string) (string, error) {
	canonical, err := canonicalName(name)
	if err != nil {
		return "", err
	}
	return canonical, nil
}

func canonicalName(text string) (string, *Error) {
	name := strings.TrimSuffix(text, ".")
	switch {
	case name == "":
		return "", problem("give a name such as example.com", "the host is empty")
	case len(name) > maxName:
		return "", problem("check the name", "%s is longer than %d characters", quote(text), maxName)
	case name[0] == '-':
		return "", problem("check for a missing value before it", "%s starts with a hyphen", quote(text))
	}
	var last string
	for label := range strings.SplitSeq(name, ".") {
		if label == "" {
			return "", problem("remove the extra dot", "%s has an empty label", quote(text))
		}
		for _, r := range label {
			if !isNameChar(r) {
				return "", problem(nameFix, "%s contains %+q", quote(text), r)
			}
		}
		if len(label) > maxLabel {
			return "", problem("check the name",
				"%s has a label longer than %d characters", quote(text), maxLabel)
		}
		last = label
	}
	// Lowering comes after the check, as it folds some other letters into ASCII.
	if isNumber(strings.ToLower(last)) {
		return "", problem("write an IPv4 address as four numbers from 0 to 255 with no leading zeros",
			"%s is neither a name nor an address", quote(text))
	}
	return strings.ToLower(name), nil
}

func isNameChar(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '_'
}

// isNumber reports whether inet_aton would take the label for part of an address.
func isNumber(label string) bool {
	if hex, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return isDigits(label)
}

func isDigits(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// isInternal reports whether a name is under .internal, the home of virtual hosts.
func isInternal(name string) bool { return strings.HasSuffix(name, ".internal") }
