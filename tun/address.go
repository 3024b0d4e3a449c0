package tun

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// listenPort is privileged, so no program without capabilities can want it,
// and it is never handed out as an ephemeral port.
const listenPort = 1

// A family is the addresses that the device uses in one version of IP.
type family struct {
	af    int
	local netip.Addr // the source of every outbound connection
	// aliases are local on the rewrite path. Their last 16 bits hold the port
	// that a connection was made to, so rewriting needs no table.
	aliases netip.Prefix
}

var (
	ipv4 = family{unix.AF_INET, netip.MustParseAddr("192.0.2.50"), netip.MustParsePrefix("255.254.0.0/16")}
	ipv6 = family{unix.AF_INET6, netip.MustParseAddr("fd73:6264::50"), netip.MustParsePrefix("fd73:6264::1:0/112")}
)

// Reserved returns the addresses that the device keeps for itself. Connections
// to them, as to loopback and to Config.Local, never reach the dial function.
func Reserved() []netip.Prefix {
	return []netip.Prefix{single(ipv4.local), ipv4.aliases, single(ipv6.local), ipv6.aliases}
}

func (i Info) families() []*family {
	if i.IPv6 {
		return []*family{&ipv4, &ipv6}
	}
	return []*family{&ipv4}
}

func familyOf(a netip.Addr) *family {
	if a.Is4() {
		return &ipv4
	}
	return &ipv6
}

// alias returns the listener's address that stands for a destination port.
func (f *family) alias(port uint16) netip.AddrPort {
	b := f.aliases.Addr().As16()
	binary.BigEndian.PutUint16(b[14:], port)
	return netip.AddrPortFrom(netip.AddrFrom16(b).Unmap(), listenPort)
}

// A pair is the two ends of a packet or a connection.
type pair struct{ src, dst netip.AddrPort }

func (p pair) reverse() pair { return pair{p.dst, p.src} }

// toListener maps a client's connection to the one that the listener sees on
// the rewrite path.
func (p pair) toListener() pair {
	return pair{netip.AddrPortFrom(p.dst.Addr(), p.src.Port()), familyOf(p.dst.Addr()).alias(p.dst.Port())}
}

// toClient undoes toListener. It reports false if p is no result of that.
func (p pair) toClient() (pair, bool) {
	f := familyOf(p.dst.Addr())
	if p.dst.Port() != listenPort || !f.aliases.Contains(p.dst.Addr()) {
		return pair{}, false
	}
	alias := p.dst.Addr().As16()
	port := binary.BigEndian.Uint16(alias[14:])
	return pair{netip.AddrPortFrom(f.local, p.src.Port()), netip.AddrPortFrom(p.src.Addr(), port)}, true
}

func (f *family) everywhere() netip.Prefix { return netip.PrefixFrom(f.local, 0).Masked() }

func single(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
