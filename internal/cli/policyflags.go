package cli

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/project"
	"sandboxd/policy"
)

// policyFlags are the flags that shape a sandbox. Each has a key in a policy file.
type policyFlags struct {
	files []string
	flags []policy.Flag
}

func (p *policyFlags) register(set *pflag.FlagSet) {
	set.SortFlags = false
	for _, f := range []struct{ name, help string }{
		{"preset", "add the hosts and settings of a tool, by `name`; see 'sandboxd policy presets'"},
		{"allow", "allow connections that match this `rule`, such as example.com or '*.example.com:8443'"},
		{"allow-private", "allow a `rule`, and let its name resolve to private or loopback addresses"},
		{"allow-virtual", "allow a `rule` as a virtual host, whatever its name"},
		{"deny", "deny connections that match this `rule`, whatever else allows them"},
		{"secret", "give the command a stand-in for a variable, and swap it on HTTPS requests to these hosts: `NAME=HOST[,HOST]`"},
		{"http", "let a host take only requests that match such a `rule`, as in 'GET,HEAD api.github.com/repos/acme/**'"},
		{"ro", "show this `path` read-only"},
		{"rw", "let the command write this `path`"},
		{"branch", "work in a worktree on this new `branch`, in place of a generated name"},
		{"from", "start the worktree from this branch, remote branch or `commit`, in place of the current one"},
		{"branch-prefix", "start generated branch names with this `text` (default agent/)"},
		{"setup", "run this shell `script` in a new worktree, inside the sandbox, before the command"},
		{"teardown", "run this shell `script` in a worktree, inside a sandbox, before deleting it"},
		{"home", "use the home with this `name`, in place of the folder's private one"},
		{"login", "share this login `file` of the home between projects"},
		{"socket", "let the command connect to the unix socket at this `path`, such as \"$SSH_AUTH_SOCK\""},
		{"publish", "let the host's localhost, or ADDR, reach a port inside: `[ADDR:][HOSTPORT:]PORT`"},
		{"host-port", "let the command reach this `port` of the host's localhost"},
		{"via", "send allowed connections through the http, https or socks5 proxy at this `URL`, or none"},
		{"via-bypass", "connect directly to allowed hosts that match this `rule`"},
		{"via-resolve", "`what` the proxy is sent: auto (a checked address, or the name if it has none here), proxy (always the name) or local (never)"},
		{"workspace", "find virtual hosts in the workspace of this `name`, and not the default one"},
		{"timeout", "end the command after this `duration`, such as 30m, with status 124"},
		{"memory", "cap memory at this `size`, such as 2G"},
		{"cpus", "cap processor time at this `number` of cores, such as 1.5"},
		{"pids", "cap the `number` of processes and threads"},
		{"env", "pass on a variable, or set it: `NAME[=VALUE]`"},
		{"api-key", "as --secret, but only if the variable is set: `NAME=HOST[,HOST]`"},
		{"grant", "give the command a `power`: agents to create children, agents:NAME to drive that agent, services to offer its own, or ssh:MACHINE"},
		{"mode", "`what` happens to a connection that no rule covers: enforce (denied, the default), ask or learn"},
		{"ask-timeout", "how long a question waits in ask mode: a `duration` up to 2m (default 1m)"},
		{"network", "`how` connections are caught: auto (the default), transparent or proxy-env"},
		{"data-path", "`how` caught packets are delivered: auto (the default), shortcut or rewrite"},
		{"pool", "the `range` that names get their virtual addresses from (default 198.18.0.0/15)"},
		{"nested-namespaces", "whether the command may make user namespaces: `true|false` (default true)"},
	} {
		if set.Lookup(f.name) != nil {
			continue // the command has its own use for it
		}
		set.Func(f.name, f.help, func(value string) error {
			p.flags = append(p.flags, policy.Flag{Name: "--" + f.name, Value: value})
			return nil
		})
	}
	for _, f := range []struct{ name, help string }{
		{"worktree", "work in a checkout of its own, on a new branch that appears in your repository"},
		{"carry", "bring your uncommitted and untracked changes to the worktree"},
		{"existing", "use the worktree or the branch that --branch names, as it is"},
		{"read-only", "let the command read the project and its repository, and change neither"},
	} {
		set.BoolFunc(f.name, f.help, func(value string) error {
			p.flags = append(p.flags, policy.Flag{Name: "--" + f.name, Value: value})
			return nil
		})
	}
	set.Func("policy", "read a policy `file`; flags add to it", func(path string) error {
		p.files = append(p.files, path)
		return nil
	})
}

// source reads the layers of policy that apply in the working folder.
func (p *policyFlags) source() (project.Source, error) {
	d, dir, err := whereabouts()
	if err != nil {
		return project.Source{}, err
	}
	return project.Read(d, dir, p.files, p.flags)
}

// load merges the layers, for a command that starts nothing.
func (p *policyFlags) load() (policy.File, error) {
	d, dir, err := whereabouts()
	if err != nil {
		return policy.File{}, err
	}
	source, err := project.Inspect(d, dir, p.files, p.flags)
	if err != nil {
		return policy.File{}, err
	}
	return source.Load()
}

// whereabouts returns sandboxd's own folders and the working folder.
func whereabouts() (dirs.Dirs, string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return dirs.Dirs{}, "", hint.Wrap(fmt.Errorf("the working folder: %w", err), "change to a folder that exists")
	}
	d, err := dirs.Find()
	return d, dir, err
}
