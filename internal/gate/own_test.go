package gate

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"sandboxd/policy"
)

// inOwnNetwork reports whether the test is in a network namespace of its own.
// If not, it runs the test again in one.
func inOwnNetwork(t *testing.T) bool {
	const marker = "GATE_TEST_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		return true
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestAnAddressIsOutOfReachFromTheMomentThatThisMachineGetsIt(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	lo, err := netlink.LinkByName("lo")
	must(t, err)
	must(t, netlink.LinkSetUp(lo))
	w := newWorld(t, "allow *")
	w.connect("a.test")

	addr := &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(public4))}
	must(t, netlink.AddrAdd(lo, addr))
	_ = w.denies("a.test", 443, policy.ReasonOwn)
	_ = w.denies(public4, 443, policy.ReasonOwn)

	must(t, netlink.AddrDel(lo, addr))
	w.connect("a.test")
}
