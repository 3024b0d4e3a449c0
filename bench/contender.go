package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"sandboxd/integration/lab"
)

const (
	unsandboxed     = "unsandboxed"
	sandboxd        = "sandboxd"
	sandboxdRewrite = "sandboxd, rewrite"
	pasta           = "pasta"
	slirp4netns     = "slirp4netns"
	sandboxRuntime  = "sandbox-runtime"
)

// A contender is one way to run a command on the lab's host.
type contender struct {
	name    string
	version string
	missing string // says what is not installed
	start   func(argv ...string) (*process, error)
}

// findContenders sets each one up to reach the allowed HOST:PORT pairs.
func (r *rig) findContenders(allowed []string) ([]contender, error) {
	list, err := json.Marshal(allowed) // which is TOML too
	if err != nil {
		return nil, err
	}
	const (
		policy        = lab.Scratch + "/policy.toml"
		rewritePolicy = lab.Scratch + "/rewrite.toml"
		settings      = lab.Scratch + "/srt.json"
		policyText    = "[network]\nallow_private = %s\n"
		settingsText  = `{"network": {"allowedDomains": %s, "deniedDomains": []},
			"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`
	)
	err = errors.Join(
		os.WriteFile(policy, fmt.Appendf(nil, policyText, list), 0o644),
		os.WriteFile(rewritePolicy, fmt.Appendf(nil, policyText+"data_path = \"rewrite\"\n", list), 0o644),
		os.WriteFile(settings, fmt.Appendf(nil, settingsText, list), 0o644),
	)
	// Falling back to a proxy must fail, not be measured under the wrong name.
	run := func(policy string) []string {
		return []string{sandboxdPath, "run", "--network", "transparent", "--policy", policy, "--"}
	}
	return []contender{
		{name: unsandboxed, start: r.prefixed()},
		{name: sandboxd, version: r.version(sandboxdPath, "version"), start: r.prefixed(run(policy)...)},
		{name: sandboxdRewrite, start: r.prefixed(run(rewritePolicy)...)},
		{
			name: pasta, version: r.version("pasta", "--version"), missing: missing("pasta"),
			// Forwarding no ports spares it a scan of them every second.
			start: r.prefixed("pasta", "--quiet", "--config-net", "--mtu", "65520", "--ipv4-only",
				"--interface", "eth0", "--gateway", lab.SilentIP,
				"-t", "none", "-u", "none", "-T", "none", "-U", "none", "--"),
		},
		r.slirp(slirp4netns, 65520),
		{
			name: sandboxRuntime, missing: missing("srt", "node", "bwrap", "socat", "rg"),
			version: r.version("srt", "--version") + " on Node.js " + r.version("node", "--version"),
			start:   r.prefixed("srt", "--settings", settings, "--"),
		},
	}, err
}

// only returns the contenders with these names.
func (r *rig) only(names ...string) []contender {
	return slices.DeleteFunc(slices.Clone(r.contenders), func(c contender) bool { return !slices.Contains(names, c.name) })
}

func (r *rig) prefixed(prefix ...string) func(...string) (*process, error) {
	return func(argv ...string) (*process, error) {
		return startProcess(r.Host, command(slices.Concat(prefix, argv)...))
	}
}

// version returns the first line that a command prints.
func (r *rig) version(argv ...string) string {
	if p, err := startProcess(r.Host, command(argv...)); err == nil {
		defer p.kill()
		if line, err := p.line(stallLimit); err == nil {
			return line
		}
	}
	return "unknown version"
}

func missing(programs ...string) string {
	programs = slices.DeleteFunc(programs, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
	if len(programs) == 0 {
		return ""
	}
	return "missing " + strings.Join(programs, ", ") + "; run make bench-deps"
}
