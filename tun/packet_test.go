package tun

import (
	"bytes"
	"io/fs"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func sample(dst netip.AddrPort, protocol byte, body ...byte) []byte {
	ends := pair{netip.AddrPortFrom(familyOf(dst.Addr()).local, 4000), dst}
	p := reply(&packet{pair: ends.reverse()}, protocol, len(body))
	copy(p.transport(), body)
	p.setAddresses()
	return p.frame
}

var sampleSYN = []byte{0x0f, 0xa0, 0, 80, 0, 0, 0, 9, 0, 0, 0, 0, 0x50, flagSYN, 0, 0, 0, 0, 0, 0}

func TestMalformedPacketsAreDropped(t *testing.T) {
	with := func(frame []byte, at int, value byte) []byte {
		frame = bytes.Clone(frame)
		frame[virtioLen+at] = value
		return frame
	}
	v4 := sample(remotes[0], unix.IPPROTO_TCP, sampleSYN...)
	v6 := sample(remotes[1], unix.IPPROTO_DSTOPTS, slices.Concat([]byte{unix.IPPROTO_TCP, 7: 0}, sampleSYN)...)
	for _, frame := range [][]byte{v4, v6} {
		if p, ok := parse(frame); !ok || p.src.Port() != 4000 || p.dst.Port() != 80 || p.seq() != 9 {
			t.Fatalf("a good SYN parsed as %+v, %v", p, ok)
		}
	}
	for name, frame := range map[string][]byte{
		"cut short":             v4[:len(v4)-1],
		"unknown version":       with(v4, 0, 0x55),
		"short IP header":       with(v4, 0, 0x44),
		"long IP header":        with(v4, 0, 0x4f),
		"first TCP fragment":    with(v4, 6, 0x20),
		"later fragment":        with(v4, 7, 1),
		"multicast":             with(v4, 16, 224),
		"loopback":              with(v4, 16, 127),
		"long TCP header":       with(v4, ipv4Len+tcpOffset, 0xf0),
		"long extension header": with(v6, ipv6Len+1, 200),
		"IPv6 TCP fragment":     with(v6, 6, unix.IPPROTO_FRAGMENT),
		"IPv4-mapped":           sample(netip.MustParseAddrPort("[::ffff:198.18.0.7]:80"), unix.IPPROTO_TCP, sampleSYN...),
	} {
		if _, ok := parse(frame); ok {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestAliasesLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		addr, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
		want := pair{
			netip.AddrPortFrom(familyOf(addr).local, rapid.Uint16().Draw(t, "source")),
			netip.AddrPortFrom(addr, rapid.Uint16().Draw(t, "destination")),
		}
		if got, ok := want.toListener().toClient(); !ok || got != want {
			t.Fatalf("%v came back as %v, %v", want, got, ok)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, dst := range remotes {
		f.Add(sample(dst, unix.IPPROTO_TCP, sampleSYN...))
		f.Add(sample(dst, unix.IPPROTO_UDP, make([]byte, 9)...))
		f.Add(sample(dst, unix.IPPROTO_FRAGMENT, unix.IPPROTO_ICMPV6, 0, 0, 1, 0, 0, 0, 0, 128))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		p, ok := parse(bytes.Clone(frame))
		if !ok {
			return
		}
		answerable(&p)
		answer, ok := parse(refusal(&p, fs.ErrPermission).frame)
		if !ok || answer.dst.Addr() != p.src.Addr() || answerable(&answer) {
			t.Fatalf("bad ICMP error %+v for %+v", answer, p)
		}
		if p.protocol != unix.IPPROTO_TCP {
			return
		}
		if rst, ok := parse(reset(&p).frame); !ok || rst.pair != p.reverse() {
			t.Fatalf("bad reset %+v for %+v", rst, p)
		}
		want := p.toListener()
		p.readdress(want)
		if got, ok := parse(p.frame); !ok || got.pair != want || !bytes.Equal(got.transport()[tcpLen:], frame[p.start+tcpLen:]) {
			t.Fatalf("rewritten to %+v, want %v", got, want)
		}
	})
}
