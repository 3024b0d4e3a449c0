package integration

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	"sandboxd/integration/lab"
)

func TestDecisionIsLoggedAtOnceAndUsageAtTheEnd(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(80, func(c *mockConn) {
			_, _ = io.Copy(io.Discard, c) // the client judges the outcome
			_, _ = c.Write(noise(700_000, 1))
		})
		before := time.Now().Add(-time.Second)
		conn := h.sandbox("--name", "builder", "--allow-private", "*.example.com").connect(api, 80)
		records := h.log()
		if len(records) != 1 {
			t.Fatalf("want one record while the connection is open: %+v", records)
		}
		r := records[0]
		wantEqual(t, "decision", fmt.Sprintln(r.Agent, r.Verdict, r.Host, r.Port), "builder allow "+api+" 80\n")
		wantContains(t, r.Rule, "*.example.com")
		wantContains(t, r.Address, lab.FarIP)
		if r.Reason == "" || r.Time.Before(before) || r.Time.After(time.Now()) {
			t.Errorf("want a reason and the present time: %+v", r)
		}

		send(t, conn, string(noise(300_000, 2)))
		check(t, conn.CloseWrite())
		_, err := io.Copy(io.Discard, conn)
		check(t, err)
		end := h.awaitRecord("the end", func(r record) bool { return r.DurationMS != nil })
		wantEqual(t, "bytes sent", end.BytesSent, 300_000)
		wantEqual(t, "bytes received", end.BytesReceived, 700_000)
	})
}

func TestDecisionsSurviveAKilledSupervisor(t *testing.T) {
	eachWay(t, []way{socks}, func(_ *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api)
		s.connect(api, 80)
		s.cannotReach(other, 80)
		s.signal(syscall.SIGKILL)
		s.wait()
		h.logged("allow", api, 80)
		h.logged("deny", other, 80)
	})
}

func TestLogHoldsNoSecretAndNoControlCharacter(t *testing.T) {
	eachWay(t, []way{socks, proxyEnv}, func(t *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api, "--env", "API_TOKEN")
		wantEcho(t, s.connect(api, 80), "GET /?key="+canary+" HTTP/1.1\r\nHost: "+api+"\r\nAuthorization: "+canary+"\r\n\r\n")
		for _, name := range []string{"esc\x1bc.example.com", "line\n{\"verdict\":\"allow\"}", "c1\u009b\u202e.example.com"} {
			if _, err := s.dialSOCKS(s.proxy("SANDBOXD_SOCKS"), hostPort(name, 80)); err == nil {
				t.Errorf("connected to %q", name)
			}
		}
		password, _ := s.proxy("SANDBOXD_SOCKS").User.Password()
		summary := s.wait().stderr
		wantEqual(t, "denials", len(h.log("--denied")), 3)

		stored := h.exec("sh", "-c", `cat "$SANDBOXD_HOME"/state/log/*`).ok().stdout
		wantContains(t, stored, api)
		for _, text := range []string{summary, stored, h.sandboxd("log").ok().stdout, h.sandboxd("log", "--json").ok().stdout} {
			wantLacks(t, text, canary, password)
			if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("a control character in %q", text)
			}
		}
	})
}

func TestRepeatedDenialsAreCounted(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, socks}, func(t *testing.T, h *host) {
		const attempts = 200
		s := h.sandbox()
		for range attempts {
			s.cannotReach(api, 443)
		}
		wantContains(t, s.wait().stderr, fmt.Sprint(attempts))
		records, total := h.log("--denied"), 0
		for _, r := range records {
			total += r.Count
		}
		wantEqual(t, "attempts counted", total, attempts)
		if len(records) > attempts/10 {
			t.Errorf("%d records for one repeated denial", len(records))
		}
	})
}

