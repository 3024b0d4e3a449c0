package integration

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"sandboxd/integration/lab"
)

const (
	proxyAddress  = lab.OtherFarIP + ":3128"
	proxyPassword = "p@ss:" + canary
	// hiddenName is known to the company's proxy alone, which takes every name to the far machine.
	hiddenName = "hidden.example.com"
)

// companyProxy speaks HTTP CONNECT and SOCKS5, and wants alice's login.
type companyProxy struct {
	far   *lab.Machine
	to    string     // the address there
	asked transcript // a target to a line
}

func (h *host) companyProxy() *companyProxy {
	p := &companyProxy{far: h.Far, to: lab.FarIP}
	h.serve(lab.OtherFarIP, 3128, func(c *mockConn) { p.handle(h.t.Context(), c) })
	h.env = append(h.env, "SANDBOXD_VIA_PASSWORD="+proxyPassword)
	return p
}

func (p *companyProxy) handle(ctx context.Context, client net.Conn) {
	in := bufio.NewReader(client)
	first, err := in.Peek(1)
	if err != nil {
		return
	}
	read, success, refusal := readCONNECT, "HTTP/1.1 200 OK\r\nVia: mock\r\n\r\n", "HTTP/1.1 503 No\r\n\r\n"
	if first[0] == 5 {
		read, success, refusal = readSOCKSRequest, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00", "\x05\x05\x00\x01\x00\x00\x00\x00\x00\x00"
	}
	target := read(in, client)
	if target == "" {
		return
	}
	fmt.Fprintln(&p.asked, target)
	_, port, _ := net.SplitHostPort(target)
	server, err := p.far.Dial("tcp", p.to+":"+port)
	if err != nil {
		fmt.Fprint(client, refusal)
		return
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if port == "22" { // a server that speaks first, in the same packet as the answer
		success += "SSH-2.0-mock\n"
	}
	fmt.Fprint(client, success)
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, in) // the client judges the outcome
	}()
	_, _ = io.Copy(client, server)
}

func readCONNECT(in *bufio.Reader, out io.Writer) string {
	request, err := http.ReadRequest(in)
	if err != nil {
		return ""
	}
	if request.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("alice:"+proxyPassword)) {
		fmt.Fprint(out, "HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic realm=\"corp\"\r\n\r\n")
		return ""
	}
	return request.RequestURI
}

func readSOCKSRequest(in *bufio.Reader, out io.Writer) string {
	take := func(n byte) []byte {
		data := make([]byte, n)
		_, _ = io.ReadFull(in, data) // zeros fail the login
		return data
	}
	take(take(2)[1])
	fmt.Fprint(out, "\x05\x02")
	if user, password := take(take(2)[1]), take(take(1)[0]); string(user) != "alice" || string(password) != proxyPassword {
		fmt.Fprint(out, "\x01\x01")
		return ""
	}
	fmt.Fprint(out, "\x01\x00")
	var name string
	if byName := take(4)[3] == 3; byName {
		name = string(take(take(1)[0]))
	} else {
		name = net.IP(take(4)).String()
	}
	port := take(2)
	return hostPort(name, int(port[0])<<8|int(port[1]))
}

func eachProxyScheme(t *testing.T, test func(t *testing.T, h *host, p *companyProxy, via string)) {
	t.Parallel()
	for _, scheme := range []string{"http", "socks5"} {
		t.Run(scheme, func(t *testing.T) {
			h := newHost(t)
			test(t, h, h.companyProxy(), scheme+"://alice@"+proxyAddress)
		})
	}
}

func TestViaReachesAHostThatOnlyTheProxyCanResolve(t *testing.T) {
	eachProxyScheme(t, func(t *testing.T, h *host, p *companyProxy, via string) {
		h.site(22, echo)
		h.env = append(h.env, "HTTPS_PROXY=http://alice:"+canary+"@"+proxyAddress)
		s := h.sandbox("--via", via, "--allow", hiddenName+":22,"+hiddenName+":23")
		conn := s.connect(hiddenName, 22)
		wantRead(t, conn, "SSH-2.0-mock\n")
		wantEcho(t, conn, "ping\n")
		s.cannotReach(other, 22)
		if _, err := s.dial(hiddenName, 23); err == nil || via[0] == 's' && !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("connecting to a closed port: %v", err)
		}
		wantEqual(t, "asked of the proxy", p.asked.String(), hiddenName+":22\n"+hiddenName+":23\n")
		wantLacks(t, fmt.Sprint(s.env), canary, proxyAddress)
		s.wait().ok()
		log := h.sandboxd("log", "--json").ok().stdout
		wantContains(t, log, `"via":"`+strings.Replace(via, "alice@", "", 1)+`"`)
		wantLacks(t, log, canary)
	})
}

