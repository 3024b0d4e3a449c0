package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

const (
	secretFlag = "--secret=TOKEN=" + api
	curlToken  = `curl -fsS -H "Authorization: Bearer $TOKEN" `
)

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func TestSecretIsSwappedOnlyOnHTTPSToItsHost(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		seen := h.inspected(demandsSecret)
		s := h.sandbox(secretFlag)
		standIn := s.env["TOKEN"]
		if len(standIn) != len(realValue) || standIn == realValue {
			t.Fatalf("the stand-in is %q", standIn)
		}
		bearer := "Authorization: Bearer " + standIn
		for major := 1; major <= 2; major++ {
			s.web("https", api, major).wantStatus(200, "GET /v1/things?private=1", bearer)
		}
		s.web("http", api, 1).wantStatus(401, "GET /plain", bearer)
		s.web("https", other, 1).wantStatus(401, "GET /other", bearer)
		s.web("https", api, 1).wantStatus(401, "GET /elsewhere?q="+standIn, "User-Agent: "+standIn)
		wantContains(t, seen.String(), "/plain Bearer "+standIn, "/other Bearer "+standIn, "?q="+standIn)
		wantEqual(t, "requests with the value", strings.Count(seen.String(), realValue), 2)
		s.wait().ok()
		r := h.awaitRecord("the request", func(r record) bool { return r.Secret != "" })
		wantEqual(t, "the record", fmt.Sprint(r.Method, " ", r.Path, " ", r.Status, " ", r.Secret), "GET /v1/things 200 TOKEN")
		wantLacks(t, h.sandboxd("log", "--json").stdout, "private=1")
	})
}

func TestStandInSurvivesARedirectAndIsWorthlessElsewhere(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	seen := h.inspected(func(w http.ResponseWriter, r *http.Request) {
		if r.Host == api {
			http.Redirect(w, r, "https://"+other+"/landed", http.StatusFound)
		}
	})
	standIn := h.sh(curlToken+`--location-trusted -o /dev/null https://`+api+`/ && printf %s "$TOKEN"`, secretFlag).ok().stdout
	wantContains(t, seen.String(), api+"/ Bearer "+realValue, other+"/landed Bearer "+standIn)
	h.sandbox(secretFlag).web("https", api, 1).wantStatus(403, "GET /stolen", "Authorization: Bearer "+standIn)
	wantLacks(t, seen.String(), "/stolen")
}

func TestOtherCredentialsAreRefusedAtASecretsHost(t *testing.T) {
	h := newHost(t)
	seen := h.inspected(hello)
	s := h.sandbox(secretFlag)
	standIn, c := s.env["TOKEN"], s.web("https", api, 2)
	for _, header := range []string{
		"Authorization: Bearer strangers", "X-Api-Key: strangers", "Private_Token: strangers", "Cookie: session=strangers",
		"Authorization: " + basic("stranger:password"), "Authorization: " + basic(standIn+":password"),
		"Authorization: " + basic("ghp_strangers:"+standIn), "Authorization: Bearer strangers, Bearer " + standIn,
	} {
		a := c.wantStatus(403, "POST /refused", "X-Auth-Token: "+standIn, header)
		wantContains(t, a.body, "other-credential", "$TOKEN")
		wantLacks(t, a.body, "strangers")
	}
	many := slices.Repeat([]string{"Authorization: " + basic("user:"+standIn)}, 9)
	wantContains(t, c.wantStatus(403, "POST /refused", many...).body, "more than 8 Basic logins")
	c.wantStatus(403, "POST /refused?a=1;access%5Ftoken=strangers")
	wantEqual(t, "what the server saw", seen.String(), "")
	c.wantStatus(200, "GET /none?key=name", "Idempotency-Key: 1", "X-Claude-Code-Session-Id: 2", "Authorization: Bearer")
	c.wantStatus(200, "GET /git", "Authorization: "+basic("x-access-token:"+standIn))
	c.wantStatus(200, "GET /key", "X-Api-Key: "+standIn)
	wantContains(t, seen.String(), "/git "+basic("x-access-token:"+realValue), "/key "+realValue)
}

