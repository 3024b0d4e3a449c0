package policy

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

// helloConn records what a TLS client writes, and answers nothing.
type helloConn struct {
	net.Conn
	written []byte
}

func (c *helloConn) Read([]byte) (int, error) { return 0, io.EOF }
func (c *helloConn) Write(p []byte) (int, error) {
	c.written = append(c.written, p...)
	return len(p), nil
}

// realHello returns the handshake message that crypto/tls opens with.
func realHello(name string, maxVersion uint16) string {
	conn := new(helloConn)
	_ = tls.Client(conn, &tls.Config{ServerName: name, MaxVersion: maxVersion, InsecureSkipVerify: true}).Handshake()
	return string(conn.written[recordHeaderSize:])
}

func record(kind byte, body string) string {
	return string([]byte{kind, 3, 1, byte(len(body) >> 8), byte(len(body))}) + body
}

func records(message string, size int) string {
	var out strings.Builder
	for part := range slices.Chunk([]byte(message), size) {
		out.WriteString(record(recordHandshake, string(part)))
	}
	return out.String()
}

// helloWith builds a hello with one server_name extension for each list.
func helloWith(lists ...[]string) string {
	type builder = *cryptobyte.Builder
	b := new(cryptobyte.Builder)
	b.AddUint8(messageClientHello)
	b.AddUint24LengthPrefixed(func(b builder) {
		b.AddBytes([]byte("\x03\x03" + strings.Repeat("r", 32) + "\x00\x00\x02\x13\x01\x01\x00"))
		b.AddUint16LengthPrefixed(func(b builder) {
			for _, list := range lists {
				b.AddUint16(extensionServerName)
				b.AddUint16LengthPrefixed(func(b builder) {
					b.AddUint16LengthPrefixed(func(b builder) {
						for _, name := range list {
							b.AddUint8(nameTypeHost)
							b.AddUint16LengthPrefixed(func(b builder) { b.AddBytes([]byte(name)) })
						}
					})
				})
			}
		})
	})
	return record(recordHandshake, string(b.BytesOrPanic()))
}

// http2Request pads its headers and splits them over two frames.
func http2Request(fields ...string) string {
	var block, out bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for pair := range slices.Chunk(fields, 2) {
		_ = encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	framer, half := http2.NewFramer(&out, nil), block.Len()/2
	_ = framer.WriteSettings()
	_ = framer.WriteWindowUpdate(0, 1000)
	_ = framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: 1, BlockFragment: block.Bytes()[:half], PadLength: 7, Priority: http2.PriorityParam{Weight: 3},
	})
	_ = framer.WriteContinuation(1, true, block.Bytes()[half:])
	return http2.ClientPreface + out.String()
}

func summary(f Finding) string {
	words := []string{[]string{"malformed", "pending", "named", "unnamed", "other"}[f.Outcome]}
	for _, target := range f.Targets {
		words = append(words, target.String())
	}
	return strings.Join(words, " ")
}

type opening struct{ name, input, want string }

const namedA = "named a.test:8000"

