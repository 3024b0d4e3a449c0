package integration

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"sandboxd/integration/lab"
)

// asked counts the A queries for a name at the host's resolver.
func (h *host) asked(name string) int {
	return len(slices.DeleteFunc(h.DNS.Queries(), func(q lab.Query) bool { return q != lab.Query{Name: name, Type: "A"} }))
}

func TestDeniedNameNeverReachesAResolver(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api+",bad.example.com", "--deny", "bad.example.com")
		s.cannotReach(other, 80)
		s.cannotReach("bad.example.com", 80)
		s.cannotReach(api, 22)
		wantEqual(t, "queries", len(h.DNS.Queries()), 0)
		s.reaches(api, 80)
		wantEqual(t, "A queries", h.asked(api), 1)
	})
}

func TestNoLookupLeavesWhateverItsTypeOrServer(t *testing.T) {
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		h.site(80, echo)
		far, err := lab.ServeDNS(h.Far, lab.FarIP)
		check(t, err)
		defer far.Close()
		farTCP := h.serve(lab.FarIP, 53, echo)
		s := h.sandbox("--allow-private", "*.example.com")
		for _, network := range []string{"udp", "tcp"} {
			for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypeMX, dns.TypeSRV, dns.TypeHTTPS, dns.TypeNULL, dns.TypeANY} {
				reply, err := s.ask(network, sandboxResolver, "secret."+api, kind)
				check(t, err)
				if reply.Rcode != dns.RcodeSuccess || (len(reply.Answer) > 0) != (kind == dns.TypeA) {
					t.Errorf("over %s, want an answer for A and an empty one otherwise:\n%s", network, reply)
				}
			}
			for _, server := range []string{lab.FarIP, lab.HostIP, lab.ResolverIP} {
				if _, err := s.ask(network, hostPort(server, 53), "secret."+api, dns.TypeA); os.IsTimeout(err) {
					t.Errorf("asking %s over %s timed out", server, network)
				}
			}
		}
		s.reaches(api, 80)
		wantLacks(t, fmt.Sprint(h.DNS.Queries()), "secret")
		wantEqual(t, "queries at the other server", len(far.Queries()), 0)
		farTCP.wantAccepts(0)
	})
}

func TestMalformedNamesGetNoAddress(t *testing.T) {
	h := newHost(t)
	needTUN(t)
	s := h.sandbox("--allow-private", "*.example.com")
	for _, name := range []string{`api\.example.com`, `x\000.` + api, `x\013\010.` + api, "%61." + api, `user\@` + api, "127.1", "0x7f.1"} {
		reply, err := s.ask("udp", sandboxResolver, name, dns.TypeA)
		check(t, err)
		wantEqual(t, "answers for "+name, len(reply.Answer), 0)
	}
	s.lookup(api)
}

func TestSearchDomainsNeverAlterADottedName(t *testing.T) {
	eachWay(t, []way{shortcut, socks}, func(t *testing.T, h *host) {
		h.write("/etc/resolv.conf", "nameserver "+lab.ResolverIP+"\nsearch corp.example.org\noptions ndots:5\n")
		intended, captor := h.serve(lab.FarIP, 80, echo), h.serve(lab.OtherFarIP, 80, echo)
		h.DNS.Set(api, lab.FarIP)
		h.DNS.Set(api+".corp.example.org", lab.OtherFarIP)
		h.DNS.Set(other+".corp.example.org", lab.OtherFarIP)
		s := h.sandbox("--allow-private", api+","+other)
		s.reaches(api, 80)
		s.cannotReach(other, 80)
		intended.wantAccepts(1)
		captor.wantAccepts(0)
		wantLacks(t, fmt.Sprint(h.DNS.Queries()), "corp")
	})
}