func TestNothingIsSentToAServerThatIsNotVerified(t *testing.T) {
	h := newHost(t)
	seen := h.inspected(hello)
	h.env = append(h.env, "SSL_CERT_FILE=")
	s := h.sandbox(secretFlag)
	for major := 1; major <= 2; major++ {
		a := s.web("https", api, major).wantStatus(502, "GET /", "Authorization: Bearer "+s.env["TOKEN"])
		wantContains(t, a.body, "unverified-server", "SSL_CERT_FILE")
	}
	wantEqual(t, "what the server saw", seen.String(), "")
}

func TestClientsTrustTheSandboxsAuthorityWithNoSettings(t *testing.T) {
	t.Parallel()
	const site = " https://" + api + "/"
	for name, script := range map[string]string{
		"curl":    curlToken + site + ` >/dev/null && env -i "$(command -v curl)" -fsS -H "Authorization: Bearer $TOKEN"` + site,
		"probe":   `probe get "https://user:$TOKEN@` + api + `/"`,
		"python3": `python3 -c 'import os, sys, urllib.request as r; print(r.urlopen(r.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["TOKEN"]})).read().decode())'` + site,
		"node":    `node -e 'fetch(process.argv[1], {headers: {authorization: "Bearer " + process.env.TOKEN}}).then(r => r.text()).then(console.log)'` + site,
		"java":    `java -XX:TieredStopAtLevel=1 Get.java` + site,
		"openssl": `openssl s_client -verify_return_error -x509_strict -connect ` + api + `:443 </dev/null >&2 &&
			openssl x509 -in "$NODE_EXTRA_CA_CERTS" -noout -ext nameConstraints | grep -A2 critical | grep -q DNS:` + api + ` && echo ` + greeting,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			needTUN(t)
			h.need(name)
			h.inspected(func(w http.ResponseWriter, r *http.Request) {
				if _, password, _ := r.BasicAuth(); password == realValue {
					hello(w, r)
				} else {
					demandsSecret(w, r)
				}
			})
			h.write("Get.java", `import java.net.*; import java.net.http.*;
				class Get { public static void main(String[] args) throws Exception {
					var request = HttpRequest.newBuilder(URI.create(args[0])).header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
					System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
					System.exit(0);
				} }`)
			h.sh(script, secretFlag).prints(greeting)
		})
	}
}

func TestPythonRequestsTrustsTheSandboxsAuthority(t *testing.T) {
	h := newHost(t)
	h.need("python3")
	if h.exec("python3", "-c", "import requests").status != 0 {
		skip(t, "python3-requests is not installed; 'make test-deps' installs it")
	}
	h.inspected(demandsSecret)
	h.sh(`python3 -c 'import os, requests; print(requests.get("https://`+api+`/", headers={"Authorization": "Bearer " + os.environ["TOKEN"]}).text)'`,
		secretFlag).prints(greeting)
}

func TestSecretIsNowhereToBeFound(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	h.inspected(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "echo:", r.Header) })
	h.env = append(h.env, "COPY=prefix-"+realValue)
	h.write(h.home+"/.config/token", realValue+"\n")
	flags := []string{secretFlag, "--env", "TOKEN", "--env", "COPY", "--policy",
		h.write(h.root+"/policy.toml", "[[secret]]\nname = 'FILED'\nhosts = ['"+api+"']\nfile = '~/.config/token'\n")}
	script := curlToken + "https://" + api + `/; env; echo "$0"; sandboxd log; sandboxd whoami
		cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/1/mem
		find "$HOME" /tmp /run /etc/ssl /.sandboxd/trust -maxdepth 3 -type f -size -999k -exec cat {} +; echo searched; cat`
	p := h.start(h.runCommand(append(flags, "--", "sh", "-c", script, realValue)...))
	p.expect("searched\n")
	wantContains(t, p.stdout.String(), "echo: map[", "COPY=prefix-", "FILED=")
	all := ""
	for _, args := range [][]string{
		{"log"}, {"log", "--json"}, {"log", "--summary"},
		append([]string{"policy", "show"}, flags...), append([]string{"policy", "show", "--json"}, flags...),
	} {
		r := h.sandboxd(args...)
		all += r.stdout + r.stderr
	}
	wantContains(t, all, "with the secret FILED,TOKEN", "[[secret]]")
	h.exec("grep", "-rq", "searched", h.state).ok() // the command line is stored
	h.exec("grep", "-rl", realValue, h.state).exits(1)
	r := p.wait().ok()
	wantLacks(t, all+r.stdout+r.stderr, realValue, "PRIVATE KEY")
}

