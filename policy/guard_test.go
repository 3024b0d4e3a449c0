package policy

import (
	"net/netip"
	"strings"
	"testing"
)

func addressesByClass() map[Class]string {
	return map[Class]string{
		Public: "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::1",
		Private: "10.0.0.1 172.31.0.1 192.168.0.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 " +
			"2002:a00:1::1 2600::5efe:10.0.0.1",
		Reserved: "192.0.2.1 203.0.113.7 240.0.0.1 2001:db8::1 100::1 64:ff9b:1::8.8.8.8 2001:0:808:808::f7f7:f7f7",
		Fake:     "198.18.0.1 198.19.255.255",
		Loopback: "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 ::127.0.0.1 ::ffff:0:127.0.0.1 64:ff9b::127.0.0.1 " +
			"2002:7f00:1:: 2001:0:808:808::80ff:fffe",
		LinkLocal: "169.254.1.1 fe80::1 fe80::1%eth0",
		Metadata: "169.254.169.254 168.63.129.16 100.100.100.200 192.0.0.192 fd00:ec2::254 fd20:ce::254 " +
			"fd00:100::100:200 100.80.80.80 100.96.0.96 fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1 " +
			"64:ff9b::169.254.169.254 64:ff9b:1::169.254.169.254",
		Unusable: "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0 224.0.0.1 ff02::1 255.255.255.255",
	}
}

func TestAddressesAreClassifiedInEverySpelling(t *testing.T) {
	for want, addrs := range addressesByClass() {
		for addr := range strings.FieldsSeq(addrs) {
			if got := Classify(netip.MustParseAddr(addr)); got != want {
				t.Errorf("%s is %s, want %s", addr, got, want)
			}
		}
	}
}

func judge(t *testing.T, flags string, to Target, addr netip.Addr, own bool) Decision {
	p := compile(t, flags)
	return p.Guard(p.Decide(to), addr, own)
}

func TestTheGuardJudgesWhereANameLeads(t *testing.T) {
	const own = true
	for _, c := range []struct {
		flags, addr string
		own         bool
		want        Reason
	}{
		{"", "8.8.8.8", !own, ReasonAllowed},
		{"", "8.8.8.8", own, ReasonOwn},
		{"", "10.0.0.1", !own, ReasonPrivate},
		{"", "203.0.113.7", !own, ReasonReserved},
		{"", "198.18.0.9", !own, ReasonFake},
		{"--allow *:*", "127.0.0.1", own, ReasonLoopback},
		{"--allow 10.0.0.0/8", "10.0.0.1", !own, ReasonAllowed},
		{"--allow 10.0.0.0/8:22", "10.0.0.1", !own, ReasonPrivate},
		{"--allow 10.0.0.0/8", "64:ff9b::10.0.0.1", !own, ReasonPrivate},
		{"--allow 10.0.0.0/8", "10.0.0.1", own, ReasonOwn},
		{"--allow 10.0.0.1", "10.0.0.1", own, ReasonAllowed},
		{"--allow 0.0.0.0/0", "127.0.0.1", !own, ReasonLoopback},
		{"--allow ::/0", "::1", !own, ReasonLoopback},
		{"--allow 127.0.0.0/8", "127.0.0.1", own, ReasonAllowed},
		{"--allow 169.254.0.0/16", "169.254.1.1", !own, ReasonLinkLocal},
		{"--allow 100.64.0.0/10", "100.100.100.200", !own, ReasonMetadata},
		{"--allow 169.254.169.254", "169.254.169.254", !own, ReasonAllowed},
		{"--allow-private *.test", "10.0.0.1", own, ReasonAllowed},
		{"--allow-private a.test", "127.0.0.1", own, ReasonAllowed},
		{"--allow-private a.test:22", "10.0.0.1", !own, ReasonPrivate},
		{"--allow-private b.test", "10.0.0.1", !own, ReasonPrivate},
		{"--allow-private a.test", "fe80::1%eth0", own, ReasonLinkLocal},
		{"--allow-private a.test", "fd00:ec2::254", !own, ReasonMetadata},
		{"--allow-private a.test", "0.0.0.0", !own, ReasonUnusable},
		{"--allow-private *", "10.0.0.1", !own, ReasonAllowed},
		{"--allow-private *", "10.0.0.1", own, ReasonOwn},
		{"--allow-private *", "127.0.0.1", !own, ReasonLoopback},
		{"--deny 8.8.8.0/24", "8.8.8.8", !own, ReasonDenied},
		{"--deny 8.8.8.0/24:22", "8.8.8.8", !own, ReasonAllowed},
		{"--deny 8.8.8.0/24", "::ffff:8.8.8.8", !own, ReasonDenied},
		{"--deny 8.8.8.0/24", "64:ff9b::8.8.8.8", !own, ReasonDenied},
		{"--deny 2600::/16", "2600::1%eth0", !own, ReasonDenied},
		{"--allow-private a.test --allow 10.0.0.1 --deny 10.0.0.0/8", "10.0.0.1", !own, ReasonDenied},
	} {
		d := judge(t, "--allow a.test "+c.flags, target(t, "a.test:443"), netip.MustParseAddr(c.addr), c.own)
		if d.Reason != c.want || d.Allowed != (c.want == ReasonAllowed) {
			t.Errorf("%s, %s, own %t: got %s, want %s", c.flags, c.addr, c.own, d.Reason, c.want)
		}
	}
}

func TestOneSuggestedFlagMendsEveryDenialThatCanBeMended(t *testing.T) {
	for class, addrs := range addressesByClass() {
		for text := range strings.FieldsSeq(addrs) {
			addr := netip.MustParseAddr(text)
			byAddr, _ := NewTarget(addr.WithZone("").String(), 22)
			for _, to := range []Target{target(t, "a.test:22"), byAddr} {
				for _, own := range []bool{false, true} {
					d := judge(t, "--allow *:*", to, addr, own)
					if d.Allowed != (class == Public && !own) {
						t.Errorf("%s, own %t: %s", addr, own, d.Message())
					}
					mended := judge(t, "--allow *:* "+d.Suggestion(), to, addr, own)
					if mended.Allowed != (class != Unusable) {
						t.Errorf("%s after %q", mended.Message(), d.Suggestion())
					}
				}
			}
		}
	}
}

func TestADenialExplainsItself(t *testing.T) {
	for _, c := range []struct{ flags, target, addr, message, suggestion string }{
		{"", "a.test:443", "8.8.8.8", "no rule allows a.test:443", "--allow a.test"},
		{"", "localhost:3000", "::1", "no rule allows localhost:3000", "--allow-private localhost:3000"},
		{"", "[2600::1]:22", "2600::1", "no rule allows [2600::1]:22", "--allow '[2600::1]:22'"},
		{"--deny *.test", "a.test:22", "8.8.8.8", "a.test:22 is denied by the rule *.test (--deny)", ""},
		{"--allow a.test", "a.test:80", "10.0.0.1", "10.0.0.1, which is a private address", "--allow-private a.test"},
		{"--allow a.test", "a.test:80", "198.18.0.9", "fake-address VPN", "--allow '198.18.0.0/15:*'"},
	} {
		d := judge(t, c.flags, target(t, c.target), netip.MustParseAddr(c.addr), false)
		if !strings.Contains(d.Message(), c.message) || d.Suggestion() != c.suggestion {
			t.Errorf("%s: got %q and %q", c.target, d.Message(), d.Suggestion())
		}
	}
}
