package socks

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const (
	greeting = "\x05\x02\x00\x02"
	login    = "\x01\x01u\x01p"
	loggedIn = "\x05\x02\x01\x00"
)

func connectTo(host string) string {
	return greeting + login + "\x05\x01\x00\x03" + string([]byte{byte(len(host))}) + host + "\x01\xbb"
}

func answer(code byte) string { return string([]byte{5, code, 0, 1, 0, 0, 0, 0, 0, 0}) }

// converse runs a handshake on input that arrives a byte at a time.
func converse(t *testing.T, input string) (to target, said, unread string, err error) {
	in, out := strings.NewReader(input), new(bytes.Buffer)
	client := struct {
		io.Reader
		io.Writer
	}{iotest.OneByteReader(in), out}
	_, to, err = handshake(t.Context(), client, Password("u", "p"))
	return to, out.String(), input[len(input)-in.Len():], err
}

func TestBadHandshakesAreRejectedWithTheRightAnswer(t *testing.T) {
	const request = "\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50"
	for name, c := range map[string]struct{ input, want string }{
		"SOCKS4":         {"\x04\x01\x00\x50\xc0\x00\x02\x01\x00", ""},
		"HTTP":           {"GET / HTTP/1.1\r\n\r\n", ""},
		"no methods":     {"\x05\x00" + login + request, "\x05\xff"},
		"no password":    {"\x05\x01\x00" + request, "\x05\xff"},
		"login skipped":  {greeting + request, "\x05\x02"},
		"wrong password": {greeting + "\x01\x01u\x01q" + request, "\x05\x02\x01\x01"},
		"wrong user":     {greeting + "\x01\x01v\x01p" + request, "\x05\x02\x01\x01"},
		"shifted login":  {greeting + "\x01\x02up\x00" + request, "\x05\x02\x01\x01"},
		"BIND":           {greeting + login + "\x05\x02" + request[2:], loggedIn + answer(7)},
		"UDP ASSOCIATE":  {greeting + login + "\x05\x03" + request[2:], loggedIn + answer(7)},
		"address type":   {greeting + login + "\x05\x01\x00\x09" + request[4:], loggedIn + answer(8)},
	} {
		if _, said, _, err := converse(t, c.input); err == nil || said != c.want {
			t.Errorf("%s: said %q, %v, want %q", name, said, err, c.want)
		}
	}
}

func TestAnyHostComesThroughAsSentAndOnlyWhenWhole(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		host := string(rapid.SliceOfN(rapid.Byte(), 0, 255).Draw(r, "host"))
		early := rapid.String().Draw(r, "early")
		input := connectTo(host)
		if to, _, unread, err := converse(t, input+early); err != nil || to != (target{host, 443}) || unread != early {
			r.Fatalf("got %v, %v, leaving %q", to, err, unread)
		}
		cut := rapid.IntRange(0, len(input)-1).Draw(r, "cut")
		if _, _, _, err := converse(t, input[:cut]); err == nil {
			r.Fatal("part of a request was accepted")
		}
	})
}

func FuzzHandshake(f *testing.F) {
	f.Add(connectTo("a.test") + "early")
	f.Add(greeting + login + "\x05\x01\x00\x04" + strings.Repeat("\x01", 18))
	f.Add(greeting + login + "\x05\x03\x00\x01\x00\x00\x00\x00\x00\x00")
	f.Fuzz(func(t *testing.T, input string) {
		to, said, unread, err := converse(t, input)
		read := input[:len(input)-len(unread)]
		if len(read) > 257+513+262 {
			t.Fatalf("read %d bytes, more than the longest handshake", len(read))
		}
		if err == nil && (said != loggedIn || !strings.Contains(read, login+"\x05\x01") ||
			!strings.HasSuffix(read, string([]byte{byte(to.port >> 8), byte(to.port)}))) {
			t.Fatalf("accepted %q as %v, saying %q", read, to, said)
		}
	})
}