func openings() []opening {
	hello := realHello("A.test", 0)
	get := func(headers string) string { return "GET / HTTP/1.1\r\n" + headers + "\r\n" }
	long := strings.Repeat("x", 2*keep)
	return []opening{
		{"TLS 1.3", record(22, hello), namedA},
		{"TLS 1.2", record(22, realHello("a.test", tls.VersionTLS12)), namedA},
		{"TLS with no name", record(22, realHello("", 0)), "unnamed"},
		{"TLS in one-byte records", records(hello, 1), namedA},
		{"TLS after an empty record", record(22, "") + record(22, hello), namedA},
		{"TLS after a warning", record(21, "\x01\x5a") + record(22, hello), namedA},
		{"TLS after a HelloRequest", record(22, "\x00\x00\x00\x00"+hello), namedA},
		{"TLS around a warning", record(22, hello[:50]) + record(21, "\x01\x5a") + record(22, hello[50:]), namedA},
		{"TLS with an odd record version", "\x16\x00\x07" + record(22, hello)[3:], namedA},
		{"TLS with a trailing dot", helloWith([]string{"a.test."}), namedA},
		{"TLS with two extensions", helloWith([]string{"a.test"}, []string{"b.test"}), "malformed"},
		{"TLS with two names", helloWith([]string{"a.test", "b.test"}), "malformed"},
		{"TLS with a NUL in the name", helloWith([]string{"b.test\x00.a.test"}), "malformed"},
		{"TLS with an empty name", helloWith([]string{""}), "malformed"},
		{"TLS too large", record(22, "\x01\x01\x00\x01"), "malformed"},
		{"TLS broken by other bytes", record(22, hello[:50]) + "x", "malformed"},

		{"HTTP", get("Accept: */*\r\nHost: A.test:80\r\n"), namedA},
		{"HTTP with no host", "GET / HTTP/1.0\r\n\r\n", "unnamed"},
		{"HTTP with an empty host", get("Host:\r\n"), "unnamed"},
		{"HTTP to an address", get("Host: [2001:DB8::1]:80\r\n"), "named [2001:db8::1]:8000"},
		{"HTTP after blank lines", "\r\n\n\r\n" + get("Host: a.test\r\n"), namedA},
		{"HTTP with bare LF", "GET / HTTP/1.1\nhOsT:a.test\n\n", namedA},
		{"HTTP with odd words", " m-search\t/a b  http/1.1 \r\nHost : a.test\t\r\n\r\n", namedA},
		{"HTTP with long lines", "GET /" + long + " HTTP/1.1\r\nCookie: " + long + "\r\nHost: a.test\r\n\r\n", namedA},
		{"HTTP with no version", "GET /\r\nHost: a.test\r\n\r\n", namedA},
		{"HTTP/0.9 with a URL", "GET http://b.test/\r\n", "named b.test:80"},
		{"HTTP/0.9 with a long scheme", "GET " + long + "://b.test/\r\n", "malformed"},
		{"HTTP with a URL", "GET http://b.test?x HTTP/1.1\r\nHost: a.test\r\n\r\n", "named b.test:80 a.test:80"},
		{"CONNECT", "CONNECT b.test:22 HTTP/1.1\r\nHost: b.test:22\r\n\r\n", "named b.test:22"},
		{"CONNECT to a path", "CONNECT /_goRPC_ HTTP/1.0\n\n", "unnamed"},
		{"two hosts", get("Host: a.test\r\nHost: b.test\r\n"), namedA + " b.test:8000"},
		{"five hosts", get("Host: a\r\nHost: b\r\nHost: c\r\nHost: d\r\nHost: e\r\n"), "malformed"},
		{"a host in a fold", get("X: y\r\n Host: a.test\r\n"), namedA},
		{"another folded header", get("X: y\r\n z\r\nHost: a.test\r\n"), namedA},
		{"a folded host", get("Host: a.test\r\n .b.test\r\n"), "malformed"},
		{"a host after much space", get("Host:" + strings.Repeat(" ", keep) + "b.test\r\n"), "malformed"},
		{"a list of hosts", get("Host: a.test, b.test\r\n"), "malformed"},
		{"a user in the URL", "GET http://a.test:80@b.test/ HTTP/1.1\r\n\r\n", "malformed"},
		{"a URL with no slashes", "GET http:b.test HTTP/1.1\r\nHost: a.test\r\n\r\n", "malformed"},
		{"a bare CR in a header", get("X: y\rHost: b.test\r\n"), "malformed"},
		{"a bare CR after the version", "GET / HTTP/1.1\rHost: b.test\r\r", "malformed"},
		{"a line with no colon", get("Host b.test\r\n"), "malformed"},

		{"HTTP/2", http2Request(":method", "GET", ":authority", "a.test:80"), namedA},
		{"HTTP/2 with two hosts", http2Request(":authority", "a.test", "host", "b.test"), namedA + " b.test:8000"},
		{"HTTP/2 with no host", http2Request(":method", "GET"), "unnamed"},
		{"HTTP/2 with a bad block", http2.ClientPreface + "\x00\x00\x01\x01\x04\x00\x00\x00\x01\xff", "malformed"},
		{"HTTP/2 with bad padding", http2.ClientPreface + "\x00\x00\x01\x01\x0c\x00\x00\x00\x01\x09", "malformed"},
		{"HTTP/2 with a bad preface", "PRI * HTTP/2.0\r\n\r\nXX", "malformed"},
		{"HTTP/2 waiting for settings", http2.ClientPreface + "\x00\x00\x00\x04\x00\x00\x00\x00\x00", "pending"},

		{"one letter", "G", "pending"},
		{"Redis inline", "GET key\r\n", "other"},
		{"Redis inline with a path", "GET /key\r\nPING\r\n", "other"},
		{"Redis", "*1\r\n$4\r\nPING\r\n", "other"},
		{"SSH", "SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n", "other"},
		{"PostgreSQL", "\x00\x00\x00\x08\x04\xd2\x16\x2f", "other"},
		{"MongoDB of 790 bytes", "\x16\x03\x00\x00\x09\x01\x00\x00\x00\x00\x00\x00\xdd\x07\x00\x00", "other"},
		{"STOMP", "CONNECT\nhost:/\n\n\x00", "other"},
		{"an access log", `10.0.0.1 - - "GET / HTTP/1.1" 200` + "\n", "other"},
	}
}

