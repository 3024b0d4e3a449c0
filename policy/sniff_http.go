package policy

import (
	"bytes"
	"cmp"
	"strings"
)

const (
	// keep is how much is kept of a word of the request line or of a header
	// line. Any valid host ends well within it.
	keep      = 512
	maxScheme = 32

	// blanks are what lenient servers take for a space (RFC 9112 section 3).
	blanks = " \t\v\f\r"
)

// httpScanner reads an HTTP/1 request head as loosely as any server does, and
// calls it malformed wherever servers might disagree about its host.
type httpScanner struct {
	names
	text    []byte // the start of the current word or header line
	afterCR bool

	// The request line.
	words          int
	method, target string
	version        string // set once this is certainly HTTP

	// The headers. Some servers read them after a request line that has no
	// version, so we do too, until a line shows this to be another protocol.
	inHeaders bool
	afterHost bool
	overflow  bool // text is not the whole line

	http2 *http2Scanner
}

func (h *httpScanner) feed(data []byte) Finding {
	for i, b := range data {
		if h.http2 != nil {
			return h.http2.feed(data[i:])
		}
		var outcome Outcome
		switch {
		case h.afterCR && b != '\n' && (h.version != "" || h.inHeaders):
			outcome = h.reject("the HTTP request has a carriage return inside a line")
		case h.inHeaders:
			outcome = h.headerByte(b)
		default:
			outcome = h.requestByte(b)
		}
		switch outcome {
		case SniffPending:
			h.afterCR = b == '\r'
		case SniffOther:
			return other()
		default:
			return h.finding()
		}
	}
	return pending()
}

// inDoubt reports whether nothing so far has shown this to be HTTP.
func (h *httpScanner) inDoubt() bool {
	return h.version == "" && len(h.targets) == 0 && h.problem == ""
}

// The steps below return SniffNamed for "finished: see what was collected".

// reject ends the scan at something that HTTP does not allow.
func (h *httpScanner) reject(problem string) Outcome {
	if h.inDoubt() {
		return SniffOther
	}
	h.fail(problem)
	return SniffMalformed
}

func (h *httpScanner) requestByte(b byte) Outcome {
	if b > ' ' || b != '\n' && strings.IndexByte(blanks, b) < 0 {
		if h.words == 0 && !isTokenByte(b) {
			return SniffOther
		}
		if len(h.text) < keep {
			h.text = append(h.text, b)
		}
		return SniffPending
	}
	if len(h.text) > 0 && !h.endWord() {
		return SniffOther
	}
	if b == '\n' && h.words > 0 {
		return h.endRequestLine()
	}
	return SniffPending
}

// endWord reports whether the line can still be a request.
func (h *httpScanner) endWord() bool {
	const prefix = "HTTP/"
	word := h.text
	h.text = h.text[:0]
	h.words++
	switch {
	case h.words == 1:
		h.method = string(word)
	case h.words == 2:
		h.target = string(word)
	case len(word) >= len(prefix) && bytes.EqualFold(word[:len(prefix)], []byte(prefix)):
		h.version = string(word)
	}
	return h.words < 3 || h.version != "" || looksLikeTarget(h.target)
}

func (h *httpScanner) endRequestLine() Outcome {
	switch {
	case h.method == "PRI" && h.target == "*" && h.version == "HTTP/2.0":
		h.http2 = &http2Scanner{names: h.names}
		return SniffPending
	case h.version != "":
		h.readTarget()
	case h.words == 2 && h.method == "GET" && isAbsolute(h.target):
		h.readTarget() // HTTP/0.9, which is answered with no wait for headers
		return SniffNamed
	case !looksLikeTarget(h.target):
		return SniffOther
	}
	h.inHeaders = true
	return SniffPending
}

// readTarget takes the host from a request line that has one.
func (h *httpScanner) readTarget() {
	scheme, authority := "", h.target
	switch {
	case h.target[0] == '/' || h.target == "*":
		return
	case isAbsolute(h.target):
		scheme, authority, _ = strings.Cut(h.target, "://")
		if i := strings.IndexAny(authority, "/?"); i >= 0 {
			authority = authority[:i]
		}
	case !strings.EqualFold(h.method, "CONNECT"):
		authority = ""
	}
	host, port, ok := splitAuthority(authority)
	if !ok || host == "" || len(scheme) > maxScheme {
		h.fail("the HTTP request's target is neither a path nor a plain URL")
		return
	}
	h.port = cmp.Or(port, schemePort(strings.ToLower(scheme)), h.port)
	h.add(host)
}

func (h *httpScanner) headerByte(b byte) Outcome {
	switch {
	case b == '\n':
		return h.endHeader()
	case b == 0:
		return h.reject("the HTTP request has a NUL in a header")
	case b == '\r':
	case len(h.text) < keep:
		h.text = append(h.text, b)
	default:
		h.overflow = true
	}
	return SniffPending
}

func (h *httpScanner) endHeader() Outcome {
	if len(h.text) == 0 {
		if h.inDoubt() {
			return SniffOther
		}
		return SniffNamed
	}
	name, value, hasColon := bytes.Cut(h.text, []byte(":"))
	folded := strings.IndexByte(blanks, h.text[0]) >= 0
	name = bytes.Trim(name, blanks)
	isHost := bytes.EqualFold(name, []byte("host"))
	switch {
	case folded && h.afterHost:
		return h.reject("the Host header is folded over two lines")
	case isHost && h.overflow:
		h.fail("the Host header is too long")
	case !hasColon && (!folded || isHost || len(name) == 0 || h.overflow):
		return h.reject("the HTTP request has a line that is not a header")
	case isHost:
		if value = bytes.Trim(value, blanks); len(value) > 0 {
			h.addAuthority(string(value))
		}
	}
	h.text, h.overflow, h.afterHost = h.text[:0], false, isHost
	return SniffPending
}

func (h *httpScanner) end() Finding {
	if h.http2 != nil {
		return h.http2.end()
	}
	if finding := h.feed([]byte("\n\n")); finding.Outcome != SniffPending {
		return finding
	}
	return other()
}

func (h *httpScanner) tooLong() Finding {
	target := cmp.Or(h.target, string(h.text))
	oneLongWord := h.words == 0 && len(h.text) == keep
	if oneLongWord || h.words > 0 && h.version == "" && target != "" && !looksLikeTarget(target) {
		return other()
	}
	return malformed("the HTTP request head is too long")
}

func looksLikeTarget(target string) bool {
	return strings.HasPrefix(target, "/") || target == "*" || isAbsolute(target)
}

// isAbsolute reports whether a target starts with "scheme://", or may do so
// beyond the part that was kept.
func isAbsolute(target string) bool {
	rest := strings.TrimLeftFunc(target, func(r rune) bool { return isNameChar(r) || r == '+' || r == '.' })
	return strings.HasPrefix(rest, "://") || len(target) == keep && (rest == "" || rest == ":" || rest == ":/")
}

// isTokenByte reports whether b may be part of a method (RFC 9110 section 5.6.2).
func isTokenByte(b byte) bool {
	return isNameChar(rune(b)) || strings.IndexByte("!#$%&'*+.^`|~", b) >= 0
}
