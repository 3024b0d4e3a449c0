package policy

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// shown returns what one flag adds to the Entries.
func shown(flag, text string) (string, error) {
	file, err := FromFlags("/base", Flag{flag, text})
	var list []string
	for _, e := range file.Entries() {
		if e.Origin == flag {
			list = append(list, e.Value)
		}
	}
	return strings.Join(list, ","), err
}

func TestPortsProxiesAndLimitsAreReadAsPeopleTypeThem(t *testing.T) {
	for _, c := range [][3]string{
		{"--publish", " 3000/TCP, 8080:80 ", "3000,8080:80"},
		{"--publish", "http://localhost:5173/", "5173"},
		{"--publish", "localhost:8080:80", "8080:80"},
		{"--publish", "0.0.0.0:3000", "0.0.0.0:3000:3000"},
		{"--publish", "[::]:3000", "[::]:3000:3000"},
		{"--publish", "[::1]:8080:80", "[::1]:8080:80"},
		{"--host-port", "127.0.0.1:5432", "5432"},
		{"--socket", "unix:///run/x.sock", "/run/x.sock"},
		{"--socket", "${SSH_AUTH_SOCK}", "$SSH_AUTH_SOCK"},
		{"--via", "Proxy.Corp:3128", "http://proxy.corp:3128"},
		{"--via", "HTTPS://CORP%5Calice@proxy.corp/", "https://CORP%5Calice@proxy.corp:443"},
		{"--via", "socks5h://[fd00::1]", "socks5://[fd00::1]:1080"},
		{"--via", "OFF", "none"},
		{"--timeout", "1H 30m", "1h30m0s"},
		{"--memory", "1.5 GB", "1536M"},
		{"--memory", "2Gi", "2G"},
		{"--cpus", ".5", "0.5"},
		{"--pids", "None", "none"},
	} {
		if got, err := shown(c[0], c[1]); err != nil || got != c[2] {
			t.Errorf("%s %q: got %q, %v; want %q", c[0], c[1], got, err, c[2])
		}
	}
}

func TestBadPortsProxiesAndLimitsAreRefused(t *testing.T) {
	for flag, texts := range map[string][]string{
		"--publish":   {"", "0", "65536", "80:", "0:80", "1:2:3", "::1:80", ":8080:80", "example.com:80", "3000-3005", "[fe80::1%lo]:80"},
		"--host-port": {"8080:80", "db.corp:5432", "-1"},
		"--via":       {"", "socks4://p", "http://*", "http://p:*", "http://p:0", "http://u:@p", "http://u%3Asecret@p", "10.0.0.0/8"},
		"--timeout":   {"0s", "-1s", "90", "9999999h"},
		"--memory":    {"512", "1000000000", "1K", "-2G", "1e30G", "nanG", "lots"},
		"--cpus":      {"0", "0.001", "NaN", "Inf", "50%"},
		"--pids":      {"0", "1.5", "99999999"},
	} {
		for _, text := range texts {
			if got, err := shown(flag, text); err == nil {
				t.Errorf("%s %q was read as %q", flag, text, got)
			}
		}
	}
}

func TestPortsAndLimitsMayBeTOMLNumbers(t *testing.T) {
	file := Merge(parse(t, "[ports]\npublish = [3000, \"1:2\"]\n[limits]\ncpus = 1.5\npids = 1_000\n"))
	for _, want := range []string{"ports.publish=3000", "ports.publish=1:2", "limits.cpus=1.5", "limits.pids=1000"} {
		if !slices.Contains(values(file), want) {
			t.Errorf("%s is missing from %v", want, values(file))
		}
	}
}

func FuzzPortsProxiesAndLimitsReadBackAsShown(f *testing.F) {
	for _, seed := range []string{"3000", "[::1]:8080:80", "socks5://a%40b@proxy.corp", "1.5G", "90s", "0.25"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, flag := range []string{"--publish", "--host-port", "--via", "--timeout", "--memory", "--cpus", "--pids"} {
			first, err := FromFlags("", Flag{flag, text})
			if err != nil {
				continue
			}
			canonical, _ := shown(flag, text)
			if second, err := FromFlags("", Flag{flag, canonical}); err != nil || !reflect.DeepEqual(first, second) {
				t.Errorf("%s %q is shown as %q, which reads differently: %v", flag, text, canonical, err)
			}
		}
	})
}
