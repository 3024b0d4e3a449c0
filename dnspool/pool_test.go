package dnspool

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// lenient refuses almost nothing, so that the tests see the pool's own refusals.
func lenient(name string) (string, error) {
	if strings.Contains(name, "%") {
		return "", errors.New("not a name")
	}
	return strings.ToLower(name), nil
}

func newPool(t rapid.TB, prefix string, maxNames int) *Pool {
	t.Helper()
	p, err := New(Config{Prefix: netip.MustParsePrefix(prefix), MaxNames: maxNames, Canonical: lenient})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func address(t *testing.T, p *Pool, name string) netip.Addr {
	t.Helper()
	addr, err := p.Address(name)
	if err != nil {
		t.Fatal(err)
	}
	return addr
}

func TestSpellingsOfANameShareAnAddress(t *testing.T) {
	p := newPool(t, "10.9.0.0/16", 0)
	addr := address(t, p, "Example.TEST")
	if again := address(t, p, "example.test"); again != addr {
		t.Errorf("got %s and %s", addr, again)
	}
	if name, _ := p.Name(netip.AddrFrom16(addr.As16())); name != "example.test" {
		t.Errorf("the mapped form of %s means %q", addr, name)
	}
}

func TestAnAddressNeverGivenOutMeansNothing(t *testing.T) {
	p := newPool(t, "10.9.0.0/16", 0)
	address(t, p, "a.test")
	for _, s := range []string{"10.9.0.0", "10.9.0.2", "10.8.255.255", "10.10.0.1", "::1", ""} {
		addr, _ := netip.ParseAddr(s)
		if name, _, ok := p.Acquire(addr); ok {
			t.Errorf("%q means %q", s, name)
		}
	}
}

func TestAHugePrefixStillHoldsOnlyMaxNames(t *testing.T) {
	p := newPool(t, "10.0.0.0/8", 100)
	for i := range 10_000 {
		address(t, p, fmt.Sprintf("n%d.test", i))
	}
	if len(p.entries) != 100 || len(p.byName) != 100 || p.idle.Len() != 100 {
		t.Errorf("%d entries, %d names, %d idle", len(p.entries), len(p.byName), p.idle.Len())
	}
}

func TestUnusableRangesAreRefusedWithTheCause(t *testing.T) {
	for prefix, want := range map[string]string{
		"fd00::/64":           "not an IPv4",
		"::ffff:10.0.0.0/104": "not an IPv4",
		"10.0.0.0/31":         "too small",
		"10.0.0.5/24":         "10.0.0.0/24",
		"127.8.0.0/16":        "loopback",
		"128.0.0.0/1":         "link-local",
		"230.0.0.0/8":         "multicast",
		"0.0.0.0/0":           "unspecified",
	} {
		_, err := New(Config{Prefix: netip.MustParsePrefix(prefix), Canonical: lenient})
		if e, ok := errors.AsType[*PrefixError](err); !ok || !strings.Contains(e.Error(), want) {
			t.Errorf("%s: got %v, want %q", prefix, err, want)
		}
	}
	if _, err := New(Config{}); err == nil {
		t.Error("a pool was made without Canonical")
	}
}

// The model is a slice of names in order of last use, and a count of holders.
func TestTheLongestUnusedAddressIsRecycledAndNeverALiveOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 6
		prefix := netip.MustParsePrefix("10.0.0.0/29")
		p := newPool(t, prefix.String(), 0)
		var order []string
		var releases []func()
		addrs, holders := map[string]netip.Addr{}, map[string]int{}
		forget := func(name string) { order = slices.DeleteFunc(order, func(s string) bool { return s == name }) }
		touch := func(name string) { forget(name); order = append(order, name) }
		t.Repeat(map[string]func(*rapid.T){
			"look up": func(t *rapid.T) {
				name := fmt.Sprint("n", rapid.IntRange(0, 12).Draw(t, "name"))
				addr, err := p.Address(name)
				want, known := addrs[name]
				if !known && len(order) == size {
					i := slices.IndexFunc(order, func(s string) bool { return holders[s] == 0 })
					if i < 0 {
						if !errors.Is(err, ErrFull) {
							t.Fatalf("got %s, %v from a full pool", addr, err)
						}
						return
					}
					want = addrs[order[i]]
					delete(addrs, order[i])
					forget(order[i])
				}
				if err != nil || !prefix.Contains(addr) || want.IsValid() && addr != want {
					t.Fatalf("got %s, %v, want %s", addr, err, want)
				}
				addrs[name] = addr
				touch(name)
			},
			"connect": func(t *rapid.T) {
				if len(order) == 0 {
					t.Skip()
				}
				name := rapid.SampledFrom(order).Draw(t, "name")
				got, release, _ := p.Acquire(addrs[name])
				if got != name {
					t.Fatalf("acquired %q, want %q", got, name)
				}
				holders[name]++
				releases = append(releases, func() { release(); release(); holders[name]--; touch(name) })
			},
			"close": func(t *rapid.T) {
				if len(releases) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(releases)-1).Draw(t, "connection")
				releases[i]()
				releases = slices.Delete(releases, i, i+1)
			},
			"": func(t *rapid.T) {
				for name, addr := range addrs {
					if got, _ := p.Name(addr); got != name {
						t.Fatalf("%s means %q, want %q", addr, got, name)
					}
				}
			},
		})
	})
}
