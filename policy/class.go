package policy

import (
	"net/netip"
	"sync"
)

// Class is the sort of place that an address leads to. Later classes are
// harder to reach.
type Class uint8

// The classes of address.
const (
	Public    Class = iota + 1
	Private         // RFC 1918, carrier-grade NAT, unique local
	Reserved        // documentation, protocol use, unassigned
	Fake            // 198.18.0.0/15, which some VPNs hand out in place of real addresses
	Loopback        // this machine
	LinkLocal       // this network segment
	Metadata        // a cloud's credentials service
	Unusable        // unspecified, multicast, broadcast or invalid
)

const fakeRange = "198.18.0.0/15"

// String returns the class as it reads before the word "address".
func (c Class) String() string {
	switch c {
	case Public:
		return "public"
	case Private:
		return "private"
	case Reserved:
		return "reserved"
	case Fake:
		return "fake"
	case Loopback:
		return "loopback"
	case LinkLocal:
		return "link-local"
	case Metadata:
		return "metadata"
	}
	return "unusable"
}

type classRange struct {
	prefix netip.Prefix
	class  Class
}

// classRanges is searched in order, and the first match counts.
var classRanges = sync.OnceValue(func() []classRange {
	var ranges []classRange
	add := func(class Class, prefixes ...string) {
		for _, prefix := range prefixes {
			ranges = append(ranges, classRange{netip.MustParsePrefix(prefix), class})
		}
	}
	add(Unusable, "0.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/128", "ff00::/8")
	add(Metadata,
		"169.254.169.254/32", "fe80::a9fe:a9fe/128", // most clouds, OpenStack
		"169.254.170.2/32", "169.254.170.23/32", "fd00:ec2::/32", // AWS
		"168.63.129.16/32",                         // Azure
		"fd20:ce::254/128",                         // Google
		"192.0.0.192/32", "fd00:c1::a9fe:a9fe/128", // Oracle
		"100.100.100.200/32", "fd00:100::100:200/128", // Alibaba
		"100.96.0.96/32",                      // Volcano Engine
		"100.80.80.80/32",                     // UCloud
		"169.254.0.23/32",                     // Tencent
		"169.254.42.42/32", "fd00:42::42/128", // Scaleway
		"fd00:a9fe:a9fe::1/128", // Akamai
	)
	add(LinkLocal, "169.254.0.0/16", "fe80::/10")
	add(Loopback, "127.0.0.0/8", "::1/128")
	add(Fake, fakeRange)
	add(Private, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "fec0::/10")
	add(Reserved, "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.51.100.0/24", "203.0.113.0/24",
		"240.0.0.0/4", "2001::/23", "2001:db8::/32", "3fff::/20")
	add(Public, "0.0.0.0/0", "2000::/3", "64:ff9b::/96")
	add(Reserved, "::/0")
	return ranges
})

// Classify returns an address's class. An IPv6 address that embeds IPv4 ones
// gets the hardest class to reach among its own and theirs.
func Classify(addr netip.Addr) Class {
	addr = plain(addr)
	class := ownClass(addr)
	for _, inner := range embedded(addr) {
		class = max(class, ownClass(inner))
	}
	return class
}

// plain drops the two spellings that make Prefix.Contains say no.
func plain(addr netip.Addr) netip.Addr { return addr.WithZone("").Unmap() }

func ownClass(addr netip.Addr) Class {
	for _, r := range classRanges() {
		if r.prefix.Contains(addr) {
			return r.class
		}
	}
	return Unusable
}

// embedded returns the IPv4 addresses that a translator or tunnel would
// deliver to, given a packet for addr.
func embedded(addr netip.Addr) []netip.Addr {
	if !addr.Is6() || addr.IsLoopback() {
		return nil
	}
	b := addr.As16()
	at := func(i int) netip.Addr { return netip.AddrFrom4([4]byte(b[i:])) }
	has := func(i int, bytes string) bool { return string(b[i:i+len(bytes)]) == bytes }
	const zeros = "\x00\x00\x00\x00\x00\x00\x00\x00"

	var inner []netip.Addr
	switch {
	case has(0, "\x20\x02"): // 6to4
		inner = append(inner, at(2))
	case has(0, "\x20\x01\x00\x00"): // Teredo: the server, and the client inverted
		inner = append(inner, at(4), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}))
	case has(0, "\x00\x64\xff\x9b"), // NAT64, well-known and local-use
		has(0, zeros+"\x00\x00\x00\x00"), // IPv4-compatible
		has(0, zeros+"\xff\xff\x00\x00"): // IPv4-translated
		inner = append(inner, at(12))
	}
	if has(8, "\x00\x00\x5e\xfe") || has(8, "\x02\x00\x5e\xfe") { // ISATAP
		inner = append(inner, at(12))
	}
	return inner
}
