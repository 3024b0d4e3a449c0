package uplink

import (
	"log/slog"
	"os"
	"testing"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hubapi"
	"sandboxd/policy"
)

func TestAPolicyThatCannotBeReadAllowsNothing(t *testing.T) {
	d := dirs.Dirs{State: t.TempDir()}
	w := &Workspace{Name: "lab", machine: &Machine{config: Config{Dirs: d}}, log: slog.New(slog.DiscardHandler)}
	if err := save(path(d, membershipsFile), Memberships{{Name: w.Name}}); err != nil {
		t.Fatal(err)
	}
	own, _ := policy.ParseRules(policy.Allow, "a.test", policy.Origin{})
	target, _ := policy.ParseTarget("a.test:443")
	for deny, allowed := range map[string]bool{"b.test": true, "b.test in a later syntax": false} {
		if err := w.keepPolicy(hubapi.Policy{Deny: deny}); err != nil {
			t.Fatal(err)
		}
		if imposed, err := Imposed(d); err != nil || policy.Compile(append(imposed, own...)).Decide(target).Allowed != allowed {
			t.Errorf("%q: %v, %v", deny, imposed, err)
		}
	}
	if err := os.Truncate(w.file(policyFile), 5); err != nil {
		t.Fatal(err)
	}
	if _, err := Imposed(d); err == nil {
		t.Error("a damaged file passed for no policy")
	}
}
