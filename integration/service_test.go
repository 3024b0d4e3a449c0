package integration

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"sandboxd/integration/lab"
)

func TestAServiceAdmitsOnlyTheMachinesAndAgentsThatItLists(t *testing.T) {
	builder, laptop, server := echoPair(t)
	builder.sandboxd("service", "register", "api", "--port", "8080", "--allow-machine", "Laptop", "--allow-agent", "coder,tester").ok()
	laptop.sandbox("--name", "other", "--allow", virtualAPI).cannotReach(virtualAPI, 80)
	builder.sandbox("--name", "coder", "--allow", virtualAPI).cannotReach(virtualAPI, 80)
	if _, err := laptop.dialVia(laptop.proxyURL(), virtualAPI); err == nil {
		t.Error("the other machine's owner was admitted")
	}
	server.wantAccepts(0)
	wantEqual(t, "the caller's reason", laptop.logged("deny", virtualAPI, 80).Reason, "service-denied")
	wantEqual(t, "the refused caller", builder.logged("deny", virtualAPI, 8080).Agent, "other@laptop")

	builder.sandboxd("machine", "rename", "laptop", "notebook").ok()
	laptop.sandbox("--name", "coder", "--allow", virtualAPI).reaches(virtualAPI, 80)
	wantEcho(t, builder.mustDial(virtualAPI), "its own owner")
	for _, flag := range []string{"--allow-machine=", "--allow-agent=", "--allow-machine=nobody"} {
		builder.sandboxd("service", "register", "api", "--port", "8080", flag).exits(1)
	}
}

func TestAnAgentCannotBorrowANameForItsChild(t *testing.T) {
	builder, laptop, server := echoPair(t)
	laptop.need("curl")
	builder.sandboxd("service", "register", "api", "--port", "8080", "--allow-agent", "deployer").ok()
	laptop.sh("sandboxd agent create --name deployer -- curl -m 30 http://api.internal/ && sandboxd agent wait deployer --until exited",
		"--name", "intern", "--grant", "agents", "--allow", virtualAPI).ok()
	wantEqual(t, "the refused caller", builder.logged("deny", virtualAPI, 8080).Agent, "intern/deployer@laptop")
	server.wantAccepts(0)
}

// echoInside serves one connection after another on the sandbox's localhost.
func (s *sandbox) echoInside(address string) {
	s.t.Helper()
	listener, err := s.net.Listen("tcp", address)
	check(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			echo(&mockConn{Conn: conn, mock: &mock{}})
			conn.Close()
		}
	}()
}

func TestAServiceMayRunInsideASandbox(t *testing.T) {
	builder, laptop, onHost := echoPair(t)
	wantContains(t, builder.sandboxd("service", "register", "api", "--port", "8080", "--agent", "web").exits(1).stderr, `"web"`)
	web := builder.sandbox("--name", "web")
	web.echoInside("127.0.0.1:8080")
	builder.sandboxd("service", "register", "api", "--port", "8080", "--agent", "web").ok()
	client := laptop.sandbox("--allow", virtualAPI)
	client.reaches(virtualAPI, 80)
	web.wait()
	client.cannotReach(virtualAPI, 80)
	builder.sandbox("--name", "web").echoInside("[::1]:8080")
	client.reaches(virtualAPI, 80)
	onHost.wantAccepts(0)
}

func TestAnAgentOffersOnlyItsOwnSandboxUnderItsOwnName(t *testing.T) {
	builder, laptop, onHost := echoPair(t)
	builder.sandbox("--name", "neighbour")
	wantContains(t, builder.sh("sandboxd service register web --port 8080").exits(1).stderr, "--grant services")

	refused := []string{
		"service register web --port 8080 --agent neighbour", "service register web --port 8080 --host " + lab.FarIP,
		"service register api --port 8080", "service delete api", "service probe api", "machine delete laptop",
		"virtual-host add web.internal web", "virtual-host add www.neighbour.internal web", "virtual-host add a.b.coder.internal web",
		"virtual-host add api.coder.internal api", "virtual-host delete api.internal",
	}
	script := "sandboxd service register web --port 8080 && sandboxd virtual-host add WWW.coder.internal web || exit 1\n"
	for _, command := range refused {
		script += "sandboxd " + command + " && exit 1\n"
	}
	builder.write("agent.sh", "#!/bin/sh\n{\n"+script+"sandboxd service list\n} >&2\nexec probe hold\n")
	agent := builder.sandboxRunning([]string{"--name", "Coder", "--grant", "services"}, "./agent.sh")
	wantContains(t, agent.stderr.String(), "only for its own sandbox", "NAME.coder.internal", "is taken", "www.coder.internal")
	wantLacks(t, agent.stderr.String(), "api.internal  ")
	agent.echoInside("127.0.0.1:8080")

	laptop.awaitOutput(true, "www.coder.internal", "virtual-host", "list")
	client := laptop.sandbox("--allow", "*.internal")
	client.reaches("www.coder.internal", 80)
	agent.wait()
	builder.sandbox("--name", "Coder").echoInside("127.0.0.1:8080") // which has no grant
	client.cannotReach("www.coder.internal", 80)
	onHost.wantAccepts(0)
	client.reaches(virtualAPI, 80)
}

func TestDeletingAServiceDeletesItsAliasesAndStopsNothing(t *testing.T) {
	builder, laptop, server := echoPair(t)
	open := laptop.mustDial(virtualAPI)
	laptop.sandboxd("service", "delete", "api").ok()
	wantLacks(t, laptop.sandboxd("virtual-host", "list").ok().stdout, virtualAPI)
	wantEcho(t, open, "still open")
	server.wantAccepts(1)
	eventually(t, "its machine to drop its record", func() bool {
		return !strings.Contains(builder.read(builder.state+"/state/uplink/workspaces/default/records.json"), `"api"`)
	})
}

