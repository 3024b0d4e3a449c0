package integration

import (
	"regexp"
	"testing"

	"sandboxd/integration/lab"
)

func TestAllowedNameCannotLeadToANonPublicAddress(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		guarded := h.sandbox("--allow", "*.example.com", "--allow", "*")
		granted := h.sandbox("--allow-private", "*.example.com")
		for name, ip := range map[string]string{
			"far.example.com": lab.FarIP, "far6.example.com": lab.FarIPv6,
			"own.example.com": lab.HostIP, "own6.example.com": lab.HostIPv6,
			"loop.example.com": "127.0.0.1", "loop6.example.com": "::1",
		} {
			server := h.serve(ip, 80, echo)
			h.DNS.Set(name, ip)
			guarded.cannotReach(name, 80)
			server.wantAccepts(0)
			granted.reaches(name, 80)
			server.wantAccepts(1)
		}
		wantContains(t, guarded.wait().stderr, "--allow-private")
	})
}

func TestGuardSeesThroughMappedAddresses(t *testing.T) {
	eachWay(t, []way{shortcut, socks}, func(_ *testing.T, h *host) {
		server := h.serve(lab.FarIP, 80, echo)
		h.DNS.Set(api, "::ffff:"+lab.FarIP)
		h.sandbox("--allow", api).cannotReach(api, 80)
		h.sandbox("--allow-private", api, "--deny", lab.FarIP).cannotReach(api, 80)
		server.wantAccepts(0)
		h.sandbox("--allow-private", api).reaches(api, 80)
	})
}

func TestOnlyTheCheckedAddressIsDialled(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		allowed, unlisted := h.serve(lab.FarIP, 80, echo), h.serve(lab.OtherFarIP, 80, echo)
		s := h.sandbox("--allow", api, "--allow", lab.FarIP+":80")
		h.DNS.Set(api, lab.OtherFarIP, lab.FarIP)
		s.reaches(api, 80)
		wantEqual(t, "A queries", h.asked(api), 1)
		wantContains(t, h.logged("allow", api, 80).Address, lab.FarIP)

		h.DNS.Set(api, lab.OtherFarIP)
		if conn, err := s.dial(api, 80); err == nil { // a remembered answer is as good as a refusal
			wantEcho(t, conn, "ping\n")
		}
		unlisted.wantAccepts(0)
		if allowed.accepts() == 0 {
			t.Error("the allowed address was never dialled")
		}
	})
}

func TestHostBehindAFakeAddressVPNIsToldTheRuleThatMendsIt(t *testing.T) {
	const fake = "198.18.7.7"
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		check(t, lab.Link("vpn0",
			lab.End{Machine: h.Host, Addresses: []string{"198.18.0.1/15"}},
			lab.End{Machine: h.Far, Addresses: []string{fake + "/15"}}))
		server := h.serve(fake, 80, echo)
		h.DNS.Set(api, fake)
		s := h.sandbox("--allow", api)
		s.cannotReach(api, 80)
		server.wantAccepts(0)
		summary := s.wait().stderr
		wantContains(t, summary, "VPN")

		mend := regexp.MustCompile(`(--allow) '?(198\.18\.0\.0/15[^' \n]*)`).FindStringSubmatch(summary)
		if mend == nil {
			t.Fatalf("no rule for the range in:\n%s", summary)
		}
		h.sandbox("--allow", api, mend[1], mend[2]).reaches(api, 80)
	})
}

// These addresses are only judged: `policy check` opens no socket.
func TestEveryPublicHostLeavesOutAddressesThatOnlyLookPublic(t *testing.T) {
	h := newHost(t)
	for ip, status := range map[string]int{
		"93.184.216.34": 0, "2606:2800:220:1::1": 0,
		"169.254.169.254": 1, "fe80::1": 1, "100.64.0.1": 1,
		"::ffff:10.0.0.1": 1, "64:ff9b::a00:1": 1, "2002:a00:1::": 1, "2001:0:5db8:d822::f5ff:fffe": 1,
	} {
		h.sandboxd("policy", "check", "--allow", "*", hostPort(ip, 443)).exits(status)
	}
}
