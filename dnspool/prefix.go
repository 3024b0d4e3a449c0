package dnspool

import (
	"fmt"
	"net/netip"
)

// A PrefixError says why a range cannot hold virtual addresses.
type PrefixError struct {
	Prefix netip.Prefix
	Reason string
}

func (e *PrefixError) Error() string {
	return fmt.Sprintf("the address pool %s %s", e.Prefix, e.Reason)
}

// Hint says what to give instead.
func (e *PrefixError) Hint() string {
	return fmt.Sprintf("give an IPv4 range that nothing else uses, such as %s", DefaultPrefix())
}

// CheckPrefix returns the *PrefixError that New would give for prefix, or nil.
func CheckPrefix(prefix netip.Prefix) error {
	switch {
	case !prefix.IsValid() || !prefix.Addr().Is4():
		return &PrefixError{prefix, "is not an IPv4 range"}
	case prefix.Bits() > 30:
		return &PrefixError{prefix, "is too small: the smallest is a /30"}
	case prefix != prefix.Masked():
		return &PrefixError{prefix, fmt.Sprintf("does not start at its first address, as %s does", prefix.Masked())}
	}
	// The kernel would not route a client's connection to these like any other.
	for _, special := range []struct{ prefix, use string }{
		{"0.0.0.0/8", "unspecified"},
		{"127.0.0.0/8", "loopback"},
		{"169.254.0.0/16", "link-local"},
		{"224.0.0.0/4", "multicast"},
	} {
		if prefix.Overlaps(netip.MustParsePrefix(special.prefix)) {
			return &PrefixError{prefix, fmt.Sprintf("overlaps the %s range %s", special.use, special.prefix)}
		}
	}
	return nil
}
