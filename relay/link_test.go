package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"testing"
	"time"
)

// brisk leaves a loaded machine time to answer.
var brisk = Config{Ping: 50 * time.Millisecond, Timeout: 1500 * time.Millisecond}

func TestBothEndsNoticeASilentLink(t *testing.T) {
	t.Parallel()
	var f faults
	client, server := newServer(t, brisk).connect(&f)
	near, far := must(client.Open(nil)), receive(t, streams(t, server))
	f.stalled.Store(true)
	for _, s := range []*Stream{near, far} {
		_, err := io.ReadAll(s)
		wantError(t, err, ErrSilent)
	}
}

func TestPingsKeepAnIdleLinkUp(t *testing.T) {
	t.Parallel()
	client, server := newServer(t, brisk).connect(nil)
	serve(t, server, func(s *Stream) { echo(s) })
	s := must(client.Open(nil))
	eventually(t, "the link has outlived its time-out", func() bool { return client.age() > 3*brisk.Timeout/2 })
	roundTrip(t, s)
}

func TestALinkTooFullForPingsStaysUp(t *testing.T) {
	t.Parallel()
	var f faults
	client, server := newServer(t, brisk).connect(&f)
	s, sent := must(client.Open(nil)), noise(120<<10)
	far := receive(t, streams(t, server))
	f.pace.Store(int64(brisk.Timeout / 28)) // one frame takes longer than the time-out
	go func() {
		_, _ = s.Write(sent)
		s.Close()
	}()
	wantAll(t, far, sent)
}

func TestAStalledLinkResumesExactlyAndKeepsDeadlinesMeanwhile(t *testing.T) {
	var f faults
	client, server := newServer(t, Config{}).connect(&f)
	s, sent := must(client.Open(nil)), noise(1<<20)
	far := receive(t, streams(t, server))
	f.stalled.Store(true)
	_ = s.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
	n, err := s.Write(sent)
	wantError(t, err, os.ErrDeadlineExceeded)
	f.stalled.Store(false)
	go func() {
		_ = s.SetWriteDeadline(time.Time{})
		must(s.Write(sent[n:]))
		s.Close()
	}()
	wantAll(t, far, sent)
}

func TestKeepReconnectsUntilToldToGiveUp(t *testing.T) {
	s := newServer(t, Config{})
	d := s.dialer(nil)
	d.MinRetry, d.MaxRetry = time.Millisecond, time.Millisecond
	links, enough := 0, errors.New("enough")
	err := d.Keep(t.Context(), func(l *Link) error {
		links++
		receive(t, s.links).Close()
		return l.Serve(nil)
	}, func(err error) error {
		if wantError(t, err, ErrLinkDown); links == 20 {
			return enough
		}
		return nil
	})
	wantError(t, err, enough)
}

func TestCancellingEndsADialThatGetsNoAnswer(t *testing.T) {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(10*time.Millisecond, cancel)
	_, err := (&Dialer{URL: "http://" + ln.Addr().String(), Config: Config{Timeout: time.Hour}}).Dial(ctx)
	wantError(t, err, context.Canceled)
}

func TestAnHTTPRefusalReachesTheCaller(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "unknown "+r.Header.Get("Machine"), http.StatusForbidden)
	}))
	defer s.Close()
	header := func(context.Context) (http.Header, error) { return http.Header{"Machine": {"m1"}}, nil }
	_, err := (&Dialer{URL: s.URL, Header: header}).Dial(t.Context())
	if e, ok := errors.AsType[*HTTPError](err); !ok || e.Status != http.StatusForbidden || string(e.Body) != "unknown m1\n" {
		t.Errorf("got %v", err)
	}
}

func TestAnotherVersionHasItsOwnErrorOnBothEnds(t *testing.T) {
	want := VersionError{Version, 99}
	request, answer := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set(versionHeader, "99")
	_, err := Accept(answer, request, Config{})
	if e, ok := errors.AsType[*VersionError](err); !ok || *e != want || answer.Header().Get(versionHeader) != "1" {
		t.Errorf("the server got %v, and answered %v", err, answer.Header())
	}
	newer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(versionHeader, "99")
		w.WriteHeader(answer.Code)
	}))
	defer newer.Close()
	_, err = (&Dialer{URL: newer.URL}).Dial(t.Context())
	if e, ok := errors.AsType[*VersionError](err); !ok || *e != want {
		t.Errorf("the client got %v", err)
	}
}

func TestALinkWorksBehindAReverseProxy(t *testing.T) {
	s := newServer(t, Config{})
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(s.URL)))
	proxy.Transport = s.Client().Transport
	front := httptest.NewServer(proxy)
	defer front.Close()
	client := must((&Dialer{URL: front.URL}).Dial(t.Context()))
	defer client.Close()
	serve(t, receive(t, s.links), func(s *Stream) { echo(s) })
	roundTrip(t, must(client.Open(nil)))
}

func TestByDefaultSilenceIsNoticedWithinHalfAMinute(t *testing.T) {
	if c := (Config{}).withDefaults(); c.Timeout >= 30*time.Second || 2*c.Ping >= c.Timeout {
		t.Errorf("a ping every %v, and a time-out of %v", c.Ping, c.Timeout)
	}
}
