package integration

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() } // the client judges the outcome

func echoSecret(w http.ResponseWriter, r *http.Request) {
	got := r.Header.Get("Authorization")
	switch r.URL.Path {
	case "/everywhere":
		w.Header().Set("X-Echo", got)
		w.Header().Set("X-"+realValue, "in the name")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Set-Cookie", "session=opened-with-the-secret")
		for _, b := range []byte(got) {
			fmt.Fprintf(w, "%c", b)
			flush(w)
		}
		w.Header().Set(http.TrailerPrefix+"X-Last", got)
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		fmt.Fprint(zipped, got)
	case "/brotli":
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "opaque")
	case "/stored":
		http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(padded(realValue)))
	}
}

func padded(text string) string { return strings.Repeat("<", 300) + text + strings.Repeat(">", 300) }

func TestEchoesComeBackAsTheStandIn(t *testing.T) {
	h := newHost(t)
	h.inspected(echoSecret)
	s := h.sandbox(secretFlag)
	standIn := s.env["TOKEN"]
	for major := 1; major <= 2; major++ {
		c := s.web("https", api, major)
		for _, sent := range []string{"Bearer " + standIn, basic("a:" + standIn), basic("ab:" + standIn), basic(standIn + ":")} {
			a := c.wantStatus(200, "GET /everywhere", "Authorization: "+sent)
			wantEqual(t, "body, header and trailer", [3]string{a.body, a.header.Get("X-Echo"), a.trailer.Get("X-Last")}, [3]string{sent, sent, sent})
			wantLacks(t, fmt.Sprint(a.header), "in the name", "session=")
			wantEqual(t, "a compressed body", c.do("GET", "/gzip", "Authorization: "+sent).body, sent)
		}

		hint := make(chan string, 1)
		response, err := c.RoundTrip(c.request("GET", "/everywhere", "Authorization: Bearer "+standIn).WithContext(
			httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
				hint <- header.Get("X-Echo")
				return nil
			}})))
		check(t, err)
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		wantEqual(t, "an interim header", receive(t, hint), "Bearer "+standIn)

		whole, pieces := padded(standIn), ""
		for at := 0; at < len(whole); at += 31 {
			pieces += c.wantStatus(206, "GET /stored", fmt.Sprintf("Range: bytes=%d-%d", at, at+30)).body
		}
		wantEqual(t, "the ranges together", pieces, whole)
		wantEqual(t, "a suffix", c.do("GET", "/stored", "Range: bytes=-310").body, whole[len(whole)-310:])
		wantEqual(t, "the rest", c.do("GET", "/stored", "Range: bytes=310-").body, whole[310:])
		wantEqual(t, "several ranges", c.do("GET", "/stored", "Range: bytes=300-310,320-330").body, whole)
		c.wantStatus(416, "GET /stored", fmt.Sprintf("Range: bytes=%d-", len(whole)))
		wantLacks(t, c.wantStatus(502, "GET /brotli").body, "opaque")
	}
}

// The server answers each line only when it has it, and the client sends the
// next only when it has the answer, so any buffering stalls the test.
func TestStreamsFlowBothWaysWithTrailers(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.inspected(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always has it
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Trailer", "Grpc-Status")
			flush(w)
			for lines := bufio.NewScanner(r.Body); lines.Scan(); flush(w) {
				fmt.Fprint(w, r.ProtoMajor, lines.Text())
			}
			w.Header().Set("Grpc-Status", r.Trailer.Get("X-Sum"))
		})
		s := h.sandbox(secretFlag)
		for major := 1; major <= 2; major++ {
			c := s.web("https", api, major)
			body, upload := io.Pipe()
			r := c.request("POST", "/stream")
			r.Body, r.ContentLength, r.Trailer = body, -1, http.Header{"X-Sum": {"7"}}
			response, err := c.RoundTrip(r)
			check(t, err)
			for _, event := range []string{"one", "ends like the secret: " + realValue[:3], "three"} {
				send(t, upload, event+"\n")
				wantRead(t, response.Body, fmt.Sprint(major, event))
			}
			upload.Close()
			_, err = io.ReadAll(response.Body)
			check(t, err)
			response.Body.Close()
			wantEqual(t, "the trailer", response.Trailer.Get("Grpc-Status"), "7")
		}
	})
}

func TestCutResponseStaysAnError(t *testing.T) {
	h := newHost(t)
	h.inspected(func(w http.ResponseWriter, r *http.Request) {
		hello(w, r)
		flush(w)
		panic(http.ErrAbortHandler)
	})
	s := h.sandbox(secretFlag)
	for major := 1; major <= 2; major++ {
		c := s.web("https", api, major)
		response, err := c.RoundTrip(c.request("GET", "/"))
		if err == nil {
			_, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		if err == nil {
			t.Errorf("HTTP/%d: the body ended cleanly", major)
		}
	}
}

func TestWebSocketCarriesMessagesAndMasksEchoes(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.inspected(func(w http.ResponseWriter, r *http.Request) {
			// A small buffer makes fragments that divide the secret.
			conn, err := (&websocket.Upgrader{EnableCompression: true, WriteBufferSize: 10}).Upgrade(w, r, http.Header{"X-Echo": {realValue}})
			if err != nil {
				return
			}
			defer conn.Close()
			for {
				kind, message, err := conn.ReadMessage()
				if err != nil {
					return
				}
				reply, _ := conn.NextWriter(kind) // the client judges the outcome
				for _, b := range []byte(r.Header.Get("Authorization")) {
					_, _ = reply.Write([]byte{b})
				}
				_, _ = reply.Write(message)
				reply.Close()
			}
		})
		s := h.sandbox(secretFlag, "--http", "WEBSOCKET "+api+"/live", "--http", "GET "+api)
		bearer := "Bearer " + s.env["TOKEN"]
		s.web("https", api, 1).wantStatus(403, "GET /else", "Connection: Upgrade", "Upgrade: websocket")
		raw := tls.Client(s.connect(api, 443), &tls.Config{ServerName: api, InsecureSkipVerify: true})
		dialer := websocket.Dialer{EnableCompression: true, NetDialTLSContext: dialed(raw)}
		conn, response, err := dialer.Dial("wss://"+api+"/live", http.Header{"Authorization": {bearer}})
		check(t, err)
		response.Body.Close()
		wantEqual(t, "the header", response.Header.Get("X-Echo"), s.env["TOKEN"])
		for _, message := range []string{"", "hello", realValue[:9], strings.Repeat("long ", 30000)} {
			check(t, conn.WriteMessage(websocket.TextMessage, []byte(message)))
			_, got, err := conn.ReadMessage()
			check(t, err)
			wantEqual(t, "the message", string(got), bearer+message)
		}
	})
}
