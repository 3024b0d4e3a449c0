package relay

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/gorilla/websocket"
)

// rawClient returns a WebSocket on which the test writes frames itself, and the link at its far end.
func rawClient(t testing.TB, s *server) (*websocket.Conn, *Link) {
	ws, response, err := s.dialer(nil).upgrade(t.Context(), http.Header{versionHeader: {"1"}})
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	t.Cleanup(func() { ws.Close() })
	return ws, receive(t, s.links)
}

func data(flags uint16, stream uint32, body string) []byte {
	return append(frame{typeData, flags, stream, uint32(len(body))}.append(nil), body...)
}

func badFrames() map[string][]byte {
	open := data(flagSYN, 1, "\x00\x00")
	return map[string][]byte{
		"not a frame":      []byte("GET / HTTP/1.1\r\n"),
		"unknown type":     frame{9, 0, 1, 0}.append(nil),
		"oversized frame":  frame{typeData, flagSYN, 1, maxFrame + 1}.append(nil),
		"oversized header": data(flagSYN, 1, "\xff\xff"),
		"stream zero":      data(flagSYN, 0, ""),
		"the server's id":  data(flagSYN, 2, ""),
		"opened twice":     slices.Concat(open, open),
		"stray ACK":        slices.Concat(open, data(flagACK, 1, "")),
		"data after FIN":   slices.Concat(open, data(flagFIN, 1, ""), data(0, 1, "x")),
		"unknown refusal":  slices.Concat(open, data(flagRST, 1, "\x09")),
		"too much credit":  slices.Concat(open, frame{typeWindow, 0, 1, 1 << 31}.append(nil)),
		"window overrun":   slices.Concat(open, bytes.Repeat(data(0, 1, strings.Repeat("x", maxFrame)), 4)),
	}
}

func TestABadFrameEndsOnlyItsLink(t *testing.T) {
	s := newServer(t, Config{})
	good, server := s.connect(nil)
	serve(t, server, func(s *Stream) { echo(s) })
	for name, frames := range badFrames() {
		t.Run(name, func(t *testing.T) {
			ws, link := rawClient(t, s)
			streams(t, link)
			_ = ws.WriteMessage(websocket.BinaryMessage, frames) // it may be cut short
			receive(t, link.Done())
			wantError(t, link.Err(), ErrProtocol)
			roundTrip(t, must(good.Open(nil)))
		})
	}
}

func TestAPeerThatAcknowledgesNoStreamsLosesItsLink(t *testing.T) {
	t.Parallel()
	_, server := newServer(t, brisk).connect(nil) // the client never serves
	var err error
	for opened := 0; err == nil && opened <= acceptBacklog; opened++ {
		_, err = server.Open(nil)
	}
	wantError(t, err, ErrProtocol)
}

// FuzzFrames checks that no input panics, hangs or unbalances the budget.
func FuzzFrames(f *testing.F) {
	for _, frames := range badFrames() {
		f.Add(frames[:min(len(frames), 100)])
	}
	f.Add(slices.Concat(data(flagSYN, 1, "\x00\x01hbody"), frame{typePing, flagSYN, 0, 7}.append(nil), data(flagRST, 1, "\x01no")))
	budget := NewBudget(1 << 20)
	s := newServer(f, Config{Budget: budget})
	f.Fuzz(func(t *testing.T, frames []byte) {
		ws, link := rawClient(t, s)
		_ = ws.WriteMessage(websocket.BinaryMessage, frames)
		_ = ws.WriteMessage(websocket.CloseMessage, nil)
		wantError(t, link.Serve(func(s *Stream) {
			_, _ = io.CopyN(s, s, 16)
			s.Close()
		}), ErrLinkDown)
		link.Close()
		if budget.Used() != 0 || budget.lent.Load() != 0 {
			t.Errorf("%d bytes are still held, and %d lent", budget.Used(), budget.lent.Load())
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("\x03\x00\x00\x04\x01a\nb"))
	f.Add([]byte("\x04\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) < recordHeaderSize {
			return
		}
		kind, size, err := parseRecord([recordHeaderSize]byte(b))
		if err == nil && (size > maxData || kind == recordRequest && size < idSize) {
			t.Errorf("took a record of type %d and %d bytes", kind, size)
		}
		if r, err := parseRefusal(b[recordHeaderSize:]); err == nil && strings.ContainsFunc(r.Error(), unicode.IsControl) {
			t.Errorf("took the text %q", r.Text)
		}
	})
}
