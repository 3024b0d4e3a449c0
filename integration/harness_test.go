package integration

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"sandboxd/integration/lab"
)

// The other tests prove nothing unless these hold.

func TestHostHasNoDefaultRoute(t *testing.T) {
	h := newHost(t)
	routes := h.exec("cat", "/proc/net/route").ok().stdout
	wantContains(t, routes, "eth0")
	wantLacks(t, routes, "eth0\t00000000")
}

func TestHostReachesMocksByName(t *testing.T) {
	h := newHost(t)
	for _, ip := range []string{"127.0.0.1", lab.HostIP, lab.FarIP, lab.FarIPv6} {
		server := h.serveHTTP(ip, 8080, hello)
		h.DNS.Set("api.example.com", ip)
		server.wantAccepts(0)
		h.exec("probe", "get", "http://api.example.com:8080/path").prints(greeting)
		server.wantAccepts(1)
		wantContains(t, server.received(), "GET /path")
	}
	wantEqual(t, "first query", h.DNS.Queries()[0].Name, "api.example.com")
}

func TestHostGivesAnOrdinaryUserNoCapabilities(t *testing.T) {
	h := newHost(t)
	h.exec("id", "-u").prints(strconv.Itoa(os.Getuid()))
	empty := []string{"CapInh", "CapAmb"}
	if os.Getuid() != 0 {
		empty = append(empty, "CapPrm", "CapEff")
	}
	status := h.exec("cat", "/proc/self/status").ok().stdout
	for _, set := range empty {
		wantContains(t, status, set+":\t0000000000000000")
	}
}

func TestHostsAreChangedOneAtATime(t *testing.T) {
	h, second := newHost(t), newSerialHost(t)
	h.symlink("/run/gone", "/etc/resolv.conf")
	wantContains(t, h.exec("cat", "/etc/resolv.conf").fails().stderr, "No such file")
	second.exec("cat", "/etc/resolv.conf").prints("nameserver " + lab.ResolverIP)

	h.removeTUN()
	h.exec("test", "-r", "/dev/net/tun").fails()

	h.mountTmpfs("disk", "64k")
	free := h.fillDisk("disk")
	if err := os.WriteFile(h.Host.Path(h.abs("disk/file")), []byte("x"), 0o644); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("writing to a full disk: %v", err)
	}
	free()
	h.write("disk/file", "x")

	name := h.addUser()
	h.exec("id", "-un").prints(name)

	const sysctl = "/proc/sys/user/max_user_namespaces"
	h.limitNamespaces("max_user_namespaces", 7)
	h.exec("cat", sysctl).prints("7")
	if second.exec("cat", sysctl).ok().stdout == "7\n" {
		t.Error("the limit reached another host")
	}
}
