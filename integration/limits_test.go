package integration

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"sandboxd/integration/lab"
)

func (p *process) descriptors() int {
	p.t.Helper()
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid()))
	check(p.t, err)
	return len(open)
}

// megabytes is the process's resident memory.
func (p *process) megabytes() int {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid()))
	check(p.t, err)
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	check(p.t, err)
	return kib << 10 / 1e6
}

// eachWayAlone is eachWay for a test that needs most of this process's descriptors.
func eachWayAlone(t *testing.T, ways []way, test func(*testing.T, *host)) {
	var limit unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	if limit.Max < 18_000 {
		skip(t, "the hard limit on open files is %d; this test needs 18,000", limit.Max)
	}
	for _, w := range ways {
		t.Run(string(w), func(t *testing.T) {
			h := newSerialHost(t)
			h.use(w)
			test(t, h)
		})
	}
}

func TestEightThousandIdleConnectionsCostTwoDescriptorsEach(t *testing.T) {
	const count, overhead = 8000, 100
	eachWayAlone(t, tunWays, func(t *testing.T, h *host) {
		server := h.serve(lab.FarIP, 80, echo)
		p := h.start(h.runCommand("--allow", lab.FarIP+":80", "--", "probe", "idle", lab.FarIP+":80", fmt.Sprint(count)))
		p.expect("open\n")
		server.wantAccepts(count)
		descriptors, megabytes := p.descriptors(), p.megabytes()
		t.Logf("the supervisor has %d descriptors and %d MB", descriptors, megabytes)
		if descriptors > 2*count+overhead || megabytes >= 150 {
			t.Error("want two descriptors a connection and under 150 MB")
		}
		p.wait().ok()
	})
}

func TestConnectionsPastTheLimitAreDeniedAndOthersGoOn(t *testing.T) {
	const descriptors = 256
	eachWay(t, allWays, func(t *testing.T, h *host) {
		server := h.site(80, echo)
		h.limitDescriptors(descriptors)
		s := h.sandbox("--allow-private", api)
		var open []net.Conn
		for {
			conn, err := s.dial(api, 80)
			if err != nil {
				break
			}
			if open = append(open, conn); len(open) > descriptors/2 {
				t.Fatal("more connections than descriptors for them")
			}
		}
		server.wantAccepts(len(open))
		wantContains(t, h.logged("deny", api, 80).Reason, "limit")
		h.sandbox("--allow-private", api).reaches(api, 80)
		for _, conn := range open {
			wantEcho(t, conn, "ping\n")
			conn.Close()
		}
		eventually(t, "room for a connection", func() bool {
			_, err := s.dial(api, 80)
			return err == nil
		})
	})
}

func TestHeldConnectionsAreBounded(t *testing.T) {
	const flood, bound = 6000, 4096 + 100
	eachWayAlone(t, tunWays, func(t *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api, "--allow", lab.SilentIP+":80")
		working := s.connect(api, 80)
		silent := &unix.SockaddrInet4{Addr: netip.MustParseAddr(lab.SilentIP).As4(), Port: 80}
		_, err := lab.Within(s.net, func() (int, error) {
			for i := range flood {
				fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
				if err != nil {
					return i, err
				}
				t.Cleanup(func() { unix.Close(fd) })
				if err := unix.Connect(fd, silent); !errors.Is(err, unix.EINPROGRESS) {
					return i, fmt.Errorf("connect: %w", err)
				}
			}
			return flood, nil
		})
		check(t, err)
		eventually(t, "the flood to be held", func() bool { return s.descriptors() > 4000 })
		wantEcho(t, working, "ping\n")
		h.sandbox("--allow-private", api).reaches(api, 80)
		if descriptors, megabytes := s.descriptors(), s.megabytes(); descriptors > bound || megabytes >= 150 {
			t.Errorf("the supervisor has %d descriptors and %d MB", descriptors, megabytes)
		}
		s.wait().ok()
	})
}

func TestNamesAreBounded(t *testing.T) {
	const bound = 1 << 16
	eachWay(t, []way{shortcut}, func(t *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api)
		first := s.lookup("first.example.com")
		var queries []byte
		for i := range bound - 1 {
			query, err := new(dns.Msg).SetQuestion(fmt.Sprintf("n%d.example.com.", i), dns.TypeA).Pack()
			check(t, err)
			queries = append(append(queries, 0, byte(len(query))), query...)
		}
		conn, err := s.dialTCP(sandboxResolver)
		check(t, err)
		_, err = converse(conn, queries)
		check(t, err)
		wantEqual(t, "the address of the name past the limit", s.lookup(api), first)
		s.reaches(api, 80)
	})
}
