package project

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"sandboxd/internal/dirs"
	"sandboxd/policy"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scratch(t *testing.T) (d dirs.Dirs, work string) {
	return dirs.Dirs{Home: t.TempDir(), Config: t.TempDir(), State: t.TempDir()}, t.TempDir()
}

func rules(t *testing.T, flag, text string) []policy.Rule {
	file, err := policy.FromFlags("/", policy.Flag{Name: flag, Value: text})
	if err != nil {
		t.Error(err)
	}
	return file.Rules()
}

func wantRules(t *testing.T, s Source, want string) {
	t.Helper()
	file, err := s.Load()
	check(t, err)
	if got := fmt.Sprint(file.Network.Allow, file.Network.Deny); got != want {
		t.Errorf("allow and deny are %s, want %s", got, want)
	}
}

func TestReloadSeesTheUsersChangesAndNotTheProjects(t *testing.T) {
	d, work := scratch(t)
	check(t, os.WriteFile(work+"/"+FileName, []byte(`network.allow = ["a.test"]`), 0o600))
	_, err := Trust(d, work, "")
	check(t, err)
	first, err := Read(d, work, nil, nil)
	check(t, err)
	data, err := json.Marshal(first)
	check(t, err)
	var s Source
	check(t, json.Unmarshal(data, &s))

	check(t, os.WriteFile(work+"/"+FileName, []byte(`network.allow = ["*"]`), 0o600))
	check(t, os.WriteFile(d.UserPolicy(), []byte(`network.allow = ["user.test"]`), 0o600))
	root, err := Root(d, work)
	check(t, err)
	check(t, AddRules(d, root, rules(t, "--deny", "b.test")...))
	wantRules(t, s, "[user.test a.test] [b.test]")
}

func TestOnlyDenyRulesReachANestedProject(t *testing.T) {
	d, work := scratch(t)
	check(t, os.MkdirAll(work+"/inner/.git", 0o700))
	check(t, AddRules(d, work, append(rules(t, "--allow", "a.test"), rules(t, "--deny", "b.test")...)...))
	check(t, AddRules(d, Global, rules(t, "--allow", "c.test")...))
	s, err := Read(d, work+"/inner", nil, nil)
	check(t, err)
	wantRules(t, s, "[c.test] [b.test]")
}

func TestConcurrentWritersLoseNoRule(t *testing.T) {
	d, work := scratch(t)
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			if err := AddRules(d, work, rules(t, "--allow", fmt.Sprintf("h%d.test", i))...); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	file, err := Source{Dirs: d, Folder: work, Root: work}.Added()
	if err != nil || len(file.Rules()) != 16 {
		t.Errorf("got %v, %v", file.Rules(), err)
	}
}

func TestVersionOneOpensAndOthersStopTheLoad(t *testing.T) {
	d, work := scratch(t)
	s := Source{Dirs: d, Folder: work, Root: work}
	check(t, os.MkdirAll(d.Rules(), 0o700))
	put := func(text string) { check(t, os.WriteFile(recordPath(d.Rules(), Global), []byte(text), 0o600)) }
	put(`{"version":1,"data":{"project":"global","rules":[{"kind":"deny","rule":"a.test"}]}}`)
	wantRules(t, s, "[] [a.test]")
	for text, cause := range map[string]string{`{"version":2,"data":[]}`: "newer", `{"version":1,"da`: "damaged", `{}`: "damaged"} {
		put(text)
		if _, err := s.Load(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}
}
