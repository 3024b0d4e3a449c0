package main

import (
	"cmp"
	"os"
	"path/filepath"
)

const sshThroughSandboxd = "ssh, through sandboxd"

// sshSuite runs whole commands on another machine, beside OpenSSH through a jump host.
func sshSuite(r *rig) []table {
	s, err := newSite(uplink{}, uplink{})
	contenders := []contender{broken(sandboxd, err), broken(sshThroughSandboxd, err), broken(openSSH, err)}
	if err == nil {
		defer s.close()
		contenders = s.shells()
	}
	timing := func(label string, rounds int, t target, command ...string) row {
		return row{label: label, decimals: 1, lowerIsBetter: true, target: t,
			cells: alternate(label, rounds, contenders, func(c contender) (float64, error) { return timeCommand(c, command...) })}
	}
	return []table{{"A command on another machine", []row{
		timing("`ssh MACHINE -- true`, start to exit, ms", 3*r.rounds, target{factor: 8, peer: openSSH}, "true"),
		timing("The same, with 200 MB of output, ms", r.rounds, target{}, "head", "-c", "200000000", "/dev/zero"),
	}}}
}

// shells returns each way to run a command on far, whose output is thrown away on near.
func (s *site) shells() []contender {
	via := func(name string, err error, command ...string) contender {
		if err != nil {
			return broken(name, err)
		}
		return contender{name: name, start: s.client(append([]string{"sh", "-c", `exec "$@" >/dev/null`, "sh"}, command...)...)}
	}
	root, ours := filepath.Join(s.dir, "root"), filepath.Join(s.dir, "sandboxd_config")
	err := os.Mkdir(root, 0o755)
	if err == nil {
		err = s.joinWorkspace("--root", root, "--serve", "ssh")
	}
	own := via(sandboxd, err, s.sandboxd(s.near, "ssh", "far", "--")...)
	if absent := missing("ssh", "ssh-keygen", sshdPath); absent != "" {
		return []contender{own, {name: sshThroughSandboxd, missing: absent}, {name: openSSH, missing: absent}}
	}
	text, unprinted := s.output(s.near, "ssh-config")
	err = cmp.Or(err, unprinted, os.WriteFile(ours, []byte(text), 0o600))
	theirs, unserved := s.serveSSH()
	return []contender{own, via(sshThroughSandboxd, err, "ssh", "-F", ours, "far.sandboxd"), via(openSSH, unserved, "ssh", "-F", theirs, "far")}
}