func TestSecretComesFromAVariableAFileOrACommand(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	h.inspected(demandsSecret)
	h.env = append(h.env, "TOKEN=", "OTHER="+realValue, "PATH="+h.project+":"+h.home+"/tools:"+binDir+":/usr/bin:/bin")
	h.write(h.home+"/.config/token", "\ufeff"+realValue+"\r\n\r\n")
	h.write(h.home+"/tools/vault", "#!/bin/sh\n[ \"$PWD\" = / ] && cat ~/.config/token")
	h.write("vault", "#!/bin/sh\ntouch "+h.home+"/ran")
	for _, source := range []string{`env = "OTHER"`, `file = "~/.config/token"`, `command = ["vault"]`} {
		file := h.write(h.root+"/policy.toml", "[[secret]]\nname = 'TOKEN'\nhosts = ['"+api+"']\n"+source)
		h.sh(curlToken+"https://"+api, "--policy", file).prints(greeting)
	}
	h.exec("test", "-e", h.home+"/ran").exits(1)
}

func TestBadSecretStopsTheStart(t *testing.T) {
	h := newHost(t)
	h.inspected(hello)
	h.write("token", realValue)
	h.write("get", "#!/bin/sh\ntouch "+h.home+"/ran")
	h.write(h.home+"/.config/token", realValue)
	h.symlink(h.home+"/.config/token", "link")
	table := func(source string) []string {
		name := fmt.Sprintf("%s/%x.toml", h.root, source)
		return []string{"--policy", h.write(name, "[[secret]]\nname = 'TOKEN'\nhosts = ['"+api+"']\n"+source)}
	}
	for want, flags := range map[string][]string{
		"has no value":            {"--secret", "UNSET=" + api},
		"--allow b.example.com":   {"--secret", "TOKEN=b.example.com"},
		"is not allowed":          {secretFlag, "--deny", api},
		"* is every host":         {"--secret", "TOKEN=*", "--allow", "*"},
		"comes from the variable": {"--secret", "TOKEN=" + realValue},
		"the file of the secret":  table(`file = "` + h.abs("token") + `"`),
		"symbolic link":           table(`file = "` + h.abs("link") + `"`),
		"has been able to write":  table(`command = ["sh", "` + h.abs("get") + `"]`),
		"exit status 3":           table(`command = ["sh", "-c", "echo $TOKEN; echo $TOKEN >&2; exit 3"]`),
		"unknown key":             table(`value = "` + realValue + `"`),
		"could read the value":    {secretFlag, "--ro", h.home + "/.config/token"},
	} {
		r := h.sh("touch started", flags...).exits(125)
		wantContains(t, r.stderr, want)
		wantLacks(t, strings.ToLower(r.stderr), strings.ToLower(realValue))
	}
	h.write(h.home+"/tools/get", "touch "+h.home+"/ran")
	for _, script := range []string{"sh ~/tools/get", `sh "$HOME"/tools/get`} {
		flags := append(table(`command = ["sh", "-c", '`+script+`']`), "--rw", h.home+"/tools")
		wantContains(t, h.sh("touch started", flags...).exits(125).stderr, "has been able to write")
	}
	h.write(".env", "TOKEN="+realValue)
	wantContains(t, h.sh("touch started", secretFlag).exits(125).stderr, ".env")
	h.exec("test", "-e", "started", "-o", "-e", h.home+"/ran").exits(1)
}

func TestProjectsSecretCommandNeedsTrust(t *testing.T) {
	h := newHost(t)
	h.inspected(hello)
	h.write("sandboxd.toml", "[[secret]]\nname = 'T'\nhosts = ['"+api+"']\ncommand = ['sh', '-c', 'touch ~/ran; echo $TOKEN']\n")
	wantContains(t, h.sh("true").exits(125).stderr, "not trusted", "touch ~/ran")
	h.exec("test", "-e", h.home+"/ran").exits(1)
	h.sandboxd("policy", "trust").ok()
	h.sh(`test -n "$T"`).ok()
}

