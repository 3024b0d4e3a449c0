package integration

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// policyEditor becomes the console's first owner, and returns what saves a workspace's policy.
func (f *fleet) policyEditor() func(workspace, deny, only string) {
	jar, err := cookiejar.New(nil)
	check(f.t, err)
	client := &http.Client{Jar: jar, Transport: &http.Transport{
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return f.Host.Dial(network, address)
		},
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true,
	}}
	post := func(address string, form url.Values) {
		r, err := http.NewRequest(http.MethodPost, address, strings.NewReader(form.Encode()))
		check(f.t, err)
		r.Header = http.Header{"Origin": {hubURL}, "Content-Type": {"application/x-www-form-urlencoded"}}
		response, err := client.Do(r)
		check(f.t, err)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			f.t.Fatalf("%s: %s", address, response.Status)
		}
	}
	post(firstLink(f.hub), url.Values{"name": {"Ada"}, "email": {"ada@example.com"}, "new_password": {consolePassword}, "organisation": {"Team"}})
	versions := map[string]int{}
	return func(workspace, deny, only string) {
		post(hubURL+"/w/"+workspace+"/policy", url.Values{"deny": {deny}, "only": {only}, "version": {strconv.Itoa(versions[workspace])}})
		versions[workspace]++
	}
}

func TestAWorkspacePolicyOnlyNarrowsAndHoldsWhileTheHubIsAway(t *testing.T) {
	f := newFleet(t)
	save, m := f.policyEditor(), f.join("laptop")
	server := m.site(443, echo)
	both := []string{leadsFar, "--allow", api + "," + other}
	running, bare, learning := m.sandbox(both...), m.sandbox(leadsFar), m.sandbox(leadsFar, "--mode", "learn")
	cut, kept, learnt := running.connect(other, 443), running.connect(api, 443), learning.connect(other, 443)

	began := time.Now()
	save("default", "", api)
	wantCut(t, cut)
	t.Logf("from saving to the cut: %s", time.Since(began))
	wantCut(t, learnt)
	wantEcho(t, kept, "still open")
	accepted := server.accepts()
	m.sandboxd("policy", "allow", other)
	for _, s := range []*sandbox{running, learning, bare} {
		s.cannotReach(other, 443)
	}
	bare.cannotReach(api, 443)
	wantContains(t, m.sandboxd("log", "--denied", "--json").ok().stdout, "outside-ceiling", "policy of workspace default")
	wantContains(t, m.sandboxd("log", "--denied").ok().stdout, "policy of workspace default")

	f.stopHub(syscall.SIGKILL)
	m.stopDaemon(syscall.SIGKILL)
	later := m.sandbox(both...)
	later.cannotReach(other, 443)
	server.wantAccepts(accepted)
	later.reaches(api, 443)
	wantContains(t, m.sandboxd("policy", "check", other+":443").exits(1).stdout, "outside the hosts that the policy of workspace default permits")
	wantContains(t, m.sandboxd("policy", "show").ok().stdout, "# only "+api+" (policy of workspace default:1)")

	f.startHub()
	m.startDaemon()
	save("default", api, "")
	wantCut(t, kept)
	running.reaches(other, 443)
	wantContains(t, m.sandboxd("policy", "check", "--allow", api, api+":443").exits(1).stdout, "(policy of workspace default:1)")

	f.sandboxd("hub", "machine", "delete", "laptop").ok()
	eventually(t, "the policy to go with the membership", func() bool {
		conn, err := running.dial(api, 443)
		return err == nil && conn.Close() == nil
	})
}

func TestNoChoiceOfWorkspaceOrMistakeOfOnesOwnShedsAWorkspacePolicy(t *testing.T) {
	f := newFleet(t)
	save, m := f.policyEditor(), f.join("laptop")
	f.sandboxd("hub", "workspace", "create", "strict").ok()
	m.connect(f.key("--workspace", "strict")).ok()
	m.site(443, echo)
	save("strict", "", api+"\n"+other)
	m.awaitOutput(true, "workspace strict", "policy", "show")
	s := m.sandbox(leadsFar, "--allow", api+","+other, "--workspace", "default")
	cut, kept := s.connect(other, 443), s.connect(api, 443)
	m.write(m.state+"/config/policy.toml", "[network")
	save("strict", "", api)
	wantCut(t, cut)
	wantEcho(t, kept, "still open")
}
