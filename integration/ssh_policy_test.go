package integration

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"sandboxd/integration/lab"
)

const fetchBoth = "for h in " + api + " " + other + "; do curl -fsm 20 http://$h/ >/dev/null && echo $h; done; true"

func TestARemoteShellGetsTheMachinesPolicyAndNoMoreThanTheWidest(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	gpu.need("curl")
	gpu.nameSites()
	server := gpu.serveHTTP(lab.FarIP, 80, hello)
	laptop.write(laptop.state+"/config/policy.toml", "[network]\nallow_private = [\"*.example.com\"]\n")
	got := laptop.sandboxd("ssh", "gpu", "--", "sh", "-c", fetchBoth).prints("")
	wantContains(t, got.stderr, "denied "+api+":80 on gpu")
	wantContains(t, laptop.onGPU(fetchBoth, "--allow-private", api).exits(125).stderr,
		"gpu does not let a caller ask for --allow-private "+api, "sandboxd serve policy")
	server.wantAccepts(0)

	gpu.write(gpu.state+"/config/policy.toml", "[network]\nallow_private = [\""+api+"\"]\n")
	laptop.onGPU(fetchBoth).prints(api)
	gpu.sandboxd("serve", "policy", "--allow-private", "*.example.com", "--deny", "bad.example.com", "--timeout", "1h").ok()
	laptop.onGPU(fetchBoth).prints(api)
	laptop.onGPU(fetchBoth, "--allow-private", other+":80").prints(api + "\n" + other)
	for _, flags := range [][]string{
		{"--allow-private", other + ":*"}, {"--allow", "example.org"}, {"--ro", gpu.home}, {"--preset", "github"},
		{"--timeout", "2h"}, {"--secret", "API_TOKEN=" + api},
	} {
		wantContains(t, laptop.onGPU("true", flags...).exits(125).stderr, "does not let a caller ask for")
	}
	laptop.onGPU("sleep 600", "--timeout", "1s").exits(124)
}

func TestARemoteCallerGetsOnlyTheSecretsThatTheOwnerOffers(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	gpu.need("curl")
	gpu.nameSites()
	sent := make(chan string, 1)
	gpu.serveTLS(lab.FarIP, 443, func(_ http.ResponseWriter, r *http.Request) { sent <- r.Header.Get("Authorization") })
	gpu.stopDaemon(syscall.SIGTERM)
	gpu.env = append(gpu.env, "SSL_CERT_FILE="+caFile)
	gpu.startDaemon()
	secret := "[[secret]]\nname = \"KEY\"\nhosts = [\"" + api + "\"]\nfile = \"" + gpu.write(gpu.home+"/key", canary) + "\"\n"
	gpu.write(gpu.state+"/config/policy.toml", "[network]\nallow_private = [\"*.example.com\"]\n"+secret)
	laptop.onGPU("echo ${KEY-none}").prints("none")
	laptop.onGPU("true", "--secret", "KEY="+api).exits(125)

	const sourceless, readOnly = "[[secret]]\nname = 'KEY'\nhosts = ['" + api + "']\n", "[[http]]\nhost = '" + api + "'\nmethods = ['GET']\n"
	gpu.sandboxd("serve", "policy", "--policy", gpu.write(gpu.home+"/widest.toml", sourceless+secret+readOnly)).ok()
	laptop.onGPU("true", "--secret", "SSL_CERT_FILE="+api).exits(125)
	wantContains(t, laptop.onGPU("curl -sm 20 -d x https://"+api, "--secret", "KEY="+api).ok().stdout, "no-http-rule")
	laptop.onGPU("true", "--secret", "KEY="+other).exits(125)
	got := laptop.onGPU(`echo $KEY; curl -fsSm 20 -H "Authorization: Bearer $KEY" https://`+api, "--secret", "KEY="+api).ok()
	wantLacks(t, got.stdout, canary)
	wantEqual(t, "what the server got", receive(t, sent), "Bearer "+canary)
}

