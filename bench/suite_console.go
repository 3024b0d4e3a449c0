package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"sandboxd/internal/hub/console"
	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
	"sandboxd/relay"
)

const (
	consoleMachines = 500 // besides the real one
	consoleDir      = homeDir + "/console"
	loginCookie     = "__Host-sandboxd_login"
)

// A crowdedHub is a real hub whose machines are all connected, each with a service and a virtual host.
type crowdedHub struct {
	*rig
	process   *process
	store     *store.Store
	uplinks   []*hubapi.Uplink
	serving   sync.WaitGroup
	web       *http.Transport
	origin    string
	cookie    string
	realKey   string
	workspace store.Workspace
}

// consoleSuite times each page, from the request to its last byte.
func consoleSuite(r *rig) []table {
	defer os.RemoveAll(consoleDir)
	h := &crowdedHub{rig: r}
	defer h.close()
	unready := h.start(context.Background(), consoleDir+"/hub.db")
	t := table{title: fmt.Sprintf("The console, with %d machines, %d agents, and %d log records on one more", consoleMachines, consoleAgents, consoleRecords)}
	for _, path := range []string{
		"/w/default/machines", "/w/default/machines/machine-0", "/w/default/network", "/w/default/policy", "/changes", "/people", "/settings",
		"/w/default/agents", "/w/default/agents/new", echoPage, "/w/default/network/questions",
		"/w/default/network/connections", "/w/default/network/connections?host=h1&verdict=deny",
	} {
		timing := row{label: path + ", ms", decimals: 1, lowerIsBetter: true, target: target{atMost: 200}}
		timing.cells = alternate(timing.label, 3*r.rounds, []contender{{name: sandboxd}}, func(contender) (float64, error) {
			if unready != nil {
				return 0, unready
			}
			return h.timePage(path)
		})
		t.rows = append(t.rows, timing)
	}
	t.rows = append(t.rows, h.echoRows(unready)...)
	return []table{t}
}

func (h *crowdedHub) dial(_ context.Context, network, _ string) (net.Conn, error) {
	return h.Host.Dial(network, "127.0.0.1:7420")
}

func (h *crowdedHub) start(ctx context.Context, database string) (err error) {
	// Machines dial plain HTTP from their own namespace only, so this is https.
	if h.process, err = startProcess(h.Host, command("sh", "-c", `exec "$@" 2>&1`, "sh",
		sandboxdPath, "hub", "serve", "--database", database, "--public-url", "https://127.0.0.1:7420")); err != nil {
		return err
	}
	for line := ""; !strings.Contains(line, "hub is listening"); {
		if line, err = h.process.line(stallLimit); err != nil {
			return err
		}
	}
	if err := h.process.stdout.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	h.serving.Go(func() { _, _ = io.Copy(io.Discard, h.process.lines) })
	if h.store, err = store.Open(ctx, database); err != nil {
		return err
	}
	if err := h.signIn(ctx); err != nil {
		return err
	}
	if h.workspace, err = h.store.Workspace(ctx, hubapi.DefaultWorkspace); err != nil {
		return err
	}
	var dialers []*hubapi.Dialer
	for i := range consoleMachines {
		d, err := h.enroll(ctx, fmt.Sprint("machine-", i))
		if err != nil {
			return err
		}
		dialers = append(dialers, d)
	}
	if err := h.joinReal(ctx); err != nil {
		return err
	}
	// Watching starts last, or each arrival would be announced to all before it.
	for _, d := range dialers {
		up, err := d.Dial(ctx)
		if err != nil {
			return err
		}
		h.uplinks = append(h.uplinks, up)
		if err := report(up); err != nil {
			return err
		}
	}
	var watching sync.WaitGroup
	for _, up := range h.uplinks {
		watching.Add(1)
		watches := sync.OnceFunc(watching.Done)
		h.serving.Go(func() {
			defer watches()
			_ = up.Serve(hubapi.Handler{Snapshot: func(*hubapi.Snapshot) { watches() }, Stream: func(_ string, s *relay.Stream) { s.Close() }})
		})
	}
	watching.Wait()
	return errors.Join(
		h.awaitPage("/w/default/machines", fmt.Sprintf("%d of %[1]d online", consoleMachines+1)),
		h.awaitPage("/w/default/agents", fmt.Sprintf("%d of %[1]d running", consoleAgents+1)),
		h.awaitPage("/w/default/network/connections?machine=real", fmt.Sprintf(">%d denied", consoleRecords/5)),
	)
}

func (h *crowdedHub) signIn(ctx context.Context) error {
	now := time.Now()
	self, err := h.store.Hub(ctx)
	if err != nil {
		return err
	}
	h.origin, h.cookie = string(console.OriginOf(self)), store.NewSecret()
	h.web = &http.Transport{DialContext: h.dial, TLSClientConfig: self.Address.TLSConfig()}
	secret, err := h.store.InviteFirstOwner(ctx, store.FirstOrganisation, "", now)
	if err != nil {
		return err
	}
	link, err := h.store.Link(ctx, secret, now)
	if err != nil {
		return err
	}
	owner, err := h.store.Register(ctx, link, store.Person{Name: "Owner", Email: "owner@example.com"}, "Bench")
	if err != nil {
		return err
	}
	return h.store.StartLogin(ctx, h.cookie, store.Login{Person: owner, Started: now, Expires: now.Add(time.Hour)})
}

func (h *crowdedHub) enroll(ctx context.Context, name string) (*hubapi.Dialer, error) {
	key, err := h.store.NewEnrollmentKey(ctx, h.workspace, time.Now())
	if err != nil {
		return nil, err
	}
	d := &hubapi.Dialer{Release: "1.0.0", DialContext: h.dial}
	if _, d.Key, err = ed25519.GenerateKey(nil); err != nil {
		return nil, err
	}
	if d.Membership, err = hubapi.Enroll(ctx, key, hubapi.Identity{Installation: rand.Text(), Key: d.Key}, name, h.dial); err != nil {
		return nil, err
	}
	actor := store.Actor{Workspace: h.workspace.ID, Machine: d.Machine}
	if _, err := h.store.RegisterService(ctx, actor, hubapi.Service{Name: name, Port: 8080}); err != nil {
		return nil, err
	}
	_, err = h.store.AddVirtualHost(ctx, actor, hubapi.VirtualHost{Host: name + ".internal", Service: name})
	return d, err
}

func (h *crowdedHub) get(path string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, h.origin+path, nil)
	if err != nil {
		return "", err
	}
	request.AddCookie(&http.Cookie{Name: loginCookie, Value: h.cookie})
	response, err := h.web.RoundTrip(request) // a redirect to the sign-in page is a failure
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

func (h *crowdedHub) timePage(path string) (float64, error) {
	began := time.Now()
	_, err := h.get(path)
	return time.Since(began).Seconds() * 1000, err
}

func (h *crowdedHub) close() {
	_, _ = h.real("agent", "delete", "--force", "echo") // these fail if it never started
	_, _ = h.real("daemon", "stop")
	if h.process != nil {
		h.process.kill()
	}
	for _, up := range h.uplinks {
		up.Close()
	}
	if h.store != nil {
		h.store.Close()
	}
	h.serving.Wait()
}
