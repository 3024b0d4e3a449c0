package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"sandboxd/internal/dirs"
	"sandboxd/internal/written"
	"sandboxd/policy"
)

// Global stands in for a project's root, and means every project.
const Global = "global"

type addedRules struct {
	Project string      `json:"project"`
	Rules   []addedRule `json:"rules"`
}

type addedRule struct {
	Kind policy.Kind `json:"kind"`
	Rule string      `json:"rule"`
}

func stored(r policy.Rule) addedRule { return addedRule{r.Kind, r.String()} }

// AddRules stores rules for the project at root, or for Global. Each replaces
// any stored there with the same hosts and ports, whatever its kind.
func AddRules(d dirs.Dirs, root string, rules ...policy.Rule) error {
	return editRules(d, root, func(all []addedRule) []addedRule {
		all = without(all, rules)
		for _, r := range rules {
			if !slices.Contains(all, stored(r)) {
				all = append(all, stored(r))
			}
		}
		return all
	})
}

// RemoveRules removes the stored rules with these hosts and ports, whatever
// their kind.
func RemoveRules(d dirs.Dirs, root string, rules ...policy.Rule) error {
	return editRules(d, root, func(all []addedRule) []addedRule { return without(all, rules) })
}

func without(all []addedRule, rules []policy.Rule) []addedRule {
	gone := map[string]bool{}
	for _, r := range rules {
		gone[r.String()] = true
	}
	return slices.DeleteFunc(all, func(a addedRule) bool { return gone[a.Rule] })
}

func editRules(d dirs.Dirs, root string, edit func([]addedRule) []addedRule) error {
	if err := os.MkdirAll(d.Rules(), 0o700); err != nil {
		return dirs.StateError(err)
	}
	lock := flock.New(filepath.Join(d.Rules(), "lock"))
	if err := lock.Lock(); err != nil {
		return dirs.StateError(err)
	}
	defer lock.Close()
	path := recordPath(d.Rules(), root)
	old, err := readRecord[addedRules](path)
	if err != nil {
		return err
	}
	if old == nil {
		old = &addedRules{}
	}
	return writeRecord(path, addedRules{root, edit(old.Rules)})
}

// Added returns the stored rules that apply: the global ones, the project's,
// and the deny rules of the folders above it. Those count so that an agent
// cannot shed them by making a subfolder look like a project of its own.
func (s Source) Added() (policy.File, error) {
	var files []policy.File
	for _, root := range append([]string{Global}, slices.Collect(upward(s.Folder))...) {
		path := recordPath(s.Dirs.Rules(), root)
		record, err := readRecord[addedRules](path)
		if err != nil {
			return policy.File{}, err
		} else if record == nil {
			continue
		}
		file, err := record.parse(root == Global || written.Within(root, s.Root))
		if err != nil {
			return policy.File{}, fmt.Errorf("%s: %w", path, err)
		}
		files = append(files, file)
	}
	return policy.Merge(files...), nil
}

func (a addedRules) parse(allows bool) (policy.File, error) {
	var flags []policy.Flag
	for _, r := range a.Rules {
		if allows || r.Kind == policy.Deny {
			flags = append(flags, policy.Flag{Name: "--" + string(r.Kind), Value: r.Rule})
		}
	}
	file, err := policy.FromFlags("/", flags...)
	origin := policy.Origin{Source: "added for " + a.Project}
	if a.Project == Global {
		origin.Source = "added for every project"
	}
	return withOrigin(file, origin), err
}

// withOrigin gives a file's rules an origin that says more than a flag's name.
func withOrigin(file policy.File, origin policy.Origin) policy.File {
	n := file.Network
	for _, rules := range [][]policy.Rule{n.Allow, n.AllowPrivate, n.AllowVirtual, n.Deny} {
		for i := range rules {
			rules[i].Origin = origin
		}
	}
	return file
}