func TestAnAgentNeedsAGrantAndGainsNothingOnTheOtherMachine(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	gpu.need("curl")
	gpu.nameSites()
	server := gpu.serveHTTP(lab.FarIP, 80, hello)
	gpu.write(gpu.state+"/config/policy.toml", "[network]\nallow_private = [\""+api+"\"]\nallow = [\"*.example.net\"]\n[files]\nread = [\"~/notes.txt\"]\n")
	gpu.sandboxd("serve", "add", "laptop", "--unsandboxed").ok()
	gpu.sandboxd("serve", "policy", "--allow", "example.org").ok()

	for _, flags := range [][]string{nil, {"--grant", "agents"}, {"--grant", "ssh:self"}} {
		wantContains(t, laptop.sh("sandboxd ssh gpu -- touch made", flags...).exits(125).stderr, "--grant ssh:gpu")
	}
	wantEqual(t, "the root", gpu.script("ls"), "")
	wantEqual(t, "the reason", laptop.logged("deny", "gpu", 22).Reason, "no-grant")

	granted := []string{"--name", "builder", "--grant", "ssh:gpu", "--allow", "a.example.net,example.org", "--allow-private", api}
	laptop.sh("sandboxd ssh gpu --allow example.org -- true", granted...).exits(125)
	got := laptop.sh(`sandboxd ssh gpu -- sh -c 'cat ~/notes.txt; touch made ~/kept; `+
		`for h in a.example.net b.example.net example.org `+api+`; do curl -sm 20 http://$h/; done; sandboxd ssh self -- true'`, granted...)
	wantLacks(t, got.stdout, canary)
	wantContains(t, got.exits(125).stderr, "has no grant")
	wantEqual(t, "the root", gpu.script("ls"), "made")
	gpu.logged("allow", "a.example.net", 80) // which the lab's resolver does not know
	for _, name := range []string{"b.example.net", "example.org", api} {
		gpu.logged("deny", name, 80)
	}
	server.wantAccepts(0)
	gpu.awaitRecord("the agent's shell", func(r record) bool { return r.Agent == "builder@laptop" && r.Reason == "served" })
	eventually(t, "its home to go", func() bool { return !strings.Contains(gpu.script("find "+gpu.state+" -name kept 2>&1 || :"), "kept") })

	p := laptop.start(laptop.runCommand(append(granted, "--", "sandboxd", "ssh", "gpu", "--", "sh", "-c", holdLock)...))
	p.expect("holding")
	laptop.sandboxd("policy", "allow", "more.example.net", "--agent", "builder").ok()
	send(t, p.stdin, "still here\n")
	p.expect("still here")
	laptop.sandboxd("policy", "deny", "a.example.net", "--agent", "builder").ok()
	eventually(t, "ssh to end", p.ended)
	p.wait().exits(125)
	gpu.awaitNoShell()
	laptop.awaitRecord("the cause", func(r record) bool { return r.Agent == "builder" && strings.Contains(r.Error, "tightened") })
}

func TestAnAgentCannotReachItsInspectedHostsFromAnotherMachine(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	gpu.need("curl")
	gpu.nameSites()
	gpu.write(gpu.state+"/config/policy.toml", "[network]\nallow = [\"*.example.net\"]\n")
	laptop.env = append(laptop.env, "TOKEN="+realValue)
	laptop.sh(`sandboxd ssh gpu -- sh -c 'for h in free ruled keyed preset; do curl -sm 20 http://$h.example.net/; done; true'`,
		"--grant", "ssh:gpu", "--allow", "*.example.net", "--http", "GET ruled.example.net:443/docs",
		"--secret", "TOKEN=keyed.example.net", "--api-key", "TOKEN=preset.example.net").ok()
	gpu.logged("allow", "free.example.net", 80) // which the lab's resolver does not know
	for _, name := range []string{"ruled", "keyed", "preset"} {
		gpu.logged("deny", name+".example.net", 80)
	}
}
