package integration

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

// clientHello returns the first record that a real TLS client sends.
func clientHello(t *testing.T, name string) string {
	t.Helper()
	client, server := net.Pipe()
	done := make(chan error)
	go func() { done <- tls.Client(client, &tls.Config{ServerName: name}).Handshake() }()
	record := make([]byte, 1<<16)
	n, err := server.Read(record)
	check(t, err)
	server.Close()
	<-done
	return string(record[:n])
}

// inRecords sends the same handshake in records of a given size.
func inRecords(hello string, size int) string {
	var out []byte
	for part := range slices.Chunk([]byte(hello[5:]), size) {
		out = append(append(out, hello[0], hello[1], hello[2], byte(len(part)>>8), byte(len(part))), part...)
	}
	return string(out)
}

// openings returns ways to start a connection with a name inside.
func openings(t *testing.T, name string) map[string]string {
	hello := clientHello(t, name)
	return map[string]string{
		"TLS":                  hello,
		"TLS in many records":  inRecords(hello, 50),
		"HTTP":                 "GET / HTTP/1.1\r\nHost: " + name + "\r\n\r\n",
		"HTTP, loosely spelt":  "POST /x HTTP/1.1\nAccept: */*\nhOsT:\t" + strings.ToUpper(name) + ":443 \n\n",
		"HTTP, a long head":    "GET / HTTP/1.1\r\nCookie: " + strings.Repeat("c", 9000) + "\r\nHost: " + name + "\r\n\r\n",
		"HTTP, a whole URL":    "GET http://" + name + "/ HTTP/1.1\r\nHost: " + api + "\r\n\r\n",
		"HTTP, a second Host":  "GET / HTTP/1.1\r\nHost: " + api + "\r\nHost: " + name + "\r\n\r\n",
		"HTTP, a blank before": "\r\nGET / HTTP/1.1\r\nHost: " + name + "\r\n\r\n",
	}
}

// dribble writes in pieces, and stops if the connection is cut.
func dribble(conn net.Conn, text string, size int) {
	for piece := range slices.Chunk([]byte(text), size) {
		if _, err := conn.Write(piece); err != nil {
			return
		}
	}
}

func TestDeniedNameInsideIsCutBeforeTheServerHasAllOfIt(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		handle, endings := sink()
		h.site(443, handle)
		s := h.sandbox("--allow-private", api)
		for kind, opening := range openings(t, other) {
			for _, size := range []int{len(opening), 7} {
				conn := s.connect(api, 443)
				dribble(conn, opening, size)
				if got := receive(t, endings).data; len(got) >= len(opening) {
					t.Errorf("%s in pieces of %d: the server has all of it", kind, size)
				}
				if _, err := conn.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
					t.Errorf("%s: the client read %v; want a cut", kind, err)
				}
			}
		}
		h.logged("deny", other, 443)
		wantEqual(t, "queries for the inner name", h.asked(other), 0)
	})
}

func TestAllowedNameInsideArrivesUnchanged(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(443, echo)
		s := h.sandbox("--allow-private", api+","+other)
		for _, name := range []string{api, other} {
			for kind, opening := range openings(t, name) {
				if kind == "HTTP, a second Host" { // no server need accept it
					continue
				}
				for _, size := range []int{len(opening), 7} {
					conn := s.connect(api, 443)
					dribble(conn, opening, size)
					wantRead(t, conn, opening)
					wantEcho(t, conn, "and the rest")
				}
			}
		}
	})
}

func TestNameInsideIsNotCheckedOnAConnectionToAnAddress(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(443, echo)
		wantEcho(t, h.sandbox("--allow", lab.FarIP+":443").connect(lab.FarIP, 443), clientHello(t, other))
	})
}

func TestOtherProtocolsAreNeverStalled(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(443, echo)
		h.site(80, func(c *mockConn) {
			_, _ = io.WriteString(c, "220 ready\r\n") // the client judges the outcome
			echo(c)
		})
		s := h.sandbox("--allow-private", api)
		for _, opening := range []string{"G", "P", "\x16", "GET ", "GET key\r\n", "PING\r\n", "SSH-2.0-x\r\n", "\x00\x00\x00\x08\x04\xd2\x16\x2f"} {
			wantEcho(t, s.connect(api, 443), opening)
		}
		conn := s.connect(api, 80)
		wantRead(t, conn, "220 ready\r\n")
		wantEcho(t, conn, "EHLO x\r\n")
	})
}