func TestSandboxesShareTheLogWithoutLosingARecord(t *testing.T) {
	h := newHost(t)
	h.nameSites()
	h.serveHTTP(lab.FarIP, 80, hello)
	var running []*process
	for i := range 8 {
		running = append(running, h.start(h.runCommand("--name", fmt.Sprint("agent", i), "--allow-private", api, "--",
			"sh", "-c", "for i in 1 2 3; do probe get http://"+api+" && ! probe get http://n$i.example.com || exit; done")))
	}
	for _, p := range running {
		p.wait().ok()
	}
	for i := range running {
		verdicts := map[string]int{}
		for _, r := range h.log("--agent", fmt.Sprint("agent", i)) {
			verdicts[r.Verdict] += r.Count
		}
		wantEqual(t, "verdicts", fmt.Sprint(verdicts), "map[allow:3 deny:3]")
	}
}

func TestConnectionsAreDeniedWhileTheLogCannotBeWritten(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		server := h.site(80, echo)
		h.mountTmpfs(h.state, "1m")
		s := h.sandbox("--allow-private", api)
		free := h.fillDisk(h.state)
		s.cannotReach(api, 80)
		server.wantAccepts(0)
		free()
		s.reaches(api, 80)
		h.logged("allow", api, 80)
		wantContains(t, s.wait().stderr, "log")
	})
}

func TestRunEndsWithWhatWasDeniedAndTheFlagThatAllowsIt(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api)
		s.reaches(api, 80)
		wantLacks(t, s.wait().ok().stderr, "denied")

		s = h.sandbox("--allow-private", api)
		s.reaches(api, 80)
		s.cannotReach(other, 443)
		s.cannotReach("db.example.com", 5432)
		r := s.wait().ok()
		wantContains(t, r.stderr, "--allow "+other, "--allow db.example.com:5432")
		wantLacks(t, r.stderr, api)
		wantLacks(t, r.stdout, other)
	})
}

func TestSummaryIsShortAndQuietSilencesIt(t *testing.T) {
	eachWay(t, []way{socks}, func(t *testing.T, h *host) {
		s := h.sandbox()
		for i := range 200 {
			s.cannotReach(fmt.Sprintf("n%d.example.com", i), 443)
		}
		summary := s.wait().stderr
		wantContains(t, summary, "sandboxd log")
		if strings.Count(summary, "\n") > 25 {
			t.Errorf("want a summary that fits a screen:\n%s", summary)
		}

		s = h.sandbox("--quiet")
		s.cannotReach(api, 443)
		wantEqual(t, "stderr under --quiet", s.wait().stderr, "")
	})
}

func TestFloodRotatesAwayOnlyItsOwnDenials(t *testing.T) {
	eachWay(t, []way{proxyEnv}, func(t *testing.T, h *host) {
		h.site(80, echo)
		quiet := h.sandbox("--name", "quiet")
		quiet.cannotReach(other, 80)
		quiet.wait()

		s := h.sandbox("--name", "flood", "--allow-private", api)
		s.reaches(api, 80)
		s.cannotReach(api, 1)
		first, err := filepath.Glob(h.state + "/state/log/*")
		check(t, err)
		rotated := func() bool {
			return slices.ContainsFunc(first, func(file string) bool {
				_, err := os.Stat(file)
				return err != nil
			})
		}
		// Over-long names, sent without waiting for answers, fill the log fastest.
		server, long := s.proxy("HTTP_PROXY"), strings.Repeat("x", 1100)
		for batch := 0; !rotated(); batch++ {
			if batch > 100 {
				t.Fatal("the log grows without bound")
			}
			var requests strings.Builder
			for i := range 1000 {
				fmt.Fprintf(&requests, "HEAD http://n%d-%d%s/ HTTP/1.1\r\nHost: x\r\n%s\r\n", batch, i, long, proxyLogin(server))
			}
			conn, err := s.dialTCP(server.Host)
			check(t, err)
			_, err = converse(conn, []byte(requests.String()))
			check(t, err)
		}
		s.wait()
		wantEqual(t, "the other sandbox's records", len(h.log("--agent", "quiet")), 1)
		stored := h.exec("sh", "-c", `grep -h '"host":"`+api+`"' "$SANDBOXD_HOME"/state/log/*`).ok().stdout
		wantContains(t, stored, `"verdict":"allow"`)
		wantLacks(t, stored, `"verdict":"deny"`)
	})
}
