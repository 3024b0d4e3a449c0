package tun

import (
	"encoding/binary"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// A reason is a code of ICMP's "destination unreachable" in each version of
// IP. The comments give the errors that Linux makes of them.
type reason struct{ v4, v6 byte }

var (
	prohibited = reason{13, 1} // EHOSTUNREACH, EACCES
	noNetwork  = reason{0, 0}  // ENETUNREACH
	noHost     = reason{7, 3}  // EHOSTDOWN, EHOSTUNREACH
)

const (
	icmpLen           = 8
	icmpv4Unreachable = 3
	icmpv6Unreachable = 1
	// maxQuote keeps an error within the 576 bytes that RFC 1812 allows.
	maxQuote = 576 - ipv4Len - icmpLen
)

// refusal returns the answer to a SYN whose dial failed with err.
func refusal(syn *packet, err error) packet {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return unreachable(syn, prohibited)
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET):
		return reset(syn)
	case errors.Is(err, unix.ENETUNREACH):
		return unreachable(syn, noNetwork)
	}
	return unreachable(syn, noHost)
}

func reset(syn *packet) packet {
	r := reply(syn, unix.IPPROTO_TCP, tcpLen)
	tcp := r.transport()
	binary.BigEndian.PutUint32(tcp[tcpAck:], syn.seq()+1)
	tcp[tcpOffset], tcp[tcpFlags] = tcpLen/4<<4, flagRST|flagACK
	r.readdress(r.pair)
	return r
}

func unreachable(p *packet, why reason) packet {
	quote := p.frame[virtioLen:]
	quote = quote[:min(len(quote), maxQuote)]
	protocol, kind, code := byte(unix.IPPROTO_ICMPV6), byte(icmpv6Unreachable), why.v6
	if p.src.Addr().Is4() {
		protocol, kind, code = unix.IPPROTO_ICMP, icmpv4Unreachable, why.v4
	}
	r := reply(p, protocol, icmpLen+len(quote))
	icmp := r.transport()
	icmp[0], icmp[1] = kind, code
	copy(icmp[icmpLen:], quote)
	pseudo := r.setAddresses()
	if protocol == unix.IPPROTO_ICMP {
		pseudo = 0 // only ICMPv6 covers it
	}
	binary.BigEndian.PutUint16(icmp[2:], ^sum(uint32(pseudo), icmp))
	return r
}

// reply starts a packet to p's sender, with size bytes for the transport.
func reply(p *packet, protocol byte, size int) packet {
	const hops = 64
	r := packet{pair: p.reverse(), protocol: protocol, start: virtioLen + ipv6Len}
	if p.src.Addr().Is4() {
		r.start = virtioLen + ipv4Len
	}
	r.frame = make([]byte, r.start+size)
	if ip := r.frame[virtioLen:]; p.src.Addr().Is4() {
		ip[0], ip[8], ip[9] = 4<<4|ipv4Len/4, hops, protocol
		binary.BigEndian.PutUint16(ip[2:], uint16(len(ip)))
	} else {
		ip[0], ip[6], ip[7] = 6<<4, protocol, hops
		binary.BigEndian.PutUint16(ip[4:], uint16(size))
	}
	return r
}

// answerable reports whether p may get an ICMP error. Of ICMP itself only echo
// requests do, so that errors never answer errors.
func answerable(p *packet) bool {
	const echoV4, echoV6 = 8, 128
	body := p.transport()
	switch p.protocol {
	case unix.IPPROTO_ICMP:
		return len(body) > 0 && body[0] == echoV4
	case unix.IPPROTO_ICMPV6:
		return len(body) > 0 && body[0] == echoV6
	}
	return true
}
