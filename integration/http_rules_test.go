package integration

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

const bucketRule = "--http=GET,HEAD " + api + "/bucket/**"

func TestHTTPRulesAllowOnlyTheirMethodsAndPaths(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		seen := h.inspected(hello)
		s := h.sandbox(bucketRule)
		for _, c := range []webClient{s.web("https", api, 1), s.web("https", api, 2), s.web("http", api, 1)} {
			c.wantStatus(200, "GET /x/../%62ucket//a/./b%20c?q=/../%zz;", "Authorization: Bearer any")
			for _, request := range []string{
				"PUT /bucket/a", "get /bucket/a", "GET /other", "GET /Bucket/a", "GET /bucket2", "GET /bucket/../other", "GET /bucket/%2e%2E/other",
				"GET /bucket/..%2fother", "GET /bucket/%252e%252e/other", `GET /bucket/..\other`, "GET /bucket/..;/other", "GET /bucket/a%00",
				"GET /bucket/a?_method=DELETE", "OPTIONS *",
			} {
				wantContains(t, c.wantStatus(403, request).body, "GET,HEAD "+api+"/bucket/** (--http)")
			}
			for _, header := range []string{
				"Host: " + other, "Host: " + api + ":8443", "X-HTTP-Method-Override: delete", "X_Original_URL: /other", "X-Forwarded-Host: " + other,
			} {
				c.wantStatus(403, "GET /bucket/a", header)
			}
		}
		wantEqual(t, "what the server saw", seen.String(), strings.Repeat("GET "+api+"/bucket/a/b%20c?q=/../%zz; Bearer any\n", 3))
		r := h.awaitRecord("the refusal", func(r record) bool { return r.Method == "PUT" })
		wantEqual(t, "the record", r.Verdict+" "+r.Reason+" "+r.Path, "deny no-http-rule /bucket/a")
	})
}

func TestHTTPRulesHoldThroughTheHTTPProxy(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	h.use(proxyEnv)
	seen := h.inspected(hello)
	h.sh("curl -fsS http://"+api+"/bucket/a", bucketRule).prints(greeting)
	wantContains(t, h.sh("curl -sS http://"+api+"/other", bucketRule).ok().stdout, "no-http-rule")
	wantLacks(t, seen.String(), "/other")
}

// wantUnanswered requires that the connection ends with no answer from a server.
func wantUnanswered(t *testing.T, conn io.Reader) {
	t.Helper()
	if got, err := io.ReadAll(conn); strings.Contains(string(got), greeting) || err != nil && strings.Contains(err.Error(), "timeout") {
		t.Errorf("read %q, %v; want the connection cut", got, err)
	}
}

func TestInspectedHostCannotBeReachedAnotherWay(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		seen := h.inspected(hello)
		raw := h.serve(lab.FarIP, 22, echo)
		// The name leads to one address of the server, and the rules also allow another port by address alone.
		h.serveHTTP(lab.FarIP, 8080, hello)
		s := h.sandbox(bucketRule, "--allow-private", api+":22", "--allow", lab.FarIP+","+lab.FarIP+":8080")

		s.cannotReach(lab.FarIP, 443)
		for _, way := range [][2]string{{other, api}, {api, other}} {
			if err := tls.Client(s.connect(way[0], 443), &tls.Config{ServerName: way[1], InsecureSkipVerify: true}).Handshake(); err == nil {
				t.Errorf("a connection to %s could ask for %s", way[0], way[1])
			}
		}
		for name, port := range map[string]int{other: 80, lab.FarIP: 8080} {
			conn := s.connect(name, port)
			send(t, conn, "PUT /other HTTP/1.1\r\nHost: "+api+"\r\nConnection: close\r\n\r\n")
			wantUnanswered(t, conn)
		}
		for _, text := range []string{"SSH-2.0-OpenSSH\r\n", "EHLO there\r\n", "CONNECT " + other + ":443 HTTP/1.0\r\n\r\n"} {
			conn := s.connect(api, 22)
			send(t, conn, text)
			wantUnanswered(t, conn)
		}
		wantEqual(t, "what the servers saw", seen.String()+raw.received(), "")
		h.awaitRecord("not-http", func(r record) bool { return r.Reason == "not-http" })

		conn := s.connect(lab.FarIP, 8080)
		send(t, conn, "GET / HTTP/1.0\r\nHost: unlisted.example.com\r\n\r\n")
		wantRead(t, conn, "HTTP/1.0 200")
		conn = s.connect(api, 80)
		send(t, conn, "GET /bucket/a HTTP/1.0\r\n\r\n")
		check(t, conn.CloseWrite())
		wantRead(t, conn, "HTTP/1.0 200")
	})
}