func TestSnifferFindsTheName(t *testing.T) {
	for _, c := range openings() {
		t.Run(c.name, func(t *testing.T) {
			if got := NewSniffer(8000).Feed([]byte(c.input)); summary(got) != c.want {
				t.Errorf("got %s (%s), want %s", summary(got), got.Problem, c.want)
			}
		})
	}
}

func TestSnifferAnswersExactlyAtTheLastByteOfAHead(t *testing.T) {
	for _, c := range openings() {
		if !strings.HasPrefix(c.want, "named") {
			continue
		}
		sniffer := NewSniffer(8000)
		for i := range len(c.input) {
			want := "pending"
			if i == len(c.input)-1 {
				want = c.want
			}
			if got := summary(sniffer.Feed([]byte{c.input[i]})); got != want {
				t.Fatalf("%s: byte %d of %d gave %s", c.name, i+1, len(c.input), got)
			}
		}
	}
}

func TestSnifferJudgesAHeadThatEndsWithAHalfClose(t *testing.T) {
	request := http2Request(":authority", "a.test")
	for input, want := range map[string]string{
		"":                                     "other",
		"G":                                    "other",
		"\r\n":                                 "other",
		"\x16":                                 "other",
		"GET / HTTP/1.1\r\nHost: a.test":       namedA,
		"GET / HTTP/1.1\r\nHost: a.test\r\n":   namedA,
		"GET http://b.test/ HTTP/1.1":          "named b.test:80",
		record(22, realHello("a.test", 0)[:9]): "malformed",
		http2.ClientPreface:                    "unnamed",
		request[:len(request)-1]:               "malformed",
	} {
		sniffer := NewSniffer(8000)
		sniffer.Feed([]byte(input))
		if got := summary(sniffer.End()); got != want {
			t.Errorf("%q: got %s, want %s", input, got, want)
		}
	}
}

func TestSnifferStopsAtItsLimit(t *testing.T) {
	for _, c := range []struct{ start, filler, want string }{
		{"", "\r\n", "malformed"},
		{"GET", " ", "malformed"},
		{"GET /", "x", "malformed"},
		{"GET / HTTP/1.1\r\n", "X: y\r\n", "malformed"},
		{"", record(22, ""), "malformed"},
		{http2.ClientPreface, "\x00\x00\x00\x04\x00\x00\x00\x00\x00", "malformed"},
		{"", "x", "other"},
		{"GET ", "x", "malformed"}, // may be the scheme of a URL
		{"PUT ", "x,", "other"},
	} {
		input := c.start + strings.Repeat(c.filler, maxOpening/len(c.filler)+1)
		if got := summary(NewSniffer(80).Feed([]byte(input))); got != c.want {
			t.Errorf("%q then %q for ever: got %s, want %s", c.start, c.filler, got, c.want)
		}
	}
}

// sniffInChunks feeds chunks of the given sizes and then the rest.
func sniffInChunks(input, sizes []byte) Finding {
	sniffer := NewSniffer(8000)
	for _, size := range sizes {
		n := min(int(size), len(input))
		sniffer.Feed(input[:n])
		input = input[n:]
	}
	sniffer.Feed(input)
	return sniffer.End()
}

func checkSplit(t rapid.TB, input, sizes []byte) {
	whole, split := sniffInChunks(input, nil), sniffInChunks(input, sizes)
	if !reflect.DeepEqual(whole, split) {
		t.Fatalf("whole gave %+v, split gave %+v", whole, split)
	}
	if whole.Outcome == SniffPending || printable(whole.Problem) != whole.Problem {
		t.Fatalf("ended with %+v", whole)
	}
}

func TestAnySplitGivesTheSameFinding(t *testing.T) {
	cases := openings()
	rapid.Check(t, func(t *rapid.T) {
		input := []byte(cases[rapid.IntRange(0, len(cases)-1).Draw(t, "case")].input)
		for range rapid.IntRange(0, 2).Draw(t, "changes") {
			input[rapid.IntRange(0, len(input)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		checkSplit(t, input, rapid.SliceOf(rapid.Byte()).Draw(t, "sizes"))
	})
}
