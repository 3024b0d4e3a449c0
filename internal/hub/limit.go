package hub

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxAddresses bounds a limiter's memory. The address longest unseen is forgotten.
const maxAddresses = 1 << 14

// A limiter is a token bucket for each address, or each IPv6 /64. Unlike
// x/time/rate, it can give back a token whose request turned out to be welcome.
type limiter struct {
	interval time.Duration // between tokens
	burst    int

	mu   sync.Mutex
	full *simplelru.LRU[netip.Prefix, time.Time] // when each bucket will be full again
}

func newLimiter(perSecond, burst int) *limiter {
	full, _ := simplelru.NewLRU[netip.Prefix, time.Time](maxAddresses, nil) // fails only for a size below 1
	return &limiter{interval: time.Second / time.Duration(perSecond), burst: burst, full: full}
}

func network(addr netip.Addr) netip.Prefix {
	return netip.PrefixFrom(addr, min(addr.BitLen(), 64)).Masked()
}

func (l *limiter) take(addr netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	full, _ := l.full.Get(network(addr))
	if full.Before(now) {
		full = now
	}
	if full.Sub(now) > time.Duration(l.burst-1)*l.interval {
		return false
	}
	l.full.Add(network(addr), full.Add(l.interval))
	return true
}

func (l *limiter) refund(addr netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if full, ok := l.full.Get(network(addr)); ok {
		l.full.Add(network(addr), full.Add(-l.interval))
	}
}

func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

// A front is the proxy before the hub, if there is one.
type front struct {
	present bool
	proxies []netip.Prefix
}

func (f front) named(addr netip.Addr) bool {
	return slices.ContainsFunc(f.proxies, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// client returns who sent a request, and false if it went round the proxy.
// X-Forwarded-For is read from the right, since the client writes the left.
func (f front) client(r *http.Request) (netip.Addr, bool) {
	addr := parseAddress(r.RemoteAddr)
	if !f.present || !addr.IsLoopback() && !f.named(addr) {
		return addr, !f.present
	}
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		earlier := parseAddress(hop)
		if !earlier.IsValid() {
			break
		}
		if addr = earlier; !f.named(addr) {
			break
		}
	}
	return addr, true
}