func TestViaSpeaksTLSToTheProxy(t *testing.T) {
	h := newHost(t)
	p := h.companyProxy()
	h.site(7000, echo)
	h.DNS.Set("proxy.example.com", lab.OtherFarIP)
	h.serveTLS(lab.OtherFarIP, 443, func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			defer conn.Close()
			head := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nProxy-Authorization: %s\r\n\r\n", r.RequestURI, r.Header.Get("Proxy-Authorization"))
			p.handle(t.Context(), replayed{conn.(*tls.Conn), io.MultiReader(strings.NewReader(head), conn)})
		}
	})
	flags := []string{"--via", "https://alice@proxy.example.com", "--allow", hiddenName + ":7000"}
	wantContains(t, h.sh("true", flags...).exits(125).stderr, "certificate", "SSL_CERT_FILE")
	h.env = append(h.env, "SSL_CERT_FILE="+caFile)
	h.sandbox(flags...).reaches(hiddenName, 7000)
}

type replayed struct {
	net.Conn
	all io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.all.Read(p) }

func TestViaKeepsTheAddressGuard(t *testing.T) {
	h := newHost(t)
	p := h.companyProxy()
	h.site(7000, echo)
	h.DNS.Set("mixed.example.com", lab.FarIP, "127.0.0.1")
	h.DNS.Set("local.example.com", "127.0.0.1")
	flags := []string{"--via", "alice@" + proxyAddress, "--allow", "*.example.com:7000,wiki:7000," + lab.FarIP + ":7000"}
	s := h.sandbox(append(flags, "--via-resolve", "proxy")...)
	s.reaches(api, 7000)
	for _, name := range []string{"local.example.com", "mixed.example.com"} {
		s.cannotReach(name, 7000)
		wantEqual(t, name, h.logged("deny", name, 7000).Reason, "loopback-address")
	}
	s.cannotReach("wiki", 7000)
	wantEqual(t, "asked of the proxy", p.asked.String(), api+":7000\n")

	s = h.sandbox(append(flags, "--via-resolve", "local")...)
	s.reaches("mixed.example.com", 7000)
	s.cannotReach(hiddenName, 7000)
	wantEqual(t, "asked of the proxy", p.asked.String(), api+":7000\n"+lab.FarIP+":7000\n")
}

func TestViaIsSentTheAddressThatWasChecked(t *testing.T) {
	eachProxyScheme(t, func(t *testing.T, h *host, p *companyProxy, via string) {
		h.site(7000, echo)
		h.DNS.Set("mixed.example.com", "127.0.0.1", lab.FarIP)
		h.sandbox("--via", via, "--allow", "*.example.com:7000,"+lab.FarIP+":7000").reaches("mixed.example.com", 7000)
		wantEqual(t, "asked of the proxy", p.asked.String(), lab.FarIP+":7000\n")
	})
}

