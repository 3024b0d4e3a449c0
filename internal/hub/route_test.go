package hub

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"runtime"
	"syscall"
	"testing"
	"time"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
	"sandboxd/relay"
)

const publicURL = "https://hub.example.test"

func online(name string, want bool) func(*hubapi.Snapshot) bool {
	return func(s *hubapi.Snapshot) bool {
		m, ok := s.Machine(name)
		return ok && m.Online == want
	}
}

func TestStreamsCarryExactBytesAndAHalfClose(t *testing.T) {
	h := startHub(t, Config{PublicURL: publicURL})
	a, b := h.join("a"), h.join("b")
	s := must(a.call(b.id))
	defer s.Close()
	sent := make([]byte, 4<<20)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = s.Write(sent)
		_ = s.CloseWrite()
	}()
	if got := must(io.ReadAll(s)); !bytes.Equal(got, sent) {
		t.Fatalf("got %d other bytes", len(got))
	}
}

func TestOfflineUnknownAndForeignMachinesAreRefusedAlike(t *testing.T) {
	h := startHub(t, Config{})
	a, away := h.join("a"), h.join("away")
	foreign := connect(t, h.enroll("other", "b"))
	must(a.call(away.id)).Close()
	away.Close()
	a.sees("offline", online("away", false))
	for _, id := range []string{away.id, foreign.id, hubapi.NewMachineID(), "b"} {
		if _, err := a.call(id); !errors.Is(err, syscall.EHOSTUNREACH) || !bytes.Contains([]byte(err.Error()), []byte("offline")) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestWorkspacesCannotSeeOrChangeEachOther(t *testing.T) {
	h, ctx := startHub(t, Config{}), t.Context()
	a, foreign := h.join("a"), connect(t, h.enroll("other", "b"))
	a.offer("api", "api.internal")
	for _, err := range []error{
		foreign.DeleteMachine(ctx, a.id), foreign.RenameMachine(ctx, a.id, "x"), foreign.DeleteService(ctx, "api"),
		foreign.DeleteVirtualHost(ctx, "api.internal"), foreign.AddVirtualHost(ctx, "x.internal", "api"),
	} {
		wantCode(t, err, hubapi.CodeNotFound)
	}
	_, err := foreign.Token(ctx, "api", "")
	wantCode(t, err, hubapi.CodeNotFound)
	foreign.offer("api", "api.internal")
	if s := foreign.snapshot.Load(); len(s.Machines) != 1 || len(s.Services) != 1 || s.Services[0].Machine != foreign.id {
		t.Fatalf("the other workspace sees %+v", s)
	}

	key := h.key("other")
	key.Workspace = "default"
	_, _ = h.enrollAs(key, newIdentity(), "intruder")
	if h.workspace("default").Machines != 1 || h.workspace("other").Machines != 2 {
		t.Fatal("the workspace did not come from the key's secret")
	}
}

func TestNewestUplinkWinsAtOnceAndNothingLeaks(t *testing.T) {
	h := startHub(t, Config{})
	a, b := h.join("a"), h.join("b")
	before := runtime.NumGoroutine()
	for range 200 {
		old, held := b, must(a.call(b.id))
		b = connect(t, old.dialer)
		must(a.call(b.id)).Close()
		wantCode(t, old.ended(), hubapi.CodeReplaced)
		if _, err := io.ReadAll(held); err == nil {
			t.Fatal("a stream of the old uplink ended cleanly")
		}
		held.Close()
	}
	eventually(t, "goroutines return", func() bool { return runtime.NumGoroutine() <= before+2 })
	a.offer("barrier")
	if !online("b", true)(a.snapshot.Load()) {
		t.Fatal("an old uplink's end marked the machine offline")
	}
}

func TestDeletingAMachineEndsItsStreamsAndTellsItToLeave(t *testing.T) {
	for name, remove := range map[string]func(h *testHub, a, b *machine) error{
		"by a member": func(h *testHub, a, _ *machine) error { return a.DeleteMachine(h.t.Context(), "B") },
		"by itself":   func(h *testHub, _, b *machine) error { return b.DeleteMachine(h.t.Context(), b.id) },
		"in the database": func(h *testHub, _, _ *machine) error {
			_, err := h.host.DeleteMachine(h.t.Context(), store.Actor{Workspace: h.workspace("default").ID}, "b")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := startHub(t, Config{})
			a, b, c := h.join("a"), h.join("b"), h.join("c")
			b.offer("api", "api.internal")
			to, from, bystander := must(a.call(b.id)), must(b.call(a.id)), must(a.call(c.id))
			check(t, remove(h, a, b))
			for _, s := range []*relay.Stream{to, from} {
				if _, err := io.ReadAll(s); !errors.Is(err, syscall.ECONNRESET) {
					t.Errorf("a stream ended with %v", err)
				}
			}
			wantCode(t, b.ended(), hubapi.CodeRevoked)
			eventually(t, "the far end fails too", func() bool { return a.broken.Load() == 1 })
			a.sees("no trace", func(s *hubapi.Snapshot) bool {
				return len(s.Machines) == 2 && len(s.Services)+len(s.VirtualHosts) == 0
			})
			check(t, bystander.CloseWrite())
			must(io.ReadAll(bystander))
		})
	}
}

func TestRevocationCutsAMachineThatDoesNotCooperate(t *testing.T) {
	h := startHub(t, Config{farewell: farewell})
	a, d := h.join("a"), h.enroll("default", "b")
	link := must(d.Dial(t.Context())).Link()
	defer link.Close()
	go link.Serve(func(*relay.Stream) {}) //nolint:errcheck // it never watches, so it never hangs up
	s := must(link.Open([]byte(a.id)))
	must(s.Read(make([]byte, 1)))
	check(t, a.DeleteMachine(t.Context(), "b"))
	eventually(t, "the stream and link end", func() bool { return a.broken.Load() == 1 && link.Err() != nil })
}

func TestAMachineDeletedWhileOfflineLearnsItAfterARestart(t *testing.T) {
	h := startHub(t, Config{PublicURL: publicURL})
	a, b := h.join("a"), h.enroll("default", "b")
	check(t, a.DeleteMachine(t.Context(), "b"))
	h.stop()
	wantCode(t, a.ended(), hubapi.CodeUnavailable)

	h = startHub(t, Config{Database: h.config.Database})
	a.dialer.DialContext, b.DialContext = h.dial, h.dial
	connect(t, a.dialer)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	wantCode(t, b.Keep(ctx, func(*hubapi.Uplink) error { return errors.New("connected") },
		func(err error) { t.Error(err) }), hubapi.CodeRevoked)
}

func TestDeletingAWorkspaceRevokesItsMachines(t *testing.T) {
	h := startHub(t, Config{})
	m, w := connect(t, h.enroll("other", "a")), h.workspace("other")
	wantCode(t, h.host.DeleteWorkspace(t.Context(), w, false), hubapi.CodeInvalid)
	wantCode(t, h.host.DeleteWorkspace(t.Context(), h.workspace("default"), true), hubapi.CodeInvalid)
	check(t, h.host.DeleteWorkspace(t.Context(), w, true))
	wantCode(t, m.ended(), hubapi.CodeRevoked)
	_, err := m.dialer.Dial(t.Context())
	wantCode(t, err, hubapi.CodeRevoked)
}

func TestKeepReturnsAfterTheHubRestarts(t *testing.T) {
	h := startHub(t, Config{})
	d := h.enroll("default", "a")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	seen, done := make(chan struct{}, 16), make(chan error)
	go func() {
		done <- d.Keep(ctx, func(u *hubapi.Uplink) error {
			return u.Serve(hubapi.Handler{Snapshot: func(*hubapi.Snapshot) { seen <- struct{}{} }})
		}, func(error) {})
	}()
	eventually(t, "first uplink", func() bool { return len(seen) == 1 })
	h.stop()
	startHub(t, Config{Database: h.config.Database, Listen: h.listener.Addr().String()})
	eventually(t, "second uplink", func() bool { return len(seen) >= 2 })
	cancel()
	<-done
}

func TestBadMessagesEndOnlyTheirOwnUplink(t *testing.T) {
	h := startHub(t, Config{})
	a := h.join("a")
	for _, bad := range []string{"\xff\xff\xff\xff", "\x00\x00\x00\x03{{{"} {
		m := connect(t, h.enroll("default", rand.Text()))
		must(must(m.Link().Open(nil)).Write([]byte(bad)))
		wantCode(t, m.ended(), hubapi.CodeInvalid)
	}
	s := must(a.Link().Open(nil))
	_ = s.SetDeadline(time.Now().Add(patience))
	must(s.Write([]byte("\x00\x00\x00\x0b{\"later\":1}")))
	wantCode(t, must(hubapi.Read[hubapi.Reply](s, hubapi.MaxRequest)).Error, hubapi.CodeVersion)
	a.offer("api")
}
