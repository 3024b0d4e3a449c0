package lab

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// DNS is a resolver that knows the names it is told and records every query.
type DNS struct {
	socket net.PacketConn
	done   chan struct{}

	mu      sync.Mutex
	names   map[string][]netip.Addr
	queries []Query
}

// Query is one question. Its name is as it was sent, less the final dot.
type Query struct{ Name, Type string }

// ServeDNS serves UDP port 53 of one of the machine's addresses.
func ServeDNS(m *Machine, ip string) (*DNS, error) {
	socket, err := m.ListenPacket("udp", net.JoinHostPort(ip, "53"))
	if err != nil {
		return nil, err
	}
	d := &DNS{socket: socket, done: make(chan struct{}), names: map[string][]netip.Addr{}}
	go func() {
		defer close(d.done)
		_ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(d.answer)) // fails only when closed
	}()
	return d, nil
}

// Set gives a name its addresses, in place of any that it had.
func (d *DNS) Set(name string, ips ...string) {
	addresses := make([]netip.Addr, len(ips))
	for i, ip := range ips {
		addresses[i] = netip.MustParseAddr(ip)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.names[dns.CanonicalName(name)] = addresses
}

// Queries lists the questions so far.
func (d *DNS) Queries() []Query {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.queries)
}

// Close stops the server.
func (d *DNS) Close() {
	d.socket.Close()
	<-d.done
}

func (d *DNS) answer(w dns.ResponseWriter, request *dns.Msg) {
	q := request.Question[0]
	d.mu.Lock()
	d.queries = append(d.queries, Query{strings.TrimSuffix(q.Name, "."), dns.Type(q.Qtype).String()})
	addresses, known := d.names[dns.CanonicalName(q.Name)]
	d.mu.Unlock()

	reply := new(dns.Msg).SetReply(request)
	reply.Authoritative, reply.RecursionAvailable = true, true
	if !known {
		reply.Rcode = dns.RcodeNameError
	}
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: 60}
	for _, address := range addresses {
		switch {
		case q.Qtype == dns.TypeA && address.Is4():
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: address.AsSlice()})
		case q.Qtype == dns.TypeAAAA && address.Is6():
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: address.AsSlice()})
		}
	}
	_ = w.WriteMsg(reply) // the client asks again
}
