package tun

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func expectNoWayOut(t *testing.T) {
	t.Helper()
	links, err := netlink.LinkList()
	check(t, err)
	for _, link := range links {
		if link.Attrs().Name == deviceName {
			t.Fatal("the device was left behind")
		}
	}
	_, err = dialFrom(0, remotes[0])
	wantError(t, err, unix.ENETUNREACH)
}

func TestAMissingNodeIsToldApartAndLeavesNoRoute(t *testing.T) {
	if !isolated(t) {
		return
	}
	check(t, unix.Mount("none", "/dev/net", "tmpfs", 0, ""))
	_, err := Open(Config{})
	wantError(t, err, ErrUnavailable)
	if e, ok := errors.AsType[*Error](err); !ok || !strings.Contains(e.Hint(), "modprobe tun") {
		t.Fatalf("no useful hint in %#v", err)
	}
	expectNoWayOut(t)
}

func TestAutoPrefersTheShortcut(t *testing.T) {
	if !isolated(t) {
		return
	}
	if got := open(t, Auto).Info().Path; got != Shortcut {
		missing(t, errors.New("the shortcut was not chosen: the kernel may lack nft_tproxy"))
	}
}

func TestAutoFallsBackWhereTheShortcutFails(t *testing.T) {
	if !isolated(t) {
		return
	}
	// A chain of the same name on another hook makes the kernel refuse the ruleset.
	conn, err := nftables.New()
	check(t, err)
	conn.AddChain(&nftables.Chain{
		Table: conn.AddTable(&nftables.Table{Name: "tun", Family: nftables.TableFamilyINet}), Name: "prerouting",
		Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter,
	})
	_ = conn.Flush() // a kernel without nftables will do just as well

	d := open(t, Auto)
	if d.Info().Path != Rewrite {
		t.Fatalf("chose %v", d.Info().Path)
	}
	start(t, d, upstream(t, say("outside")))
	for _, dst := range destinations(d) {
		expect(t, connect(t, dst), "outside")
	}
}

func TestAFailedShortcutLeavesNoRoute(t *testing.T) {
	if !isolated(t) {
		return
	}
	check(t, unix.Mount("none", "/proc/sys", "tmpfs", 0, ""))
	if _, err := Open(Config{Path: Shortcut}); err == nil || errors.Is(err, ErrUnavailable) {
		t.Fatalf("got %v, want an error other than ErrUnavailable", err)
	}
	expectNoWayOut(t)
}

// A new namespace inherits such settings from its host.
func TestHostSettingsDoNotBreakTheDevice(t *testing.T) {
	for _, path := range []Path{Shortcut, Rewrite} {
		t.Run(path.String(), func(t *testing.T) {
			if !isolated(t) {
				return
			}
			for _, name := range []string{"ipv6/conf/all/disable_ipv6", "ipv4/conf/all/rp_filter", "ipv4/conf/all/src_valid_mark"} {
				if err := sysctl(name, "1"); !errors.Is(err, os.ErrNotExist) {
					check(t, err)
				}
			}
			d := open(t, path)
			if d.Info().IPv6 {
				t.Fatal("IPv6 is said to be on")
			}
			start(t, d, upstream(t, say("outside")))
			expect(t, connect(t, remotes[0]), "outside")
		})
	}
}

func TestAnImportedDeviceOutlivesTheOriginal(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		files, info := d.Export()
		if _, err := Import(files[1:], info); err == nil {
			t.Fatal("imported with a file missing")
		}
		var copies []*os.File
		for _, f := range files {
			fd, err := unix.Dup(int(f.Fd()))
			check(t, err)
			copies = append(copies, os.NewFile(uintptr(fd), "copy"))
		}
		check(t, d.Close())
		check(t, d.Close())
		imported, err := Import(copies, info)
		check(t, err)
		start(t, imported, upstream(t, say("outside")))
		for _, dst := range destinations(d) {
			expect(t, connect(t, dst), "outside")
		}
	})
}

func TestGetaddrinfoSeesBothFamilies(t *testing.T) {
	if _, err := exec.LookPath("getent"); err != nil {
		missing(t, err)
	}
	onBothPaths(t, func(t *testing.T, d *Device) {
		for _, dst := range destinations(d) {
			database := "ahostsv6" // these two ask with AI_ADDRCONFIG
			if dst.Addr().Is4() {
				database = "ahostsv4"
			}
			out, err := exec.Command("getent", database, dst.Addr().String()).Output()
			check(t, err)
			if netip.MustParseAddr(strings.Fields(string(out))[0]) != dst.Addr() {
				t.Fatalf("getent printed %s", out)
			}
		}
	})
}
