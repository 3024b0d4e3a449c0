package gate

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestDeadAddressesCostLittleTime(t *testing.T) {
	const live = "93.184.216.99"
	for addrs, want := range map[string]time.Duration{
		live + " " + public6:                                  0,
		public6 + " " + public6b + " " + live:                 headStart,
		public4 + " " + live:                                  headStart,
		public4b + " " + live:                                 0, // fails at once
		public6 + " " + public6b + " " + public4 + " " + live: 3 * headStart,
	} {
		synctest.Test(t, func(t *testing.T) {
			g := New(Config{Dial: func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
				switch addr.Addr().String() {
				case live:
					c, _ := net.Pipe()
					return c, nil
				case public4b:
					return nil, syscall.ENETUNREACH
				}
				return dead(ctx, addr)
			}})
			defer g.Close()
			var list []netip.Addr
			for field := range strings.FieldsSeq(addrs) {
				list = append(list, netip.MustParseAddr(field))
			}
			began := time.Now()
			won := g.race(t.Context(), g.dial, list, 443)
			if took := time.Since(began); won.err != nil || won.addr.String() != live || took != want || took >= time.Second {
				t.Errorf("%s: %+v after %v, want %v", addrs, won, took, want)
			}
		})
	}
}

func TestTheNextConnectionStartsWithTheAddressThatWorked(t *testing.T) {
	w := newWorld(t, "allow a.test")
	w.zone["a.test."], w.special[public6] = public6+" "+public4, dead
	w.connect("a.test")
	if r := w.lastRecord(); r.Address != public4 {
		t.Errorf("logged %+v", r)
	}
	if addrs := w.resolver.answers["a.test"].addrs; len(addrs) != 2 || addrs[0].String() != public4 {
		t.Errorf("the order is now %v", addrs)
	}
}

func TestTheLoserOfARaceIsClosed(t *testing.T) {
	w := newWorld(t, "allow a.test")
	late, far := net.Pipe()
	must(t, far.SetDeadline(time.Now().Add(patient)))
	w.zone["a.test."] = public6 + " " + public4
	w.special[public6] = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
		<-ctx.Done()
		return late, nil
	}
	w.connect("a.test")
	if _, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
