package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The addresses of a Network. All are private.
const (
	ResolverIP = "127.0.0.53" // where every machine's resolv.conf points
	HostIP     = "10.77.0.1"
	HostIPv6   = "fd77::1"
	FarIP      = "10.77.0.2"
	OtherFarIP = "10.77.0.3"
	FarIPv6    = "fd77::2"
	SilentIP   = "10.77.0.99" // packets to these two vanish without an answer
	SilentIPv6 = "fd77::99"
)

// Network is a host with no default route, its resolver, and a machine one veth away.
type Network struct {
	Host, Far *Machine
	DNS       *DNS
}

// NewNetwork makes a network. The program must be Inside.
func NewNetwork() (_ *Network, err error) {
	n := &Network{}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	if n.Host, err = NewMachine(); err != nil {
		return nil, err
	}
	if n.Far, err = NewMachine(); err != nil {
		return nil, err
	}
	if err := Link("eth0",
		End{n.Host, []string{HostIP + "/24", HostIPv6 + "/64"}},
		End{n.Far, []string{FarIP + "/24", OtherFarIP + "/24", FarIPv6 + "/64"}},
	); err != nil {
		return nil, err
	}
	if err := n.Host.Do(func() error { return silence("eth0", SilentIP, SilentIPv6) }); err != nil {
		return nil, err
	}
	n.DNS, err = ServeDNS(n.Host, ResolverIP)
	return n, err
}

// Close stops the resolver and lets both machines go.
func (n *Network) Close() {
	if n.DNS != nil {
		n.DNS.Close()
	}
	for _, m := range []*Machine{n.Host, n.Far} {
		if m != nil {
			m.Close()
		}
	}
}

// End is one end of a link.
type End struct {
	Machine   *Machine
	Addresses []string // with prefix lengths
}

// Link joins two machines by a veth pair, which has the same name on both.
func Link(name string, a, b End) error {
	err := a.Machine.Do(func() error {
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.PeerName, veth.PeerNamespace = name, name, netlink.NsFd(b.Machine.file.Fd())
		return netlink.LinkAdd(veth)
	})
	if err = errors.Join(err, a.raise(name), b.raise(name), a.settle(name), b.settle(name)); err != nil {
		return fmt.Errorf("making the veth pair %s: %w", name, err)
	}
	return nil
}

func (e End) raise(name string) error {
	return e.Machine.Do(func() error {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		return netlink.LinkSetUp(link)
	})
}

// settle adds the addresses once both ends are up, so that they work at once.
func (e End) settle(name string) error {
	return e.Machine.Do(func() error {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		for _, text := range e.Addresses {
			address, err := netlink.ParseAddr(text)
			if err != nil {
				return err
			}
			address.Flags = unix.IFA_F_NODAD
			if err := netlink.AddrAdd(link, address); err != nil {
				return fmt.Errorf("adding %s: %w", text, err)
			}
		}
		return nil
	})
}

// silence sends the addresses' packets to a hardware address that nobody has.
func silence(name string, addresses ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		if err := netlink.NeighAdd(&netlink.Neigh{
			LinkIndex:    link.Attrs().Index,
			State:        netlink.NUD_PERMANENT,
			IP:           netip.MustParseAddr(address).AsSlice(),
			HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 0x99},
		}); err != nil {
			return err
		}
	}
	return nil
}
