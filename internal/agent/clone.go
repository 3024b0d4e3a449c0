package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/localapi"
	"sandboxd/internal/project"
	"sandboxd/policy"
)

// CloneRequest returns the request with which the agent's creator makes another
// like it. It is judged as any other, so it gives no one more than they could ask for.
//
// No one else may: the creator chose which of the caller's variables go in.
func (e Entry) CloneRequest(d dirs.Dirs, c localapi.Caller, ask localapi.Clone) (r localapi.Create, notices []string, err error) {
	if e.parent() != c.Agent || c.Owner && e.Origin != nil {
		return r, nil, localapi.Errorf(localapi.Denied, "only the creator of %s may clone it", e.Name).WithHint("start another with 'sandboxd agent create'")
	}
	k, err := e.recipe()
	if err != nil {
		return r, nil, err
	}
	r = k.Create
	r.Name, r.Env = ask.Name, ask.Env
	// Grants go by id, since another agent may have taken a name.
	r.Flags = withoutFlags(r.Flags, "--grant")
	for _, grant := range e.Grants {
		r.Flags = append(r.Flags, "--grant="+grant)
	}
	added, err := project.Stored(ownStore(e.folder), ownRules)
	if err != nil {
		return r, nil, err
	}
	for _, rule := range added.Network.Deny {
		r.Flags = append(r.Flags, "--deny="+rule.String())
	}
	for _, name := range k.Values {
		i := slices.IndexFunc(ask.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
		if i < 0 {
			return r, nil, localapi.Errorf(localapi.Invalid, "%s was given a value for %s, and values are never stored", e.Name, name).
				WithHint("set it again, as in: %s=VALUE sandboxd agent clone %s", name, e.Name)
		}
		r.Flags = append(r.Flags, "--env="+ask.Env[i])
		notices = append(notices, name+" has its value from your environment, since the one that "+e.Name+" had was not stored")
	}
	if c.Owner && e.Branch != "" {
		r.Flags = e.newBranch(r.Flags)
	}
	if k.Folder != "" {
		r.Source, err = e.readAgain(d, k, Flags(r.Flags))
		r.Flags = nil
	}
	return r, notices, err
}

func withoutFlags(words []string, names ...string) []string {
	return slices.DeleteFunc(words, func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return slices.Contains(names, name)
	})
}

// newBranch asks for a generated branch. It starts from the agent's own if the agent took that as it was.
// A reviewer's clone stays where it is, or it would have no work to review.
func (e Entry) newBranch(words []string) []string {
	if slices.Contains(words, "--existing=true") {
		if slices.Contains(words, "--read-only=true") {
			return words
		}
		words = append(words, "--from="+e.Branch)
	}
	return append(withoutFlags(words, "--worktree", "--branch", "--existing"), "--worktree=true", "--branch=", "--existing=false")
}

// readAgain gathers the policy as the owner's command line did, with the same checks of trust.
func (e Entry) readAgain(d dirs.Dirs, k recipe, flags []policy.Flag) (*project.Source, error) {
	var paths []string
	for _, f := range k.Files {
		descriptor := strings.HasPrefix(f.Path, "/proc/") || strings.HasPrefix(f.Path, "/dev/fd/") || f.Path == "/dev/stdin"
		if info, err := os.Stat(f.Path); descriptor || err != nil || !info.Mode().IsRegular() {
			return nil, e.uncloneable("its policy " + f.Path + " is not a file that can be read again")
		}
		paths = append(paths, f.Path)
	}
	if folder, err := filepath.EvalSymlinks(k.Create.Dir); err != nil || folder != k.Folder {
		return nil, e.uncloneable("its folder " + k.Create.Dir + " has gone, or leads elsewhere")
	}
	source, err := project.Read(d, k.Create.Dir, paths, flags)
	if err != nil {
		return nil, err
	}
	for i, f := range k.Files {
		if digestOf(source.Files[i].Data) != f.Digest {
			return nil, e.uncloneable("its policy " + f.Path + " has changed")
		}
	}
	return &source, nil
}
