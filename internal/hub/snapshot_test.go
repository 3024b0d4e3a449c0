package hub

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
	"sandboxd/relay"
)

func TestAChangeIsSeenByItsCallerAtOnceAndThenByAll(t *testing.T) {
	h, ctx := startHub(t, Config{}), t.Context()
	a, b := h.join("a"), h.join("b")
	for i := range 20 {
		host := fmt.Sprint("Api", i, ".Internal.")
		a.offer("API", host)
		if _, ok := a.snapshot.Load().Resolve(must(hubapi.CanonicalHost(host))); !ok {
			t.Fatalf("the caller does not see %s", host)
		}
	}
	want := hubapi.Service{Name: "api", Machine: a.id, Host: "127.0.0.1", Port: 8080, Protocol: "tcp"}
	b.sees("the service", func(s *hubapi.Snapshot) bool {
		got, _ := s.Resolve("api19.internal")
		return got == want
	})
	check(t, b.RenameMachine(ctx, "a", "Z"))
	if m, _ := b.snapshot.Load().Machine("z"); m.ID != a.id || !m.Key.Equal(a.dialer.Key.Public()) || !m.Online || m.Release != "1.2.3" {
		t.Fatalf("%+v", m)
	}
	check(t, b.DeleteVirtualHost(ctx, "API0.internal"))
	if s := b.snapshot.Load(); len(s.VirtualHosts) != 19 {
		t.Fatal(s.VirtualHosts)
	}
	check(t, b.DeleteService(ctx, "api"))
	if s := b.snapshot.Load(); len(s.Services)+len(s.VirtualHosts) != 0 {
		t.Fatalf("%+v", s)
	}
}

func TestBadChangesAreRefusedAndChangeNothing(t *testing.T) {
	h, ctx := startHub(t, Config{}), t.Context()
	a, b := h.join("a"), h.join("b")
	a.offer("api", "api.internal")
	b.offer("web")
	before := must(h.host.Revisions(ctx))
	for code, errs := range map[hubapi.Code][]error{
		hubapi.CodeTaken: {
			b.RegisterService(ctx, hubapi.Service{Name: "Api", Port: 1}),
			b.AddVirtualHost(ctx, "API.internal", "web"),
			b.RenameMachine(ctx, "b", "A"),
		},
		hubapi.CodeInvalid: {
			b.RegisterService(ctx, hubapi.Service{Name: "x", Port: 1, Machine: a.id}),
			b.RegisterService(ctx, hubapi.Service{Name: "x"}),
			b.RegisterService(ctx, hubapi.Service{Name: "x", Port: 1, Protocol: "udp"}),
			b.RegisterService(ctx, hubapi.Service{Name: "x", Port: 1, Host: "a b"}),
			b.RegisterService(ctx, hubapi.Service{Name: "x", Port: 1, Agent: "a\n"}),
			b.AddVirtualHost(ctx, "*.internal", "web"),
			b.AddVirtualHost(ctx, "127.1", "web"),
			b.AddVirtualHost(ctx, strings.Repeat("a", 1<<16), "web"),
			b.RenameMachine(ctx, "b", a.id),
			b.DeleteMachine(ctx, ""),
		},
		hubapi.CodeNotFound: {b.AddVirtualHost(ctx, "x.internal", "x"), b.DeleteService(ctx, "x"), b.DeleteMachine(ctx, "x")},
	} {
		for i, err := range errs {
			if hubapi.CodeOf(err) != code {
				t.Errorf("%s %d: %v", code, i, err)
			}
		}
	}
	if after := must(h.host.Revisions(ctx)); fmt.Sprint(after) != fmt.Sprint(before) {
		t.Fatal(before, after)
	}
}

func TestSnapshotsAreResent(t *testing.T) {
	m := startHub(t, Config{resend: 5 * time.Millisecond}).join("a")
	revision := m.snapshot.Load().Revision
	eventually(t, "resends", func() bool { return m.snapshots.Load() > 3 })
	if m.snapshot.Load().Revision != revision {
		t.Fatal("those were changes")
	}
}

func TestAMachineThatReadsNothingHoldsUpNobody(t *testing.T) {
	h := startHub(t, Config{resend: time.Millisecond, farewell: farewell})
	actor := store.Actor{Workspace: h.workspace("default").ID, Machine: h.enroll("default", "owner").Machine}
	must(h.host.RegisterService(t.Context(), actor, hubapi.Service{Name: "api", Port: 1}))
	for i := range 30 {
		must(h.host.AddVirtualHost(t.Context(), actor,
			hubapi.VirtualHost{Host: fmt.Sprint(strings.Repeat("long.", 48), "h", i), Service: "api"}))
	}
	link := must(h.enroll("default", "stuck").Dial(t.Context())).Link()
	defer link.Close()
	go link.Serve(func(*relay.Stream) {}) //nolint:errcheck // it ends with the link
	check(t, hubapi.Write(must(link.Open(nil)), hubapi.Request{Watch: true}))
	eventually(t, "its window fills", func() bool {
		before := link.Stats().Received
		time.Sleep(50 * time.Millisecond)
		return before > 32<<10 && link.Stats().Received == before
	})
	a := h.join("a")
	check(t, a.DeleteMachine(t.Context(), "stuck"))
	eventually(t, "it is cut off", func() bool { return link.Err() != nil })
}
