package integration

import (
	"errors"
	"syscall"
	"testing"

	"sandboxd/integration/lab"
)

func TestNoRulesMeansNoNetwork(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		server := h.site(80, echo)
		s := h.sandbox()
		s.cannotReach(api, 80)
		s.cannotReach(lab.FarIP, 80)
		server.wantAccepts(0)
		wantEqual(t, "queries", len(h.DNS.Queries()), 0)
		h.logged("deny", api, 80)
		h.logged("deny", lab.FarIP, 80)

		h.sandbox("--allow-private", api).reaches(api, 80)
		server.wantAccepts(1)
	})
}

func TestEveryWayGetsTheSameVerdicts(t *testing.T) {
	rules := []string{
		"--allow-private", "api.example.com,*.cdn.example.com,db.example.com:5432,dev.example.com:8000-8099,bad.example.com:*",
		"--allow", lab.FarIP + ":22,[" + lab.FarIPv6 + "]:22",
		"--deny", "bad.example.com,*.ads.cdn.example.com",
	}
	cases := []struct {
		name    string
		port    int
		allowed bool
	}{
		{api, 80, true},
		{api, 443, true},
		{api, 22, false},
		{"sub." + api, 80, false},
		{other, 80, false},
		{"a.cdn.example.com", 80, true},
		{"a.b.cdn.example.com", 80, true},
		{"cdn.example.com", 80, false},
		{"evilcdn.example.com", 80, false},
		{"a.cdn.example.com.example.org", 80, false},
		{"x.ads.cdn.example.com", 80, false},
		{"db.example.com", 5432, true},
		{"db.example.com", 80, false},
		{"dev.example.com", 8099, true},
		{"dev.example.com", 8100, false},
		{"bad.example.com", 5432, false},
		{lab.FarIP, 22, true},
		{lab.FarIP, 80, false},
	}
	eachWay(t, allWays, func(_ *testing.T, h *host) {
		servers, want := map[int]*mock{}, map[int]int{}
		s := h.sandbox(rules...)
		for _, c := range cases {
			h.DNS.Set(c.name, lab.FarIP)
			if servers[c.port] == nil {
				servers[c.port] = h.serve(lab.FarIP, c.port, echo)
			}
			if c.allowed {
				s.reaches(c.name, c.port)
				want[c.port]++
			} else {
				s.cannotReach(c.name, c.port)
			}
		}
		for port, server := range servers {
			server.wantAccepts(want[port])
		}
	})
}

func TestDenyingAnAddressCoversItsNames(t *testing.T) {
	eachWay(t, allWays, func(_ *testing.T, h *host) {
		h.site(80, echo)
		denied := h.serve(lab.OtherFarIP, 80, echo)
		h.DNS.Set(other, lab.OtherFarIP)
		s := h.sandbox("--allow-private", "*.example.com", "--deny", lab.OtherFarIP)
		s.cannotReach(other, 80)
		s.reaches(api, 80)
		denied.wantAccepts(0)
	})
}

func TestConnectTellsDeniedFromRefused(t *testing.T) {
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api)
		s.reaches(api, 80)
		if _, err := s.dial(api, 443); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a closed port: %v; want refused", err)
		}
		if _, err := s.dial(other, 80); !errors.Is(err, syscall.EHOSTUNREACH) {
			t.Errorf("a denied name: %v; want unreachable", err)
		}
		h.awaitRecord("the refusal", func(r record) bool { return r.Host == api && r.Port == 443 && r.Error != "" })
	})
}

func TestMalformedNamesAreRefusedNotRepaired(t *testing.T) {
	eachWay(t, []way{socks}, func(t *testing.T, h *host) {
		server, local := h.site(80, echo), h.serve("127.0.0.1", 80, echo)
		s := h.sandbox("--allow-private", "*.example.com", "--allow", "127.0.0.1:80")
		for _, name := range []string{
			api + "\x00", "x\x00." + api, api + "\r\n", "x\n." + api, "%61pi.example.com", "user@" + api, " " + api,
			"api..example.com", "." + api, api + "..", longLabel + ".example.com", "\u212aey.example.com",
			"127.1", "0x7f.1", "2130706433", "0177.0.0.1",
		} {
			s.cannotReach(name, 80)
		}
		wantEqual(t, "queries", len(h.DNS.Queries()), 0)
		server.wantAccepts(0)
		local.wantAccepts(0)
		s.reaches(api, 80)
		s.reaches("127.0.0.1", 80)
	})
}

// longLabel is one byte over the limit.
const longLabel = "a123456789b123456789c123456789d123456789e123456789f123456789g123"

func TestTheCheckedNameIsTheOneResolvedAndLogged(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(80, echo)
		h.sandbox("--allow-private", api).reaches("API.Example.COM.", 80)
		h.logged("allow", api, 80)
		wantEqual(t, "A queries", h.asked(api), 1)
		for _, q := range h.DNS.Queries() {
			wantEqual(t, "name asked", q.Name, api)
		}
	})
}

func TestWildcardOverAPublicSuffixWarns(t *testing.T) {
	h := newHost(t)
	for _, rule := range []string{"*.com", "*.github.io"} {
		wantContains(t, h.run("--allow", rule, "--", "true").ok().stderr, rule)
	}
	wantLacks(t, h.run("--allow", "*.example.com", "--", "true").ok().stderr, "*.example.com")
}
