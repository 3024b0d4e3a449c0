package console

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

func TestCookiesAreHiddenFromScriptsOtherSitesAndPlainHTTP(t *testing.T) {
	for url, want := range map[string]string{
		"http://localhost:7420":    `^sandboxd_login=\w{26}; Path=/; Max-Age=604800; HttpOnly; SameSite=Lax$`,
		"https://hub.example.test": `^__Host-sandboxd_login=\w{26}; Path=/; Max-Age=604800; HttpOnly; Secure; SameSite=Lax$`,
	} {
		t.Run(url[:5], func(t *testing.T) {
			owner := siteAt(t, url).owner()
			if got := owner.signIn(owner.Email, password).header.Get("Set-Cookie"); !regexp.MustCompile(want).MatchString(got) {
				t.Error(got)
			}
		})
	}
}

func TestOnLoopbackTheConsoleHasAHostNameOfItsOwn(t *testing.T) {
	for url, want := range map[string]string{
		"http://127.0.0.1:7420": `^http://hub-\w{16}\.localhost:7420$`, "https://localhost": `^https://hub-\w{16}\.localhost$`,
		"http://[::1]:1": `\.localhost:1$`, "http://127.0.0.10:1": `//127.0.0.10:1$`, "https://localhost.example.test": `//localhost.example.test$`,
	} {
		if got := OriginOf(store.Hub{Address: hubapi.Address{URL: url}}); !regexp.MustCompile(want).MatchString(string(got)) {
			t.Errorf("%s: %s", url, got)
		}
	}
	s := newSite(t)
	if s.origin == OriginOf(store.Hub{Address: s.Hub.Address}) {
		t.Error("the name does not depend on the hub's key")
	}
	owner := s.owner()
	for _, host := range []string{"127.0.0.1:7420", "localhost:7420", "rebound.example.test:7420"} {
		r := owner.request("GET", "/people?a=b", nil)
		r.Host = host
		if got := owner.send(r).done().header.Get("Location"); got != string(s.origin)+"/people?a=b" {
			t.Errorf("%s leads to %s", host, got)
		}
	}
}

func TestSigningInLeadsOnlyIntoTheConsole(t *testing.T) {
	s := newSite(t)
	owner := s.owner()
	s.stranger().get(s.stranger().get("/changes?before=3").done().header.Get("Location")).want(http.StatusOK, `value="/changes?before=3"`)
	for next, want := range map[string]string{"/changes?before=3": "/changes?before=3", "https://example.test": "/", "@example.test": "/", "//example.test": "//example.test"} {
		if got := owner.post("/login", "email", owner.Email, "password", password, "next", next).header.Get("Location"); got != string(s.origin)+want {
			t.Errorf("%s leads to %s", next, got)
		}
	}
}

// Neither handler looks at its context, and the download is never read.
func TestLiveRequestsEndWithTheRightToThem(t *testing.T) {
	for name, revoke := range map[string]func(owner, v *visitor){
		"removed":           func(owner, v *visitor) { owner.post("/people/"+v.ID+"/remove", "confirm", v.Email).done() },
		"demoted":           func(owner, v *visitor) { owner.post("/people/"+v.ID+"/role", "role", "viewer").done() },
		"signed out":        func(owner, v *visitor) { owner.post("/people/" + v.ID + "/logout").done() },
		"expired":           func(_, v *visitor) { v.site.advance(8 * 24 * time.Hour) },
		"workspace deleted": func(owner, _ *visitor) { owner.post("/w/lab/delete", "confirm", "lab").done() },
		"hub stopped":       func(_, v *visitor) { v.site.stop() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			var live sync.WaitGroup
			live.Add(2)
			s.mux.Handle("GET /w/{workspace}/live", s.guard(route{role: store.Viewer, serve: func(r *request) error {
				defer live.Done()
				if !websocket.IsWebSocketUpgrade(r.Request) {
					for chunk, err := make([]byte, 1<<16), error(nil); err == nil; {
						_, err = r.w.Write(chunk)
					}
					return nil
				}
				socket := must(new(websocket.Upgrader).Upgrade(r.w, r.Request, nil))
				for kind, data, err := socket.ReadMessage(); err == nil; kind, data, err = socket.ReadMessage() {
					_ = socket.WriteMessage(kind, data)
				}
				return nil
			}}))
			owner := s.owner()
			owner.post("/workspaces", "workspace", "lab").done()
			v := owner.invite("member", store.Member)
			r := v.request("GET", "/w/lab/live", nil)
			defer v.open(r).Body.Close()
			socket, response, err := (&websocket.Dialer{NetDialContext: s.dial}).Dial("ws://"+s.origin.host()+"/w/lab/live", r.Header)
			check(t, err)
			defer response.Body.Close()
			defer socket.Close()
			for start := time.Now(); time.Since(start) < 3*recheckInterval/2; time.Sleep(recheckInterval / 5) { // it outlasts a check
				check(t, socket.WriteMessage(websocket.TextMessage, []byte("echo")))
				_, _, err = socket.ReadMessage()
				check(t, err)
			}

			revoke(owner, v)
			ended := make(chan struct{})
			go func() { live.Wait(); close(ended) }()
			select {
			case <-ended:
			case <-time.After(2 * time.Second):
				t.Error("a request goes on after 2 seconds")
			}
		})
	}
}

func TestASlowFormCannotOutlastARole(t *testing.T) {
	s := newSite(t)
	owner := s.owner()
	admin := owner.invite("admin", store.Admin)
	body, typing := io.Pipe()
	r, got := admin.request("POST", "/w/default/policy", body), make(chan answer)
	r.Header.Set("Expect", "100-continue") // so the body is read only once the role has been checked
	s.server.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Minute
	go func() { got <- admin.send(r) }()
	must(io.Copy(typing, strings.NewReader("version=0&deny=")))
	owner.post("/people/"+admin.ID+"/role", "role", "viewer").done()
	must(io.WriteString(typing, "example.com"))
	typing.Close()
	(<-got).want(http.StatusForbidden)
}
