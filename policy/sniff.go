package policy

import (
	"net"
	"slices"
	"strings"
)

const (
	// maxOpening bounds the bytes watched. It is above the largest request
	// head that common servers take. Few of them are kept.
	maxOpening = 2 << 20
	// maxMessage bounds a ClientHello or an HTTP/2 header block, which are kept whole.
	maxMessage = 64 << 10
	// maxNames bounds the different hosts that one request may name.
	maxNames = 4
)

// Outcome is what a [Sniffer] has made of a connection so far.
type Outcome uint8

// The outcomes. All but SniffPending are final.
const (
	SniffMalformed Outcome = iota // TLS or HTTP whose name cannot be told: cut the connection
	SniffPending                  // forward the chunk and feed the next
	SniffNamed                    // forward the chunk only if all the Targets are allowed
	SniffUnnamed                  // TLS or HTTP that names no host
	SniffOther                    // neither TLS nor HTTP
)

// Finding is a Sniffer's answer. The zero Finding is malformed.
type Finding struct {
	Outcome Outcome
	// Targets are the hosts named inside, each with the connection's port, or
	// with its own if the request is one for a proxy.
	Targets []Target
	// Problem says what was malformed, and is safe to print.
	Problem string
}

// Sniffer finds the host named in the TLS ClientHello or HTTP request that
// opens a connection.
//
// Feed it each chunk from the client before forwarding that chunk. While the
// outcome is SniffPending the whole chunk may go at once, so no protocol is
// ever stalled and the caller needs no buffer. The chunk that completes a
// hello or request head ends the wait, and none of it may go until the finding
// has been checked. The finding does not depend on how the bytes are split.
type Sniffer struct {
	port    uint16
	scanner scanner
	watched int
	finding Finding
}

// scanner follows one protocol.
type scanner interface {
	feed(data []byte) Finding
	end() Finding     // the client has no more to send
	tooLong() Finding // maxOpening bytes were not enough
}

// NewSniffer returns a Sniffer for a connection to the given port.
func NewSniffer(port uint16) *Sniffer { return &Sniffer{port: port, finding: pending()} }

// Feed takes the client's next bytes, and does not retain chunk. Once the
// outcome is final, it is returned again whatever is fed.
func (s *Sniffer) Feed(chunk []byte) Finding {
	if s.finding.Outcome != SniffPending || len(chunk) == 0 {
		return s.finding
	}
	switch {
	case s.scanner != nil:
	case isRecordType(chunk[0]):
		s.scanner = &tlsScanner{names: names{port: s.port}}
	default:
		s.scanner = &httpScanner{names: names{port: s.port}}
	}
	chunk = chunk[:min(len(chunk), maxOpening-s.watched)]
	s.watched += len(chunk)
	s.finding = s.scanner.feed(chunk)
	if s.finding.Outcome == SniffPending && s.watched == maxOpening {
		s.finding = s.scanner.tooLong()
	}
	if s.finding.Outcome != SniffPending {
		s.scanner = nil
	}
	return s.finding
}

// End returns the final finding when the client has stopped sending. Check it
// before passing on a half-close, which some servers take for the end of a
// request head.
func (s *Sniffer) End() Finding {
	switch {
	case s.scanner != nil:
		s.finding, s.scanner = s.scanner.end(), nil
	case s.finding.Outcome == SniffPending:
		s.finding = other()
	}
	return s.finding
}

func pending() Finding                 { return Finding{Outcome: SniffPending} }
func other() Finding                   { return Finding{Outcome: SniffOther} }
func malformed(problem string) Finding { return Finding{Problem: problem} }

// names collects the hosts that one hello or request names.
type names struct {
	port    uint16
	targets []Target
	problem string // the first
}

func (n *names) fail(problem string) {
	if n.problem == "" {
		n.problem = problem
	}
}

func (n *names) add(host string) {
	target, err := parseHost(host)
	target.port = n.port
	switch {
	case err != nil:
		n.fail("bad host name: " + err.Cause)
	case slices.Contains(n.targets, target):
	case len(n.targets) == maxNames:
		n.fail("the request names too many hosts")
	default:
		n.targets = append(n.targets, target)
	}
}

// addAuthority adds the host of HOST[:PORT].
func (n *names) addAuthority(authority string) {
	if host, _, ok := splitAuthority(authority); ok {
		n.add(host)
	} else {
		n.fail("the request's host is not HOST or HOST:PORT")
	}
}

func (n *names) finding() Finding {
	switch {
	case n.problem != "":
		return malformed(n.problem)
	case len(n.targets) == 0:
		return Finding{Outcome: SniffUnnamed}
	}
	return Finding{Outcome: SniffNamed, Targets: n.targets}
}

// splitAuthority returns port 0 if there is none.
func splitAuthority(authority string) (host string, port uint16, ok bool) {
	if strings.HasSuffix(authority, "]") || !strings.Contains(authority, ":") {
		authority += ":"
	}
	host, digits, err := net.SplitHostPort(authority)
	if err != nil || strings.Contains(authority, "@") {
		return "", 0, false
	}
	if digits == "" {
		return host, 0, true
	}
	ports, ok := parsePorts(digits)
	return host, ports.First, ok && isDigits(digits) && len(digits) <= 5
}

// fill moves bytes from data to buf until buf holds size of them.
func fill(buf *[]byte, size int, data []byte) (rest []byte, full bool) {
	n := min(size-len(*buf), len(data))
	*buf = append(*buf, data[:n]...)
	return data[n:], len(*buf) == size
}
