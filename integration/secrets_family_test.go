package integration

import (
	"strings"
	"testing"
)

func TestAChildsSecretsAndHTTPRulesAreOnlyEverItsParents(t *testing.T) {
	h := newAgentHost(t)
	h.need("curl")
	seen := h.inspected(hello)
	h.env = append(h.env, "OUR_API_KEY=key-"+canary, "SECOND=second-"+canary)
	table := func(command string) string {
		return "[[secret]]\nname = 'TOKEN'\nhosts = ['" + api + "']\ncommand = ['sh', '-c', '" + command + "']\n"
	}
	h.write("own.toml", table("touch ~/chosen; echo $TOKEN"))
	h.create("parent", idle, "--grant", "agents", "--policy", h.write(h.root+"/policy.toml", table("echo ran >>~/runs; echo $TOKEN")),
		"--secret", "SECOND="+api, "--api-key", "OUR_API_KEY="+api, "--http", "GET "+api, "--env", "COPY="+realValue)
	for _, flags := range []string{
		"--policy own.toml", "--secret HOME=" + api, "--secret TOKEN=" + other, "--api-key OUR_API_KEY=" + other, "--http 'POST " + api + "'",
	} {
		wantContains(t, h.child("parent", "wide", flags).exits(1).stderr, "a child cannot have")
	}
	h.within("parent", "OUR_BASE_URL=https://"+other+" sandboxd agent create --name kid --grant agents --env OUR_BASE_URL --secret TOKEN="+api+" -- cat").ok()
	h.child("kid", "grandchild", "").ok()
	for _, name := range []string{"kid", "grandchild"} {
		h.within(name, curlToken+"https://"+api+"/"+name).prints(greeting)
		h.within(name, `for h in `+api+` `+other+`; do curl -fsS -H "X-Api-Key: $OUR_API_KEY" https://$h/key; done`).ok()
		wantContains(t, h.within(name, "curl -s -d x https://"+api).stdout, "no-http-rule")
		wantLacks(t, h.within(name, "env").ok().stdout, realValue, canary)
		wantContains(t, seen.String(), "/"+name+" Bearer "+realValue)
	}
	// In a command line, the value becomes the stand-in that it was not given.
	h.within("grandchild", "curl -fsS -H 'X-Api-Key: second-"+canary+"' https://"+api).ok()
	wantContains(t, seen.String(), api+"/key key-"+canary)
	wantLacks(t, seen.String(), other+"/key key-"+canary, "second-"+canary)
	wantEqual(t, "runs of the secret's command", strings.Count(h.read(h.home+"/runs"), "ran"), 1)
	h.exec("test", "-e", h.home+"/chosen").exits(1)
	h.exec("grep", "-rl", realValue, h.state).exits(1)
}

func TestAKeyGoesToTheOwnersGatewayAndNoOther(t *testing.T) {
	h := newHost(t)
	seen := h.inspected(hello)
	h.env = append(h.env, "OUR_API_KEY="+realValue)
	for path, base := range map[string]string{"/unset": "", "/port": "https://" + other + ":8443", "/set": "https://" + other + "/v1"} {
		h.env = append(h.env, "OUR_BASE_URL="+base)
		s := h.sandbox("--api-key", "OUR_API_KEY="+api, "--env", "OUR_BASE_URL=https://"+other)
		s.web("https", other, 1).wantStatus(200, "GET "+path, "X-Api-Key: "+s.env["OUR_API_KEY"])
	}
	wantContains(t, seen.String(), "/set "+realValue)
	wantEqual(t, "requests with the value", strings.Count(seen.String(), realValue), 1)
}

func TestAWorktreeHasTheSameSecretsAndHTTPRules(t *testing.T) {
	h := newRepoHost(t, "")
	h.need("curl")
	h.inspected(demandsSecret)
	flags := []string{secretFlag, "--http", "GET " + api}
	r := h.newTree("fix", curlToken+"https://"+api+"; curl -s -d x https://"+api+"; env", flags...).ok()
	wantContains(t, r.stdout, greeting, "no-http-rule")
	wantLacks(t, r.stdout, realValue)
	h.write(".env", "TOKEN="+realValue)
	wantContains(t, h.newTree("carried", "cat .env", secretFlag, "--carry").exits(125).stderr, "could read the value")
}
