package integration

import (
	"strings"
	"syscall"
	"testing"
)

func TestHubHostCommandsWorkBesideARunningHub(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	wantContains(t, h.sandboxd("hub", "enroll-key").exits(1).stderr, "no hub database", "hub serve")
	wantContains(t, h.sandboxd("hub", "serve", "--listen", ":7420").exits(1).stderr, "loopback only", "--public-url")

	hub := h.start(h.command("sandboxd", "hub", "serve"))
	hub.expect("hub is listening")
	wantContains(t, h.exec("curl", "-fsS", "http://127.0.0.1:7420/readyz").ok().stdout, "ok")
	key := h.sandboxd("hub", "enroll-key").ok()
	if !strings.HasPrefix(key.stdout, "sbxd1_") || len(strings.Fields(key.stdout+key.stderr)) != 1 {
		t.Errorf("more than a key: %s", key)
	}
	wantContains(t, h.sandboxd("hub", "enroll-key", "--workspace", "research").exits(1).stderr, "workspace create research")
	h.sandboxd("hub", "workspace", "create", "Research").ok()
	wantContains(t, h.sandboxd("hub", "enroll-key", "--workspace", "research", "--json").ok().stdout, `"url":"http://127.0.0.1:7420"`)
	wantContains(t, h.sandboxd("hub", "machine", "delete", "nobody").exits(1).stderr, `no machine "nobody"`)

	h.sandboxd("hub", "backup", "saved.json").ok()
	h.sandboxd("hub", "workspace", "delete", "research").ok()
	wantLacks(t, h.sandboxd("hub", "workspace", "list").ok().stdout, "research")
	wantContains(t, h.sandboxd("hub", "restore", "--force", "saved.json").exits(1).stderr, "a hub is running")
	hub.signal(syscall.SIGTERM)
	hub.wait().ok()
	wantContains(t, h.sandboxd("hub", "restore", "saved.json").exits(1).stderr, "--force")
	wantLacks(t, h.sandboxd("hub", "restore", "--force", "saved.json").ok().stderr, "hub machine list")
	wantContains(t, h.sandboxd("hub", "restore", "--quiet", "--database", "elsewhere.db", "saved.json").ok().stderr, "hub machine list")
	wantContains(t, h.sandboxd("hub", "workspace", "list").ok().stdout, "default", "research")
}
