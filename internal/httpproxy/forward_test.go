package httpproxy

import (
	"io"
	"strings"
	"testing"
)

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>"

func TestARequestArrivesAsSentLessItsProxyHeaders(t *testing.T) {
	r := newRig(t, Server{})
	for _, path := range []string{"/", "/a%2Fb/../{c}|?x=1;y=%zz", "//a/b?", "/%41"} {
		sent := request("GET http://site.test"+path, "Proxy-Connection: keep-alive", "Connection: X-Hop", "X-Hop: 1", "X-Forwarded-For: me")
		client := r.client(strings.Replace(sent, "Host: site.test", "Host: other.test", 1))
		server := r.server()
		want := "GET " + path + " HTTP/1.1\r\nHost: site.test\r\nX-Forwarded-For: me\r\nConnection: close\r\n\r\n"
		if got := server.head(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		server.send(okResponse)
		if _, header, body := client.response(); body != "<html>" || header.Get("Content-Type") != "" {
			t.Errorf("got %v %q", header, body)
		}
	}
}

func TestEveryRequestOnAKeptAliveConnectionIsDecided(t *testing.T) {
	r := newRig(t, Server{})
	client := r.client("")
	for i, host := range []string{"site.test", "other.test", "site.test"} {
		client.send(request("GET http://" + host + "/"))
		want := 403
		if host == "site.test" {
			server := r.server()
			server.head()
			server.send(okResponse)
			want = 200
		}
		if status, _, _ := client.response(); status != want || int(r.dials.Load()) != i+1 {
			t.Errorf("%s: got %d after %d dials", host, status, r.dials.Load())
		}
	}
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	r := newRig(t, Server{})
	client := r.client(request("POST http://site.test/", "Transfer-Encoding: chunked") + "3\r\none\r\n")
	server := r.server()
	server.until("one")
	server.send("HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\ntwo")
	client.until("two")
	client.send("5\r\nthree\r\n0\r\n\r\n")
	server.until("three")
	server.send("four")
	client.until("four")
}

func TestAnUpgradeCarriesBytesBothWaysUntilTheProxyStops(t *testing.T) {
	r := newRig(t, Server{})
	client := r.client(request("GET http://site.test/", "Connection: Upgrade", "Upgrade: websocket"))
	server := r.server()
	if head := server.head(); !strings.Contains(head, "Upgrade: websocket") || strings.Contains(head, "close") {
		t.Fatalf("got %q", head)
	}
	server.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello")
	client.until("hello")
	_ = client.send("ping").conn.CloseWrite()
	if got := must(io.ReadAll(server)); string(got) != "ping" {
		t.Errorf("got %q", got)
	}
	server.send("pong")
	client.until("pong")
	r.stop()
}

func TestACutResponseIsAnErrorEvenWhereClosingEndsABody(t *testing.T) {
	r := newRig(t, Server{})
	client := r.client("GET http://site.test/ HTTP/1.0\r\n" + login + "\r\n")
	server := r.server()
	server.head()
	server.send("HTTP/1.1 200 OK\r\n\r\npart")
	client.until("part")
	_ = server.conn.SetLinger(0)
	server.conn.Close()
	if _, err := io.ReadAll(client); err == nil {
		t.Error("the client saw a clean end")
	}
}
