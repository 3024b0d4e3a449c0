package dnspool

import (
	"context"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// serve runs p on loopback, and returns its address for "udp" and for "tcp".
func serve(t *testing.T, p *Pool) map[string]string {
	t.Helper()
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- p.Serve(t.Context(), udp, tcp) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return map[string]string{"udp": udp.LocalAddr().String(), "tcp": tcp.Addr().String()}
}

func ask(t *testing.T, network, server string, query *dns.Msg) *dns.Msg {
	t.Helper()
	reply, _, err := (&dns.Client{Net: network, Timeout: time.Minute}).Exchange(query, server)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func question(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

func TestEachKindOfQueryGetsItsAnswerOverUDPAndTCP(t *testing.T) {
	longest := strings.Repeat(strings.Repeat("x", 62)+".", 4)
	p := newPool(t, "10.9.0.0/16", 0)
	for network, server := range serve(t, p) {
		for _, c := range []struct {
			name  string
			qtype uint16
			rcode int
			want  string
		}{
			{"ExAmple.test.", dns.TypeA, dns.RcodeSuccess, "10.9.0.1"},
			{longest, dns.TypeA, dns.RcodeSuccess, "10.9.0.2"},
			{"1.0.9.10.IN-ADDR.arpa.", dns.TypePTR, dns.RcodeSuccess, "example.test."},
			{"2.0.9.10.in-addr.arpa.", dns.TypePTR, dns.RcodeSuccess, longest},
			{"1.0.0.127.in-addr.arpa.", dns.TypePTR, dns.RcodeSuccess, "localhost."},
			{"9.0.9.10.in-addr.arpa.", dns.TypePTR, dns.RcodeNameError, ""},
			{"01.0.9.10.in-addr.arpa.", dns.TypePTR, dns.RcodeNameError, ""},
			{"1.0.ip6.arpa.", dns.TypePTR, dns.RcodeNameError, ""},
			{"localhost.", dns.TypeA, dns.RcodeSuccess, "127.0.0.1"},
			{"app.LOCALHOST.", dns.TypeA, dns.RcodeSuccess, "127.0.0.1"},
			{"notlocalhost.", dns.TypeA, dns.RcodeSuccess, "10.9.0.3"},
			{"other.test.", dns.TypeAAAA, dns.RcodeSuccess, ""},
			{"other.test.", dns.TypeTXT, dns.RcodeSuccess, ""},
			{"other.test.", dns.TypeHTTPS, dns.RcodeSuccess, ""},
			{"other.test.", dns.TypeANY, dns.RcodeSuccess, ""},
			{".", dns.TypeNS, dns.RcodeSuccess, ""},
			{"a%b.test.", dns.TypeA, dns.RcodeNameError, ""},
			{`evil\.example.test.`, dns.TypeA, dns.RcodeNameError, ""},
			{`a\000b.test.`, dns.TypeA, dns.RcodeNameError, ""},
			{`a\013\010b.test.`, dns.TypeA, dns.RcodeNameError, ""},
			{`a\@b.test.`, dns.TypeA, dns.RcodeNameError, ""},
			{`\226\132\170.test.`, dns.TypeA, dns.RcodeNameError, ""},
		} {
			reply := ask(t, network, server, question(c.name, c.qtype))
			got := ""
			for _, record := range reply.Answer {
				got += dns.Field(record, 1)
			}
			if reply.Rcode != c.rcode || got != c.want || reply.Question[0].Name != c.name {
				t.Errorf("%s %s %s: got\n%s", network, dns.Type(c.qtype), c.name, reply)
			}
		}
	}
	if len(p.byName) != 3 {
		t.Errorf("only the three A answers should take an address: %v", p.byName)
	}
}

func TestOddMessagesGetTheirErrorCode(t *testing.T) {
	server := serve(t, newPool(t, "10.9.0.0/16", 0))["udp"]
	for want, spoil := range map[int]func(*dns.Msg){
		dns.RcodeNotImplemented: func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate },
		dns.RcodeFormatError:    func(m *dns.Msg) { m.Question = append(m.Question, m.Question...) },
		dns.RcodeRefused:        func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS },
		dns.RcodeBadVers:        func(m *dns.Msg) { m.SetEdns0(4096, false).IsEdns0().SetVersion(1) },
		dns.RcodeSuccess: func(m *dns.Msg) { // longer than plain DNS allows
			m.SetEdns0(4096, true).IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 900)}}
		},
	} {
		query := question("a.test.", dns.TypeA)
		spoil(query)
		if got := ask(t, "udp", server, query).Rcode; got != want {
			t.Errorf("got code %d, want %d", got, want)
		}
	}
}

func TestAPoolFullOfLiveConnectionsFailsNewNames(t *testing.T) {
	p := newPool(t, "10.9.0.0/16", 1)
	server := serve(t, p)["udp"]
	_, release, _ := p.Acquire(address(t, p, "a.test"))
	if reply := ask(t, "udp", server, question("b.test.", dns.TypeA)); reply.Rcode != dns.RcodeServerFailure {
		t.Errorf("got\n%s", reply)
	}
	release()
	if reply := ask(t, "udp", server, question("b.test.", dns.TypeA)); len(reply.Answer) != 1 {
		t.Errorf("got\n%s", reply)
	}
}

func TestGosResolverLooksUpBothWays(t *testing.T) {
	servers := serve(t, newPool(t, "10.9.0.0/16", 0))
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
		return net.Dial(network, servers[network])
	}}
	if got, err := resolver.LookupHost(t.Context(), "a.test."); !slices.Equal(got, []string{"10.9.0.1"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := resolver.LookupAddr(t.Context(), "10.9.0.1"); !slices.Equal(got, []string{"a.test."}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestSilentTCPClientsAreBoundedAndDoNotStopUDP(t *testing.T) {
	servers := serve(t, newPool(t, "10.9.0.0/16", 0))
	before := runtime.NumGoroutine()
	for range maxStreams + 50 {
		conn, err := net.Dial("tcp", servers["tcp"])
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	for range 50 {
		ask(t, "udp", servers["udp"], question("a.test.", dns.TypeA))
	}
	if grown := runtime.NumGoroutine() - before; grown > maxStreams+10 {
		t.Errorf("%d more goroutines", grown)
	}
}

func FuzzRespond(f *testing.F) {
	for _, query := range []*dns.Msg{
		question("a.test.", dns.TypeA),
		question(`a\.b.test.`, dns.TypeA).SetEdns0(1232, true),
		question("1.0.9.10.in-addr.arpa.", dns.TypePTR),
	} {
		wire, err := query.Pack()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(wire)
		f.Add(wire[:len(wire)-3])
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		p := newPool(t, "10.9.0.0/16", 0)
		packed := p.respond(wire)
		if packed == nil {
			return
		}
		var reply dns.Msg
		if err := reply.Unpack(packed); err != nil || len(packed) > dns.MinMsgSize || !reply.Response {
			t.Fatalf("a reply of %d bytes: %v", len(packed), err)
		}
		if p.respond(packed) != nil {
			t.Fatal("a reply was answered")
		}
		for name := range p.byName {
			if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }) {
				t.Fatalf("%q has an address", name)
			}
		}
	})
}
