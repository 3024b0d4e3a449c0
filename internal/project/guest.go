package project

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"sandboxd/internal/dirs"
	"sandboxd/policy"
)

// Guest makes a Source that of a sandbox which another machine asked for. It
// has this machine's policy without the owner's credentials, and what it asked for.
type Guest struct {
	Home, Workspace string
	Asked           policy.File // from Permit
	// Agent is set if an agent asked. It gets only the root, and the public hosts that its Limits allow too.
	Agent  bool
	Limits policy.Narrowing
}

// ReadForGuest is Read for a sandbox on a workspace root. A sandboxd.toml that
// was never trusted does not count, or any upload could lock every caller out.
func ReadForGuest(d dirs.Dirs, root string, g Guest) (Source, error) {
	at, err := locate(d, root)
	if err != nil {
		return Source{}, err
	}
	s := Source{Dirs: d, WorkDir: root, Folder: at.folder, Root: at.root, Guest: &g}
	for dir := range upward(at.folder) {
		if file := filepath.Join(dir, FileName); exists(recordPath(d.Trust(), file)) {
			s.Project, err = readProjectFile(d, file)
			break
		}
	}
	if err == nil {
		_, s.Registries, err = s.merge()
	}
	return s, err
}

// limit turns the machine's policy into the guest's.
func (g *Guest) limit(own policy.File) policy.File {
	own.Secrets, own.Process.APIKeys, own.Files.Logins, own.Files.Sockets, own.Process.Grants = nil, nil, nil, nil, nil
	own.Process.Env = slices.DeleteFunc(own.Process.Env, func(v policy.Variable) bool { return !v.HasValue })
	own.Ports.Publish = nil // a second shell would find them taken
	if n := &own.Network; g.Agent {
		n.Allow = slices.DeleteFunc(n.Allow, func(r policy.Rule) bool { return !r.Public() })
		n.AllowPrivate, n.AllowVirtual, n.Mode = nil, nil, policy.Setting[policy.Mode]{}
		own.Files.Read, own.Files.Write, own.Files.Etc, own.Ports.Host, own.Process.Env = nil, nil, nil, nil, nil
	}
	origin := policy.Origin{Source: "given to a remote caller"}
	own.Files.Home = policy.Setting[string]{Value: g.Home, Origin: origin}
	own.Network.Workspace = policy.Setting[string]{Value: g.Workspace, Origin: origin}
	merged := policy.Merge(own, g.Asked)
	merged.Files.Etc = map[string][]byte{}
	maps.Copy(merged.Files.Etc, own.Files.Etc)
	maps.Copy(merged.Files.Etc, g.Asked.Files.Etc)
	return merged
}

// Excess is something that a guest asked for and may not have. It matches fs.ErrPermission.
type Excess string

func (e Excess) Error() string { return string(e) }

// Is makes it a denial.
func (e Excess) Is(target error) bool { return target == fs.ErrPermission }

// Permit returns what asked adds to a guest's policy, or an Excess if that is
// more than widest says. The deny rules, HTTP rules and caps of widest come with it.
func (s Source) Permit(asked, widest policy.File) (policy.File, error) {
	own, err := s.Load()
	if err == nil {
		widest, _, err = s.withPresets(widest)
	}
	if err != nil {
		return policy.File{}, err
	}
	both := policy.Merge(own, widest)
	asked = policy.Merge(asked)
	if err := cmp.Or(permitRules(asked, both.Rules()), permitLimits(asked.Limits, both.Limits), permitRest(asked, widest)); err != nil {
		return policy.File{}, err
	}
	if asked.Secrets, err = permitSecrets(asked.Secrets, widest.Secrets); err != nil {
		return policy.File{}, err
	}
	bounds := policy.File{Network: policy.Network{Deny: widest.Network.Deny}, HTTP: widest.HTTP, Limits: widest.Limits}
	asked, _, err = s.withPresets(policy.Merge(bounds, asked))
	return asked, err
}

// permitSecrets returns the owner's entries, which add up by name, with only the
// hosts that were asked for. Only the owner says where a value comes from.
func permitSecrets(asked, offered []policy.Secret) (given []policy.Secret, _ error) {
	for _, wish := range asked {
		var sites []policy.Site
		for _, entry := range offered {
			if entry.Name == wish.Name {
				sites, entry.Sites = append(sites, entry.Sites...), wish.Sites
				given = append(given, entry)
			}
		}
		if sites == nil || slices.ContainsFunc(wish.Sites, func(site policy.Site) bool { return !slices.Contains(sites, site) }) {
			return nil, Excess("the secret " + wish.Name + " for those hosts")
		}
	}
	return given, nil
}

func permitRules(asked policy.File, known []policy.Rule) error {
	for _, wish := range asked.Rules() {
		if wish.Kind != policy.Deny && !slices.ContainsFunc(known, func(r policy.Rule) bool { return r.Covers(wish) }) {
			return Excess(wish.Flag())
		}
	}
	return nil
}

func permitLimits(asked, most policy.Limits) error {
	return cmp.Or(within(asked.Timeout, most.Timeout), within(asked.Memory, most.Memory), within(asked.CPUs, most.CPUs), within(asked.PIDs, most.PIDs))
}

func within[T ~int | ~int64 | ~float64](asked, most policy.Setting[T]) error {
	if asked.Origin == (policy.Origin{}) || most.Value == 0 || asked.Value > 0 && asked.Value <= most.Value {
		return nil
	}
	return Excess(fmt.Sprintf("%s %v", asked.Origin, asked.Value))
}

// permitRest needs every other entry to be in widest as it is, so a new key is refused by default.
func permitRest(asked, widest policy.File) error {
	n := &asked.Network
	n.Allow, n.AllowPrivate, n.AllowVirtual, n.Deny, asked.Secrets, asked.Limits = nil, nil, nil, nil, nil, policy.Limits{}
	asked.Process.Env = slices.DeleteFunc(slices.Clone(asked.Process.Env), func(v policy.Variable) bool { return v.HasValue })
	known := map[[2]string]bool{}
	for _, e := range widest.Entries() {
		known[[2]string{e.Key, e.Value}] = e.Origin != "default" || known[[2]string{e.Key, e.Value}]
	}
	for _, e := range asked.Entries() {
		if e.Origin != "default" && !known[[2]string{e.Key, e.Value}] {
			return Excess(e.Origin + " " + e.Value)
		}
	}
	return nil
}