func TestNamesInTheHostsFileResolve(t *testing.T) {
	eachWay(t, []way{shortcut, socks}, func(t *testing.T, h *host) {
		h.write("/etc/hosts", lab.FarIP+" "+api+" buildbox\n")
		h.serve(lab.FarIP, 80, echo)
		s := h.sandbox("--allow-private", api+",buildbox")
		s.reaches(api, 80)
		s.reaches("buildbox", 80)
		wantLacks(t, h.sh("cat /etc/hosts").ok().stdout, "buildbox")
	})
}

func TestNamesResolveWhenResolvConfIsALink(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"into run", "dangling", "missing"} {
		t.Run(kind, func(t *testing.T) {
			h := newHost(t)
			needTUN(t)
			h.need("getent")
			h.serveHTTP(lab.FarIP, 80, hello)
			h.symlink("../run/systemd/resolve/stub-resolv.conf", "/etc/resolv.conf")
			if kind == "into run" {
				h.write("/run/systemd/resolve/stub-resolv.conf", "nameserver "+lab.ResolverIP+"\n")
				h.nameSites()
			} else {
				h.write("/etc/hosts", lab.FarIP+" "+api+"\n")
			}
			if kind == "missing" {
				check(t, os.Remove(h.Host.Path("/etc/resolv.conf")))
			}
			h.sh("getent ahostsv4 "+api+" | grep -q ^198.18. && probe get http://"+api, "--allow-private", api).prints(greeting)
		})
	}
}

func TestVirtualAddressMeansOneNameInOneSandbox(t *testing.T) {
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		server := h.site(80, echo)
		s, neighbour := h.sandbox("--allow-private", api), h.sandbox("--allow-private", api, "--allow", "*")
		address := s.lookup(api)
		wantEqual(t, "a second look-up", s.lookup(strings.ToUpper(api)), address)
		for i := range 300 {
			if s.lookup(fmt.Sprintf("n%d.example.com", i)) == address {
				t.Fatal("two names share an address")
			}
		}
		reverse, err := dns.ReverseAddr(address)
		check(t, err)
		reply, err := s.ask("udp", sandboxResolver, reverse, dns.TypePTR)
		check(t, err)
		wantContains(t, fmt.Sprint(reply.Answer), api)

		neighbour.cannotReach(address, 80)
		server.wantAccepts(0)
		s.reaches(address, 80)
		h.logged("allow", api, 80)
	})
}

func TestPoolRecyclesTheLongestUnusedAddressButNoLiveOne(t *testing.T) {
	pool := netip.MustParsePrefix("10.99.0.0/24")
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		h.settings = append(h.settings, fmt.Sprintf("pool = %q", pool))
		h.site(80, echo)
		s := h.sandbox("--allow-private", api)
		live, conn := s.lookup(api), s.connect(api, 80)
		var given []string
		for i := range 600 {
			address := s.lookup(fmt.Sprintf("n%d.example.com", i))
			if address == live || !pool.Contains(netip.MustParseAddr(address)) {
				t.Fatalf("got %s from the pool %s, where %s is in use", address, pool, live)
			}
			given = append(given, address)
		}
		const free = 253 // of 254 usable addresses
		wantEqual(t, "order of reuse", fmt.Sprint(given[free:]), fmt.Sprint(given[:len(given)-free]))
		wantEcho(t, conn, "ping\n")
		s.reaches(live, 80)
		s.cannotReach(given[0], 80)
	})
}

func TestDeadAddressFamilyDoesNotStopAConnection(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		v4, v6 := h.serve(lab.FarIP, 80, echo), h.serve(lab.FarIPv6, 80, echo)
		h.DNS.Set("dead6.example.com", lab.SilentIPv6, lab.FarIP)
		h.DNS.Set("dead4.example.com", lab.FarIPv6, lab.SilentIP)
		h.DNS.Set("only6.example.com", lab.FarIPv6)
		s := h.sandbox("--allow-private", "*.example.com")
		for _, name := range []string{"dead6.example.com", "dead4.example.com", "only6.example.com"} {
			withinASecond(t, "connecting to "+name, func() { s.reaches(name, 80) })
		}
		if v4.accepts() == 0 || v6.accepts() == 0 {
			t.Error("want connections over both families")
		}
	})
}