func TestPresetsKeyIsASecretOnlyWhenSet(t *testing.T) {
	h := newHost(t)
	seen := h.inspected(hello)
	login := "Authorization: Bearer from-a-login"
	h.sandbox("--api-key", "UNSET="+api).web("https", api, 1).wantStatus(200, "GET /", login)
	s := h.sandbox("--api-key", "TOKEN="+api)
	c := s.web("https", api, 1)
	c.wantStatus(403, "GET /", login)
	c.wantStatus(200, "GET /key", "X-Api-Key: "+s.env["TOKEN"])
	wantContains(t, seen.String(), "/key "+realValue)
	wantLacks(t, fmt.Sprint(s.env), realValue)
}

func TestOtherHostsStayEndToEnd(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	h.nameSites()
	h.serveTLS(lab.FarIP, 443, hello)
	h.env = append(h.env, "TOKEN="+realValue)
	// The client is given the server's own certificate, and nothing else.
	curl, flags := "curl -fsS --cacert "+caFile+" https://", []string{"--allow-private", "*.example.com", secretFlag}
	h.sh(curl+other, flags...).prints(greeting)
	wantContains(t, h.sh(curl+api, flags...).fails().stderr, "certificate")
}

func TestBackgroundAgentsSecretIsNeverStored(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	h.inspected(demandsSecret)
	t.Cleanup(func() {
		h.sandboxd("agent", "stop", "keyed")
		h.sandboxd("daemon", "stop")
	})
	r := h.sandboxd(slices.Concat([]string{"agent", "create", "--name", "keyed", secretFlag}, h.runFlags,
		[]string{"--", "sh", "-c", curlToken + "https://" + api + "; env; cat", realValue})...).ok()
	eventually(t, "the answer", func() bool { return strings.Contains(h.sandboxd("agent", "read", "keyed").stdout, "TOKEN=") })
	all := r.stdout + r.stderr
	for _, command := range []string{"agent read keyed", "agent get keyed --json", "agent list --json", "agent exec keyed -- env", "daemon logs", "log"} {
		r := h.sandboxd(strings.Fields(command)...).ok()
		all += r.stdout + r.stderr
	}
	wantContains(t, all, "with the secret TOKEN")
	wantLacks(t, all, realValue)
	h.exec("grep", "-rl", realValue, h.state).exits(1)
	h.sandboxd("agent", "stop", "keyed").ok()
	h.exec("grep", "-rl", realValue, h.state).exits(1)
}

func TestInspectedTrafficKeepsTheProxyAndTheAddressGuard(t *testing.T) {
	eachProxyScheme(t, func(t *testing.T, h *host, p *companyProxy, via string) {
		h.serveTLS(lab.FarIP, 443, demandsSecret)
		h.DNS.Set(other, lab.FarIP)
		h.env = append(h.env, "SSL_CERT_FILE="+caFile, "TOKEN="+realValue)
		s := h.sandbox("--via", via, "--allow", hiddenName+","+other, "--secret", "TOKEN="+hiddenName+","+other)
		s.web("https", hiddenName, 1).wantStatus(200, "GET /", "Authorization: Bearer "+s.env["TOKEN"])
		s.cannotReach(other, 443)
		wantEqual(t, "asked of the proxy", p.asked.String(), hiddenName+":443\n")
	})
}

func TestSecretWithAPortGoesToThatPortOnly(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	h.nameSites()
	h.serveTLS(lab.FarIP, 8443, demandsSecret)
	h.env = append(h.env, "SSL_CERT_FILE="+caFile, "TOKEN="+realValue)
	script, allow := curlToken+"https://"+api+":8443/", "--allow-private="+api+":*"
	h.sh(script, allow, secretFlag).prints(greeting)
	h.sh(script, allow, secretFlag+":8443").prints(greeting)
	wantContains(t, h.sh(script, allow, secretFlag+":443").fails().stderr, "401")
}
