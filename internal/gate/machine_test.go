package gate

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sandboxd/policy"
)

// onOwnMachine reports whether the test has a network and mounts of its own.
// If not, it runs the test again with them.
func onOwnMachine(t *testing.T) bool {
	const marker = "GATE_TEST_OWN_MACHINE"
	if os.Getenv(marker) != "" {
		must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		lo, err := netlink.LinkByName("lo")
		must(t, err)
		must(t, netlink.LinkSetUp(lo))
		return true
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestAnAddressIsOutOfReachFromTheMomentThatThisMachineGetsIt(t *testing.T) {
	if !onOwnMachine(t) {
		return
	}
	lo, err := netlink.LinkByName("lo")
	must(t, err)
	w := newWorld(t, "allow *")
	w.connect("a.test")

	addr := &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(public4))}
	must(t, netlink.AddrAdd(lo, addr))
	_ = w.denies("a.test", 443, policy.ReasonOwn)
	_ = w.denies(public4, 443, policy.ReasonOwn)

	must(t, netlink.AddrDel(lo, addr))
	w.connect("a.test")
}

func TestAFullDiskDeniesBeforeDiallingUntilThereIsRoom(t *testing.T) {
	if !onOwnMachine(t) {
		return
	}
	disk := t.TempDir()
	must(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	w := newWorld(t, "allow a.test")
	must(t, os.Symlink(disk, w.dir))
	for range 3 {
		if _, err := w.Dial(t.Context(), "a.test", 443); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v", err)
		}
	}
	w.saw("", "")

	must(t, os.Remove(filler))
	c, _ := w.connect("a.test")
	must(t, errors.Join(c.Close(), w.log.Close()))
	if r := w.lastRecord(); r.Reason != string(ReasonUnlogged) || r.Count != 3 {
		t.Errorf("logged %+v", r)
	}
}

func TestSearchDomainsApplyOnlyToSingleLabelsAndTheHostsFileComesFirst(t *testing.T) {
	if !onOwnMachine(t) {
		return
	}
	must(t, unix.Mount("tmpfs", "/etc", "tmpfs", 0, ""))
	must(t, os.WriteFile("/etc/resolv.conf", []byte("nameserver 127.0.0.1\nsearch corp.test\noptions ndots:5\n"), 0o644))
	must(t, os.WriteFile("/etc/hosts", []byte(public4+" Short Long.test\n"), 0o644))

	var mu sync.Mutex
	var asked []string
	socket, err := net.ListenPacket("udp", "127.0.0.1:53")
	must(t, err)
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(out dns.ResponseWriter, query *dns.Msg) {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, query.Question[0].Name)
		_ = out.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError))
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.ActivateAndServe() })
	defer serving.Wait()
	defer socket.Close()

	w := newWorld(t, "allow short,long.test,wiki,api.test")
	w.resolver.lookup = (&net.Resolver{PreferGo: true}).LookupNetIP // as in a binary without cgo
	w.connect("short")
	w.connect("long.test")
	_ = w.fails("api.test", 443)
	_ = w.fails("wiki", 443)
	mu.Lock()
	defer mu.Unlock()
	if got := strings.Join(slices.Compact(asked), " "); got != "api.test. wiki.corp.test. wiki." {
		t.Errorf("DNS was asked for %s", got)
	}
}
