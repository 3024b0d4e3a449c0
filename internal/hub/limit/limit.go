// Package limit is a token bucket for each key. Unlike x/time/rate, it can give
// back a token whose request turned out to be welcome.
package limit

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxKeys bounds the memory. The key longest unseen is forgotten.
const maxKeys = 1 << 14

// Buckets limits the rate of each key.
type Buckets[K comparable] struct {
	interval time.Duration // between tokens
	burst    int

	mu   sync.Mutex
	full *simplelru.LRU[K, time.Time] // when each bucket will be full again
}

// New returns buckets that hold burst tokens, and gain one each interval.
func New[K comparable](interval time.Duration, burst int) *Buckets[K] {
	full, _ := simplelru.NewLRU[K, time.Time](maxKeys, nil) // fails only for a size below 1
	return &Buckets[K]{interval: interval, burst: burst, full: full}
}

// Network is the key for an address: itself, or its IPv6 /64.
func Network(addr netip.Addr) netip.Prefix {
	return netip.PrefixFrom(addr, min(addr.BitLen(), 64)).Masked()
}

// Take takes a token, if there is one.
func (b *Buckets[K]) Take(key K, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	full, _ := b.full.Get(key)
	if full.Before(now) {
		full = now
	}
	if full.Sub(now) > time.Duration(b.burst-1)*b.interval {
		return false
	}
	b.full.Add(key, full.Add(b.interval))
	return true
}

// Refund gives a token back.
func (b *Buckets[K]) Refund(key K) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if full, ok := b.full.Get(key); ok {
		b.full.Add(key, full.Add(-b.interval))
	}
}
