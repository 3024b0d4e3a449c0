package policy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxURLPath bounds the work of matching. Common servers take no more.
const maxURLPath = 16 << 10

// urlPath is a request's path, or a pattern, in normal form.
type urlPath struct {
	text string
	// readings are its segments as different servers would take them: as they
	// are sent; with every layer of escapes undone, so that %2F divides; that
	// without ;parameters; and that up to a "?" or "#". A pattern must match in all.
	readings [4][]string
}

// parseURLPath normalises an escaped path: needless escapes are undone, and
// dot segments and repeated slashes resolved. It refuses what servers disagree on.
func parseURLPath(raw string) (urlPath, *Error) {
	refuse := func(why string) (urlPath, *Error) {
		return urlPath{}, problem("write the path plainly, as in /repos/acme/**", "the path %s", why)
	}
	switch {
	case !strings.HasPrefix(raw, "/"):
		return refuse("does not start with a slash")
	case len(raw) > maxURLPath:
		return refuse(fmt.Sprintf("is longer than %d bytes", maxURLPath))
	case strings.ContainsAny(raw, "?#"):
		return refuse(`holds a "?" or "#"`)
	}
	if _, err := url.PathUnescape(raw); err != nil {
		return refuse("has a % that starts no escape")
	}
	segments := resolveDots(strings.Split(tidyEscapes(raw)[1:], "/"))
	p := urlPath{text: "/" + strings.Join(segments, "/")}
	if !strings.ContainsAny(p.text, "%;") {
		p.readings = [4][]string{segments, segments, segments, segments}
	} else {
		plain := unescape(unescape(unescape(p.text)))
		switch {
		case unescape(plain) != plain:
			return refuse("is escaped too many times over")
		case !utf8.ValidString(plain) || strings.ContainsFunc(plain, unicode.IsControl):
			return refuse("holds a control character or is not UTF-8")
		case strings.Contains(plain, `\`):
			return refuse("holds a backslash")
		}
		for i, segment := range segments {
			segments[i] = unescape(segment)
		}
		p.readings = looseReadings(segments, plain)
	}
	for _, reading := range p.readings {
		// Some servers drop the spaces and further dots after a name.
		if slices.ContainsFunc(reading, func(s string) bool { return strings.HasPrefix(s, ".") && strings.Trim(s, ". ") == "" && s != "..." }) {
			return refuse("hides a dot segment")
		}
	}
	return p, nil
}

func looseReadings(segments []string, plain string) [4][]string {
	divided, bare, cut := strings.Split(plain[1:], "/"), strings.Split(plain[1:], "/"), plain
	for i, segment := range bare {
		bare[i], _, _ = strings.Cut(segment, ";")
	}
	if i := strings.IndexAny(plain, "?#"); i >= 0 {
		cut = plain[:i]
	}
	return [4][]string{segments, divided, bare, strings.Split(cut[1:], "/")}
}

func resolveDots(segments []string) []string {
	last := segments[len(segments)-1]
	kept := segments[:0]
	for _, segment := range segments {
		switch segment {
		case "", ".":
		case "..":
			kept = kept[:max(len(kept)-1, 0)]
		default:
			kept = append(kept, segment)
		}
	}
	if last == "" || last == "." || last == ".." {
		kept = append(kept, "")
	}
	return kept
}

// escapeAt returns the byte that an escape at the start of text stands for.
func escapeAt(text string) (byte, bool) {
	if len(text) < 3 || text[0] != '%' {
		return 0, false
	}
	plain, err := url.PathUnescape(text[:3])
	if err != nil {
		return 0, false
	}
	return plain[0], true
}

// unescape undoes one layer of escapes, and leaves any other % alone.
func unescape(text string) string {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if b, ok := escapeAt(text[i:]); ok {
			out, i = append(out, b), i+2
		} else {
			out = append(out, text[i])
		}
	}
	return string(out)
}

// tidyEscapes follows RFC 3986, section 6.2.2, and escapes what a path may not hold.
func tidyEscapes(path string) string {
	out := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		b, escaped := escapeAt(path[i:])
		if escaped {
			i += 2
		} else {
			b = path[i]
		}
		if isNameChar(rune(b)) || b == '.' || b == '~' || !escaped && strings.IndexByte("/!$&'()*+,;=:@", b) >= 0 {
			out = append(out, b)
		} else {
			out = fmt.Appendf(out, "%%%02X", b)
		}
	}
	return string(out)
}

// parsePattern returns a pattern in normal form.
func parsePattern(text string) (string, *Error) {
	const fix = "write a path such as /repos/acme/**, where * is part of one segment and ** any number of segments"
	if strings.Contains(text, "?") {
		return "", problem("remove the ? and what follows it", "a rule judges the path, not the query")
	}
	p, err := parseURLPath(text)
	if err != nil {
		return "", problem(fix, "%s: %s", quote(text), err.Cause)
	}
	for segment := range strings.SplitSeq(text, "/") {
		switch plain := unescape(unescape(unescape(segment))); {
		case plain == "." || plain == "..":
			return "", problem(fix, "the pattern %s has a dot segment", quote(text))
		case strings.Count(plain, "*") != strings.Count(segment, "*"):
			return "", problem(fix, "the pattern %s has an escaped *", quote(text))
		case segment != "**" && strings.Contains(segment, "**"):
			return "", problem(fix, "** in %s is not a whole segment", quote(text))
		}
	}
	return p.text, nil
}

func (p urlPath) matches(pattern urlPath) bool {
	for i, segments := range p.readings {
		if !glob(pattern.readings[i], segments, "**", matchSegment) {
			return false
		}
	}
	return true
}

func matchSegment(pattern, segment string) bool {
	if segment == "" || !strings.Contains(pattern, "*") {
		return pattern == segment
	}
	return glob([]byte(pattern), []byte(segment), '*', func(a, b byte) bool { return a == b })
}

// glob matches text against a pattern in which star is any run of elements. It
// goes back only to the last star, so its time is at most the product of the lengths.
func glob[T comparable](pattern, text []T, star T, same func(p, t T) bool) bool {
	p, t, lastStar, resume := 0, 0, -1, 0
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == star:
			lastStar, resume, p = p, t, p+1
		case p < len(pattern) && same(pattern[p], text[t]):
			p, t = p+1, t+1
		case lastStar >= 0:
			resume++
			p, t = lastStar+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(e T) bool { return e != star })
}
