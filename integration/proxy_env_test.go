package integration

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

func TestProxyVariablesAreSetOnlyInProxyEnvMode(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		variables := []string{"ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"}
		for _, name := range variables {
			h.env = append(h.env, name+"=http://"+canary)
		}
		s := h.sandbox()
		if got := s.env["SANDBOXD_SOCKS"]; !regexp.MustCompile(`^socks5h://[^:@]+:[^:@]+@127\.0\.0\.1:\d+$`).MatchString(got) {
			t.Errorf("SANDBOXD_SOCKS is %q", got)
		}
		for _, name := range variables {
			wantEqual(t, name+" is set", s.env[name] != "", h.way == proxyEnv)
			wantLacks(t, s.env[name], canary)
		}
	})
}

func TestProxiesNeedTheirOwnSandboxsPassword(t *testing.T) {
	eachWay(t, []way{proxyEnv}, func(t *testing.T, h *host) {
		server := h.site(80, echo)
		s, neighbour := h.sandbox("--allow-private", api), h.sandbox()
		for _, user := range []*url.Userinfo{nil, url.UserPassword("user", "guess"), neighbour.proxy("SANDBOXD_SOCKS").User} {
			socksURL, httpURL := s.proxy("SANDBOXD_SOCKS"), s.proxy("HTTPS_PROXY")
			socksURL.User, httpURL.User = user, user
			if _, err := s.dialSOCKS(socksURL, api+":80"); err == nil {
				t.Errorf("SOCKS5 accepted %q", user)
			}
			if _, err := s.dialCONNECT(httpURL, api+":80"); err == nil {
				t.Errorf("the HTTP proxy accepted %q", user)
			}
		}
		server.wantAccepts(0)
		s.reaches(api, 80)
	})
}

func TestWithoutTUNRunSaysSoInOneLineAndStaysEnclosed(t *testing.T) {
	h := newHost(t)
	h.removeTUN()
	h.nameSites()
	server := h.serveHTTP(lab.FarIP, 80, hello)
	rules := []string{"--allow-private", api, "--allow", lab.FarIP + ":80"}

	notice := h.sh("probe get http://"+api, rules...).prints(greeting).stderr
	wantEqual(t, "lines in "+notice, strings.Count(notice, "\n"), 1)
	wantContains(t, notice, "proxy-env")
	h.sh("probe get http://"+other, rules...).fails()
	h.sh("env -i "+binDir+"/probe get http://"+lab.FarIP, rules...).fails()
	server.wantAccepts(1)

	wantEqual(t, "notice when the mode was asked for", h.run("--network", "proxy-env", "--", "true").ok().stderr, "")
}

func TestWithoutTUNTransparentModeDoesNotStart(t *testing.T) {
	h := newHost(t)
	h.removeTUN()
	r := h.sh("echo started", "--network", "transparent").exits(125)
	wantEqual(t, "output", r.stdout, "")
	wantContains(t, r.stderr, "/dev/net/tun", "hint:")
}
