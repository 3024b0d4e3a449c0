package console

import (
	"net/http"
	"strings"
	"testing"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

func TestTheRecordSaysWhoChangedWhat(t *testing.T) {
	s := newSite(t)
	ctx, owner := t.Context(), s.owner()
	machine := owner.machine("default", "laptop")
	for range 2 {
		must(s.Store.RegisterService(ctx, machine, hubapi.Service{Name: "api", Port: 80}))
	}
	must(s.Store.AddVirtualHost(ctx, machine, hubapi.VirtualHost{Host: "api.internal", Service: "api"}))
	owner.get("/w/default/network").want(http.StatusOK, "api.internal", "127.0.0.1:80", "laptop")
	path := "/w/default/machines/" + machine.Machine
	owner.post(path+"/rename", "name", "no spaces").refused("name").want(http.StatusUnprocessableEntity, `value="no spaces"`)
	owner.post(path+"/rename", "name", " Desk ").done()
	owner.post(path+"/delete", "confirm", "laptop").refused("confirm")
	owner.post(path+"/delete", "confirm", "desk").done()
	must(s.Store.CreateWorkspace(ctx, "lab"))
	owner.post("/w/lab/delete", "confirm", "lab").done()

	var got strings.Builder
	for _, c := range must(s.Store.Changes(ctx, store.FirstOrganisation, 1<<62, 100)) {
		got.WriteString(c.Who + "|" + c.Workspace + "|" + c.What + "\n")
	}
	if want := `owner (owner@example.test)|lab|deleted the workspace; machines revoked: 0
the hub's host|lab|created the workspace
owner (owner@example.test)|default|deleted the machine desk
owner (owner@example.test)|default|renamed the machine laptop to desk
machine laptop|default|added the virtual host api.internal for the service api
machine laptop|default|registered the service api, on port 80 of 127.0.0.1
machine laptop|default|enrolled with a key from owner (owner@example.test)
owner (owner@example.test)|default|made an enrolment key
owner (owner@example.test)||became the first owner of owner's team
the hub's host||invited the first owner
`; got.String() != want {
		t.Errorf("got\n%s", &got)
	}
	for range 100 {
		check(t, s.Store.Note(ctx, store.Actor{Workspace: machine.Workspace}, "filler"))
	}
	owner.get("/changes").want(http.StatusOK, "/changes?before=11")
	owner.get("/changes?before=11").want(http.StatusOK, "deleted the workspace", "invited the first owner")
}

func TestAPolicyIsCheckedBeforeItIsSavedAndOverwritesNobodys(t *testing.T) {
	s := newSite(t)
	owner := s.owner()
	saved := func() hubapi.Policy {
		return must(s.Store.Snapshot(t.Context(), must(s.Store.Workspace(t.Context(), "default")).ID)).Policy
	}
	const path = "/w/default/policy"
	owner.post(path, "version", "0", "deny", "a.example", "only", "ok.example\r\n\r\nb.example:0").
		refused("only").want(http.StatusUnprocessableEntity, "Line 3", "a.example", "b.example:0")
	owner.post(path, "version", "0", "deny", strings.Repeat("a.example\n", 14_000)).refused("deny")
	owner.post(path, "version", "0", "deny", "# leaks\r\nhttps://Paste.example/\r\n", "only", "*.example").done()
	want := hubapi.Policy{Deny: "# leaks\nhttps://Paste.example/", Only: "*.example"}
	owner.post(path, "version", "0", "deny", "mine.example").
		want(http.StatusUnprocessableEntity, "Someone else", "Paste.example", "mine.example", `name="version" value="1"`)
	if saved() != want {
		t.Errorf("%+v", saved())
	}
	owner.post(path, "version", "1", "deny", "mine.example", "only", "*.example").done()
	owner.get("/changes").want(http.StatusOK, "changed the policy; added deny mine.example; removed deny paste.example:443")
}
