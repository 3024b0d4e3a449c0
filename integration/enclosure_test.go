package integration

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"sandboxd/integration/lab"
)

func TestGateIsTheOnlyWayOutWhateverTheProxyVariables(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.need("curl")
		h.nameSites()
		allowed, denied := h.serveHTTP(lab.FarIP, 80, hello), h.serveHTTP(lab.OtherFarIP, 80, hello)
		h.DNS.Set(other, lab.OtherFarIP)
		h.env = append(h.env, "http_proxy=http://"+lab.OtherFarIP+":80", "ALL_PROXY=http://"+lab.OtherFarIP+":80")
		h.sh(`
			for target in `+other+` `+lab.OtherFarIP+`; do
				curl -fsS http://$target/ && exit 1
				curl -fsS --noproxy '*' http://$target/ && exit 1
				curl -fsS --proxy "$SANDBOXD_SOCKS" http://$target/ && exit 1
				curl -fsS --proxy http://$target:80 http://`+api+`/ && exit 1
			done
			curl -fsS http://`+api+`/`, "--allow-private", api).prints(greeting)
		denied.wantAccepts(0)
		wantEqual(t, "allowed connections", allowed.accepts(), 1)
	})
}

func TestUDPIsRejectedAtOnce(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		h.site(443, echo)
		server, err := h.Far.ListenPacket("udp", ":443")
		check(t, err)
		defer server.Close()
		s := h.sandbox("--allow-private", api+":*", "--allow", lab.FarIP+":*,["+lab.FarIPv6+"]:*")
		s.reaches(api, 443)
		targets := []string{lab.FarIP, lab.FarIPv6}
		if h.way != proxyEnv {
			targets = append(targets, s.lookup(api))
		}
		for _, ip := range targets {
			if err := exchange(s, "udp", hostPort(ip, 443), "from inside"); err == nil || os.IsTimeout(err) {
				t.Errorf("UDP to %s: %v; want a rejection", ip, err)
			}
		}
		wantFirstPacket(t, h, server, "udp", hostPort(lab.FarIP, 443))
	})
}

func TestOtherProtocolsAreRejectedAtOnce(t *testing.T) {
	const (
		experimental = "ip4:253"
		echoRequest  = "\x08\x00\xf7\xff\x00\x00\x00\x00"
	)
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		server, err := h.Far.ListenPacket(experimental, lab.FarIP)
		check(t, err)
		defer server.Close()
		pings, err := h.Far.ListenPacket("ip4:icmp", lab.FarIP)
		check(t, err)
		defer pings.Close()
		s := h.sandbox("--allow", lab.FarIP+":*")
		for network, payload := range map[string]string{experimental: "from inside", "ip4:icmp": echoRequest} {
			if err := exchange(s, network, lab.FarIP, payload); err == nil || os.IsTimeout(err) {
				t.Errorf("%s: %v; want a rejection", network, err)
			}
		}
		wantFirstPacket(t, h, server, experimental, lab.FarIP)
		wantFirstPacket(t, h, pings, "ip4:icmp", lab.FarIP)
	})
}

// exchange sends one packet from inside and waits for an answer.
func exchange(s *sandbox, network, address, payload string) error {
	conn, err := s.Dial(network, address)
	if err == nil {
		_, err = conn.Write([]byte(payload))
	}
	if err == nil {
		_, err = conn.Read(make([]byte, 1500))
	}
	return err
}

// wantFirstPacket sends a control from the host, which must be the first to arrive.
func wantFirstPacket(t *testing.T, h *host, server net.PacketConn, network, address string) {
	t.Helper()
	const control = "\x00\x00 from the host"
	conn, err := h.Host.Dial(network, address)
	check(t, err)
	defer conn.Close()
	send(t, conn, control)
	check(t, server.SetDeadline(time.Now().Add(patience)))
	packet := make([]byte, 1500)
	n, _, err := server.ReadFrom(packet)
	check(t, err)
	wantEqual(t, "first packet", string(packet[:n]), control)
}

func TestHostsOwnAddressesAreOutOfReach(t *testing.T) {
	eachWay(t, allWays, func(_ *testing.T, h *host) {
		var servers []*mock
		s := h.sandbox("--allow", "*:*")
		for _, ip := range []string{"127.0.0.1", "127.0.0.2", "::1", lab.HostIP, lab.HostIPv6} {
			servers = append(servers, h.serve(ip, 8080, echo))
			s.cannotReach(ip, 8080)
		}
		s.cannotReach("0.0.0.0", 8080)
		s.cannotReach("localhost", 8080)
		s.cannotReach("::ffff:127.0.0.1", 8080)
		for _, server := range servers {
			server.wantAccepts(0)
		}
		h.sandbox("--allow", lab.HostIP+":8080").reaches(lab.HostIP, 8080)
	})
}

func TestNothingInsideIsVisibleOutside(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		s, neighbour := h.sandbox(), h.sandbox("--allow", "*:*")
		listener, err := s.net.Listen("tcp", ":8080")
		check(t, err)
		defer listener.Close()
		_, err = s.Dial("tcp", "127.0.0.1:8080")
		check(t, err)

		for _, address := range []string{"127.0.0.1:8080", lab.HostIP + ":8080", s.proxy("SANDBOXD_SOCKS").Host} {
			if _, err := h.Host.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("from the host to %s: %v; want refused", address, err)
			}
		}
		neighbour.cannotReach("127.0.0.1", 8080)
	})
}

// The listeners that carry a sandbox's traffic are in its own network.
func TestSupervisorsListenersLeadNowhereWhenDialledDirectly(t *testing.T) {
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		server := h.site(80, echo)
		s := h.sandbox("--allow-private", api)
		held := s.connect(api, 80)
		listeners := s.listeners()
		if len(listeners) < 3 {
			t.Fatalf("want the resolver, the proxy and the data path among %v", listeners)
		}
		for _, address := range listeners {
			conn, err := s.dialTCP(address.String())
			if err != nil {
				continue
			}
			_, _ = conn.Write([]byte("stray\n")) // it may already be cut
			_ = conn.CloseWrite()
			if _, err := conn.Read(make([]byte, 64)); os.IsTimeout(err) {
				t.Errorf("%s kept a stray connection", address)
			}
		}
		wantEcho(t, held, "ping\n")
		server.wantAccepts(1)
		wantEqual(t, "received", server.received(), "ping\n")
	})
}

func (s *sandbox) listeners() []netip.AddrPort {
	s.t.Helper()
	sockets, err := lab.Within(s.net, func() ([]*netlink.Socket, error) { return netlink.SocketDiagTCP(syscall.AF_INET) })
	check(s.t, err)
	var addresses []netip.AddrPort
	for _, socket := range sockets {
		if socket.State == netlink.TCP_LISTEN {
			addresses = append(addresses, netip.AddrPortFrom(netip.MustParseAddr(socket.ID.Source.String()), socket.ID.SourcePort))
		}
	}
	return addresses
}