func TestProxyThatTakesOnlyNamesIsExplained(t *testing.T) {
	h := newHost(t)
	h.nameSites()
	h.serveHTTP(lab.OtherFarIP, 3128, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	s := h.sandbox("--via", proxyAddress, "--allow-private", api)
	s.cannotReach(api, 443)
	wantContains(t, s.wait().ok().stderr, "403 Forbidden for the address "+lab.FarIP, "--via-resolve proxy")
}

func TestAskAndLearnWorkThroughAProxy(t *testing.T) {
	eachWay(t, []way{shortcut, proxyEnv}, func(t *testing.T, h *host) {
		p := h.companyProxy()
		h.serveHTTP(lab.FarIP, 80, hello)
		h.runFlags = append(h.runFlags, "--via", "alice@"+proxyAddress)
		ends := h.fetcher().fetch(hiddenName)
		q := h.awaitQuestion()
		wantEqual(t, "asked of the proxy before the answer", p.asked.String(), "")
		h.sandboxd("approve", q.ID).ok()
		ends("got")
		r := h.run("--mode", "learn", "--", "probe", "get", "http://"+hiddenName).ok()
		wantContains(t, r.stderr, "allow = [\n  \""+hiddenName+":80\",\n]")
		wantEqual(t, "asked of the proxy", p.asked.String(), strings.Repeat(hiddenName+":80\n", 2))
	})
}

func TestViaIsBypassedByNameByAddressAndForLocalhost(t *testing.T) {
	h := newHost(t)
	p := h.companyProxy()
	h.site(7000, echo)
	h.serve(lab.OtherFarIP, 7000, echo)
	h.serve("127.0.0.1", 7000, echo)
	h.use(socks) // so that localhost is the gate's to judge
	h.DNS.Set("near.example.com", lab.OtherFarIP)
	s := h.sandbox("--via", "alice@"+proxyAddress, "--via-bypass", api+","+lab.OtherFarIP+"/32,denied.example.org",
		"--allow-private", "*.example.com:7000,localhost:7000")
	for _, name := range []string{api, "near.example.com", "localhost", other} {
		s.reaches(name, 7000)
	}
	s.cannotReach("denied.example.org", 7000)
	wantEqual(t, "asked of the proxy", p.asked.String(), lab.FarIP+":7000\n")
}

func TestViaFromTheUserPolicyIsTurnedOffByFlag(t *testing.T) {
	h := newHost(t)
	p := h.companyProxy()
	h.site(7000, echo)
	h.write(h.state+"/config/policy.toml", "[network]\nvia = \"http://alice@"+proxyAddress+"\"\n")
	h.sandbox("--allow-private", api+":7000").reaches(api, 7000)
	h.sandbox("--allow-private", other+":7000", "--via", "none").reaches(other, 7000)
	wantEqual(t, "asked of the proxy", p.asked.String(), lab.FarIP+":7000\n")
}

func TestFailedConnectionSuggestsViaAndNeverUsesItUnasked(t *testing.T) {
	h := newHost(t)
	proxy := h.serve(lab.OtherFarIP, 3128, echo)
	h.env = append(h.env, "HTTPS_PROXY=http://"+canary+":a/#@"+canary+"@"+proxyAddress+"/")
	s := h.sandbox("--allow", hiddenName)
	s.cannotReach(hiddenName, 443)
	said := s.wait().ok().stderr
	wantContains(t, said, "could not reach "+hiddenName+":443", "HTTPS_PROXY is set", "--via http://USER@"+proxyAddress)
	wantLacks(t, said+h.sandboxd("log", "--json").stdout, canary)
	proxy.wantAccepts(0)
}

func TestRefusedProxyLoginIsExplained(t *testing.T) {
	eachProxyScheme(t, func(t *testing.T, h *host, _ *companyProxy, via string) {
		h.env = append(h.env, "SANDBOXD_VIA_PASSWORD=wrong-"+canary)
		s := h.sandbox("--via", via, "--allow", hiddenName)
		s.cannotReach(hiddenName, 443)
		said := s.wait().ok().stderr
		wantContains(t, said, "refused the login", "SANDBOXD_VIA_PASSWORD")
		wantLacks(t, said, canary)
	})
}

func TestBadOrUnreachableProxyStopsTheStart(t *testing.T) {
	h := newHost(t)
	for via, want := range map[string]string{
		"http://" + proxyAddress:                         "cannot reach the proxy http://" + proxyAddress + ": connect: connection refused",
		"socks5://" + hiddenName:                         "cannot reach the proxy socks5://" + hiddenName + ":1080",
		"http://alice:" + canary + "@" + proxyAddress:    "holds a password",
		"alice:" + canary + "/x@" + proxyAddress:         "holds a password",
		"http://alice@" + proxyAddress:                   "has a user and no password",
		"ftp://" + proxyAddress:                          "scheme",
		"http://" + proxyAddress + "/wpad.dat?" + canary: "has a path",
	} {
		r := h.sh("echo ran", "--via", via).exits(125)
		wantContains(t, r.stderr, want, "hint: ")
		wantLacks(t, r.stdout+r.stderr, "ran\n", canary)
	}
}
