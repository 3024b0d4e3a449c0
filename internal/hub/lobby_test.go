package hub

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func TestSilentConnectionsAreCappedAndLockNobodyOut(t *testing.T) {
	const size = 8
	h := startHub(t, Config{PublicURL: publicURL, visitors: size})
	early := h.join("early")
	held := func() int {
		h.lobby.mu.Lock()
		defer h.lobby.mu.Unlock()
		return h.lobby.count + len(h.lobby.visitors)
	}
	eventually(t, "an uplink takes no place", func() bool { return held() == 0 })
	visit := func(from byte) net.Conn {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, from)}}
		conn := must(dialer.Dial("tcp", h.listener.Addr().String()))
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	modest := visit(2)
	var many []net.Conn
	for range 3 * size {
		many = append(many, visit(3))
	}
	for _, conn := range many[:2*size+1] {
		check(t, conn.SetDeadline(time.Now().Add(requestTimeout/2)))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("a connection past the limit read %v", err)
		}
	}
	must(h.join("late").call(early.id)).Close()
	check(t, modest.SetDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := modest.Read(make([]byte, 1)); errors.Is(err, io.EOF) {
		t.Error("the oldest connection was closed, though another address held more")
	}
	for _, conn := range append(many, modest) {
		conn.Close()
	}
	eventually(t, "the lobby is empty", func() bool { return held() == 0 })
}
