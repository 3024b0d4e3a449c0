// Package dnspool gives every name a virtual IPv4 address, and answers DNS
// queries with it, so that whoever later sees a connection to that address
// knows which name the client meant.
//
// Nothing here asks another resolver or opens a socket. A name keeps its
// address, however long ago the answer's TTL ran out, until the pool is full
// and no other address has been unused for longer.
package dnspool

import (
	"container/list"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
)

// DefaultMaxNames is the limit on names when Config gives none.
const DefaultMaxNames = 1 << 16

// ErrFull means that every address of the pool has a live connection.
var ErrFull = errors.New("every virtual address is in use")

// DefaultPrefix returns 198.18.0.0/15, which is set aside for benchmarks and
// not routed on the internet.
func DefaultPrefix() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 0}), 15)
}

// Config describes a Pool.
type Config struct {
	// Prefix holds the addresses; its first and last are not used. The zero
	// value means DefaultPrefix.
	Prefix netip.Prefix
	// MaxNames bounds the pool whatever the size of Prefix. Zero means
	// DefaultMaxNames.
	MaxNames int
	// Canonical returns the one spelling of a valid name, and an error for
	// anything else. Names from DNS reach it without the final dot. Required.
	Canonical func(name string) (string, error)
}

// A Pool maps names to addresses and back. It is safe for concurrent use.
type Pool struct {
	canonical func(string) (string, error)
	first     uint32
	capacity  int

	mu      sync.Mutex
	entries []*entry // indexed by address, counted from first
	byName  map[string]*entry
	idle    list.List // entries with no holder, longest unused first
}

type entry struct {
	name    string
	addr    netip.Addr
	holders int
	idle    *list.Element // nil while there are holders
}

// New returns an empty pool. Memory is taken as names arrive.
func New(c Config) (*Pool, error) {
	if c.Canonical == nil {
		return nil, errors.New("dnspool: Config.Canonical is required")
	}
	if c.MaxNames < 0 {
		return nil, fmt.Errorf("dnspool: Config.MaxNames is negative: %d", c.MaxNames)
	}
	if c.MaxNames == 0 {
		c.MaxNames = DefaultMaxNames
	}
	if c.Prefix == (netip.Prefix{}) {
		c.Prefix = DefaultPrefix()
	}
	if err := CheckPrefix(c.Prefix); err != nil {
		return nil, err
	}
	usable := int64(1)<<(32-c.Prefix.Bits()) - 2
	return &Pool{
		canonical: c.Canonical,
		first:     number(c.Prefix.Addr()) + 1,
		capacity:  int(min(usable, int64(c.MaxNames))),
		byName:    make(map[string]*entry),
	}, nil
}

// Address returns the address of name, giving it one if need be. The error is
// Canonical's, or ErrFull.
func (p *Pool) Address(name string) (netip.Addr, error) {
	name, err := p.canonical(name)
	if err != nil {
		return netip.Addr{}, err
	}
	return p.assign(name)
}

// Name returns the canonical name that addr stands for now.
func (p *Pool) Name(addr netip.Addr) (name string, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.find(addr); e != nil {
		return e.name, true
	}
	return "", false
}

// Acquire is Name for the start of a connection: addr is not recycled until
// release is called. Calling release again does nothing.
func (p *Pool) Acquire(addr netip.Addr) (name string, release func(), ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.find(addr)
	if e == nil {
		return "", nil, false
	}
	if e.holders++; e.holders == 1 {
		p.idle.Remove(e.idle)
		e.idle = nil
	}
	return e.name, sync.OnceFunc(func() { p.release(e) }), true
}

func (p *Pool) release(e *entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.holders--; e.holders == 0 {
		e.idle = p.idle.PushBack(e)
	}
}

// assign is Address for a name that is already canonical.
func (p *Pool) assign(name string) (netip.Addr, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e, known := p.byName[name]
	if !known {
		if e = p.vacancy(); e == nil {
			return netip.Addr{}, ErrFull
		}
		e.name = name
		p.byName[name] = e
	}
	if e.idle != nil {
		p.idle.MoveToBack(e.idle)
	}
	return e.addr, nil
}

// vacancy returns an idle entry that no name leads to, or nil.
func (p *Pool) vacancy() *entry {
	if len(p.entries) < p.capacity {
		var addr [4]byte
		binary.BigEndian.PutUint32(addr[:], p.first+uint32(len(p.entries)))
		e := &entry{addr: netip.AddrFrom4(addr)}
		e.idle = p.idle.PushBack(e)
		p.entries = append(p.entries, e)
		return e
	}
	oldest := p.idle.Front()
	if oldest == nil {
		return nil
	}
	e := oldest.Value.(*entry)
	delete(p.byName, e.name)
	return e
}

func (p *Pool) find(addr netip.Addr) *entry {
	if addr = addr.Unmap(); !addr.Is4() {
		return nil
	}
	// An address below first wraps round to a large index.
	if i := number(addr) - p.first; i < uint32(len(p.entries)) {
		return p.entries[i]
	}
	return nil
}

func number(addr netip.Addr) uint32 {
	b := addr.As4()
	return binary.BigEndian.Uint32(b[:])
}