func TestAServiceDeletedWhileTheHubIsAwayStaysDeleted(t *testing.T) {
	builder, laptop, server := echoPair(t)
	builder.fleet.stopHub(syscall.SIGTERM)
	builder.sandboxd("service", "delete", "api").ok()
	builder.sandbox("--allow", virtualAPI).cannotReach(virtualAPI, 80)
	builder.fleet.startHub()
	laptop.awaitOutput(false, "api", "service", "list")
	server.wantAccepts(0)
}

// A restored backup is a hub that says what the machine never agreed to, or no longer does.
func TestTheHubCannotMakeAMachineServeOrRerouteAService(t *testing.T) {
	builder, laptop, old := echoPair(t)
	f := builder.fleet
	builder.offer("gone", 8080, laptop)
	f.sandboxd("hub", "backup", "backup.db").ok()
	moved := builder.serve("127.0.0.1", 9090, echo)
	builder.sandboxd("service", "register", "api", "--port", "9090").ok()
	builder.sandboxd("service", "delete", "gone").ok()
	f.stopHub(syscall.SIGTERM)
	f.sandboxd("hub", "restore", "--force", "backup.db").ok()
	f.startHub()
	laptop.awaitOnline()
	builder.awaitOnline()

	s := laptop.sandbox("--allow", "*.internal")
	s.cannotReach("gone.internal", 80)
	s.reaches(virtualAPI, 80)
	old.wantAccepts(0)
	moved.wantAccepts(1)
	laptop.awaitOutput(false, "8080", "service", "list")
}

func TestATokenNamesTheAgentAndOnlyForAServiceThatItMayReach(t *testing.T) {
	builder, laptop, _ := echoPair(t)
	laptop.need("curl")
	builder.offer("db", 5432, laptop)
	const ask = "sandboxd identity token "
	wantContains(t, laptop.sh(ask+"db", "--allow", virtualAPI).exits(1).stderr, "allow no virtual host")
	laptop.sh(ask+"api", "--allow-private", virtualAPI).exits(1)
	laptop.sh(ask+"db", "--allow", "db.internal:5000-6000", "--deny", "db.internal:5000").ok()
	builder.sandboxd("service", "register", "api", "--port", "8080", "--allow-agent", "coder").ok()
	wantContains(t, laptop.sh(ask+"api", "--name", "other", "--allow", virtualAPI).exits(1).stderr, "does not admit other@laptop")
	token := strings.TrimSpace(laptop.sh(ask+"api", "--name", "coder", "--allow", virtualAPI).ok().stdout)

	var set struct{ Keys []struct{ X string } }
	check(t, json.Unmarshal([]byte(laptop.exec("curl", "-ksS", hubURL+"/.well-known/jwks.json").ok().stdout), &set))
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) {
		key, err := base64.RawURLEncoding.DecodeString(set.Keys[0].X)
		return ed25519.PublicKey(key), err
	}, jwt.WithValidMethods([]string{"EdDSA"}), jwt.WithAudience("api"), jwt.WithExpirationRequired())
	check(t, err)
	for claim, want := range map[string]string{"agent": "coder", "machine": "laptop", "workspace": "default", "service": "api"} {
		wantEqual[any](t, claim, claims[claim], want)
	}
	wantEqual(t, "lifetime", claims["exp"].(float64)-claims["iat"].(float64), time.Minute.Seconds())
	for audience, want := range map[string]string{"api": `"active":true`, "db": `{"active":false}`} {
		wantContains(t, laptop.exec("curl", "-ksS", "-H", "Content-Type: application/json", "-d", `{"token":"`+token+`","audience":"`+audience+`"}`,
			hubURL+"/.sandboxd/identity/verify").ok().stdout, want)
	}
}

func TestEachMistakeAboutAServiceHasItsOwnMessage(t *testing.T) {
	_, laptop, _ := echoPair(t)
	laptop.offer("own", 1)
	for command, want := range map[string]string{
		"service register api --port 1":               "taken by another machine",
		"service register a/b --port 1":               "not a valid service name",
		"service register x --port 70000":             "not a port",
		"service register x --port 1 --protocol ftp":  "not a protocol",
		"service probe nothing":                       `no service "nothing"`,
		"virtual-host add api.internal own":           "taken by another service",
		"virtual-host add a..internal own":            "invalid host name",
		"virtual-host add 10.0.0.1 own":               "invalid host name",
		"virtual-host delete x.internal":              "no virtual host",
		"machine rename self builder":                 "is taken",
		"machine delete nobody":                       `no machine "nobody"`,
		"machine list --workspace research":           `no workspace called "research"`,
		"forward 0 " + net.JoinHostPort("a_b!", "80"): "invalid host name",
	} {
		wantContains(t, laptop.sandboxd(strings.Fields(command)...).fails().stderr, want, "hint:")
	}
	wantContains(t, laptop.run("--workspace", "research", "--", "true").exits(125).stderr, `no workspace called "research"`)
}

func TestAHubThatDoesNotAnswerCannotKeepAServiceOpen(t *testing.T) {
	f := newFleet(t)
	m := f.join("builder")
	m.serve("127.0.0.1", 8080, echo)
	m.offer("api", 8080)
	conn := m.sandbox("--name", "coder", "--allow", virtualAPI).connect(virtualAPI, 80)
	wantEcho(t, conn, "admitted")
	f.hub.signal(syscall.SIGSTOP)
	defer f.hub.signal(syscall.SIGCONT)
	m.sandboxd("service", "register", "api", "--port", "8080", "--allow-agent", "other").ok()
	wantCut(t, conn)
}