func TestTighteningCutsInspectedConnections(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.inspected(hello)
		s := h.sandbox(secretFlag)
		used, unused := s.web("https", api, 2), s.connect(api, 443)
		used.wantStatus(200, "GET /")
		h.sandboxd("policy", "deny", api).ok()
		eventually(t, "the connection's end", func() bool { return used.Err() != nil })
		wantUnanswered(t, unused)
		s.cannotReach(api, 443)
	})
}

func TestHTTPRulesAddedLaterCloseTheirHost(t *testing.T) {
	h := newHost(t)
	h.inspected(hello)
	s := h.sandbox()
	c := s.web("https", api, 1)
	h.write(h.state+"/config/policy.toml", "[[http]]\nhost = '"+api+"'\nmethods = ['GET']\n")
	h.sandboxd("policy", "allow", "b.example.com").ok()
	eventually(t, "the connection's end", func() bool { return c.Err() != nil })
	s.cannotReach(api, 443)
	s.web("https", other, 1).wantStatus(200, "PUT /")
}

func TestInspectedRequestsHaveLimits(t *testing.T) {
	const most = 512
	h := newHost(t)
	h.inspected(func(w http.ResponseWriter, r *http.Request) {
		if flush(w); r.URL.Path == "/wait" {
			<-r.Context().Done()
		}
	})
	s := h.sandbox(secretFlag)
	s.web("https", api, 1).wantStatus(200, "GET /", "X-Large: "+strings.Repeat("a", 60<<10))
	s.web("https", api, 1).wantStatus(431, "GET /", "X-Large: "+strings.Repeat("a", 70<<10))
	var c webClient
	for i := range most {
		if i%100 == 0 {
			c = s.web("https", api, 2)
		}
		response, err := c.RoundTrip(c.request("GET", "/wait"))
		check(t, err)
		defer response.Body.Close()
		wantEqual(t, "the status", response.StatusCode, 200)
	}
	wantContains(t, c.wantStatus(503, "GET /").body, "512")
	c.Close()
	c = s.web("https", api, 2)
	eventually(t, "room for a request", func() bool { return c.do("GET", "/").status == 200 })
}

func TestGitHubReadClonesAndFetchesButDoesNotPush(t *testing.T) {
	h := newHost(t)
	h.need("git")
	git, err := exec.LookPath("git")
	check(t, err)
	const commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m one"
	h.exec("sh", "-ec", "cd "+h.root+"; git init -q -b main src; cd src; "+commit+"; git clone -q --bare . ../acme/app.git").ok()
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + h.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=a"}}
	h.inspected(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != realValue {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	h.DNS.Set("github.com", lab.FarIP)
	flags := []string{"--allow-private", "github.com", "--secret", "TOKEN=github.com", "--preset"}
	script := `set -e; cd /tmp; git clone -q "https://x-access-token:$TOKEN@github.com/acme/app.git"; cd app; git fetch -q; ` + commit + `; echo cloned; git push -q`
	count := func() result { return h.exec("git", "-C", h.root+"/acme/app.git", "rev-list", "--count", "main") }

	r := h.sh(script, append(flags, "github-read")...).fails()
	wantContains(t, r.stdout+r.stderr, "cloned", "403", "git-receive-pack")
	count().prints("1")
	h.sh(script, append(flags, "github")...).ok()
	count().prints("2")
}

func TestPolicyCheckTakesAMethodAndAURL(t *testing.T) {
	h := newHost(t)
	ask := func(args ...string) result {
		return h.sandboxd(append([]string{"policy", "check", "--preset", "github-read"}, args...)...)
	}
	wantContains(t, ask("post", "https://GitHub.com/acme/app.git/git-upload-pack?x=1").ok().stdout, "POST github.com/*/*/git-upload-pack")
	wantContains(t, ask("POST", "https://github.com/acme/app.git/git-receive-pack").exits(1).stdout, "no HTTP rule allows POST")
	wantContains(t, ask("GET", "https://"+api+"/").exits(1).stdout, "no rule allows")
	wantContains(t, ask("github.com:443").ok().stdout, "HTTP rules")
	ask("https://api.github.com/repos/acme/app").ok()
	ask("https://github.com/", "GET").exits(2)
}
