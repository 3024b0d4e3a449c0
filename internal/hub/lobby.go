package hub

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sandboxd/internal/hub/limit"
)

// maxVisitors limits the connections that have not become uplinks.
const maxVisitors = 8192

// A lobby holds the connections that are not uplinks. When it is full, the
// address with the most loses its oldest: turning the newest away would let
// anyone lock machines out by holding connections open.
type lobby struct {
	size int

	mu       sync.Mutex
	visitors map[netip.Prefix][]visitor // oldest first, and never empty
	count    int
	arrivals uint64
}

type visitor struct {
	conn    net.Conn
	arrival uint64
}

// newLobby leaves at least half of the descriptors to uplinks and the database.
func newLobby(size int) *lobby {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // fails only for an unknown resource
	return &lobby{size: int(min(uint64(size), files.Cur/2)), visitors: map[netip.Prefix][]visitor{}}
}

// track is an http.Server's ConnState.
func (l *lobby) track(conn net.Conn, state http.ConnState) {
	if state == http.StateActive || state == http.StateIdle {
		return
	}
	from := limit.Network(parseAddress(conn.RemoteAddr().String()))
	l.mu.Lock()
	defer l.mu.Unlock()
	if state != http.StateNew {
		l.remove(from, conn)
		return
	}
	l.arrivals++
	l.visitors[from] = append(l.visitors[from], visitor{conn, l.arrivals})
	if l.count++; l.count > l.size {
		l.evict()
	}
}

func (l *lobby) remove(from netip.Prefix, conn net.Conn) {
	i := slices.IndexFunc(l.visitors[from], func(v visitor) bool { return v.conn == conn })
	if i < 0 { // it was evicted
		return
	}
	l.count--
	if l.visitors[from] = slices.Delete(l.visitors[from], i, i+1); len(l.visitors[from]) == 0 {
		delete(l.visitors, from)
	}
}

func (l *lobby) evict() {
	var greediest netip.Prefix
	var most []visitor
	for from, held := range l.visitors {
		if len(held) > len(most) || len(held) == len(most) && held[0].arrival < most[0].arrival {
			greediest, most = from, held
		}
	}
	conn := most[0].conn
	l.remove(greediest, conn)
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn() // closing TLS could block
	}
	conn.Close()
}
