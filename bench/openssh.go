package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	openSSH  = "OpenSSH"
	sshdPath = "/usr/sbin/sshd" // sshd insists on being started by its full path
	sshPort  = "2222"
)

// openSSH forwards the server's port from near to far: ssh -J hub -L.
func (s *site) openSSH() contender {
	if absent := missing("ssh", "ssh-keygen", sshdPath); absent != "" {
		return contender{name: openSSH, missing: absent}
	}
	config, err := s.serveSSH()
	if err == nil {
		const server = "127.0.0.1:" + serverPort
		err = s.serve(s.near, server, "ssh", "-F", config, "-N", "-L", server+":"+server, "far")
	}
	if err != nil {
		return broken(openSSH, err)
	}
	return contender{name: openSSH, start: s.client()}
}

// serveSSH starts sshd on the hub and on far. It returns a file for ssh -F on
// near, in which the host "far" is reached through the hub.
func (s *site) serveSSH() (config string, err error) {
	const (
		serverText = `Port ` + sshPort + `
HostKey %[1]s
AuthorizedKeysFile %[1]s.pub
PidFile none
StrictModes no
UsePAM no
Subsystem sftp internal-sftp
`
		clientText = `Host far
	HostName ` + farIP + `
	ProxyJump hub
Host hub
	HostName ` + hubNearIP + `
Host *
	Port ` + sshPort + `
	Ciphers aes128-gcm@openssh.com
	IdentityFile %s
	BatchMode yes
	StrictHostKeyChecking no
	UserKnownHostsFile /dev/null
	LogLevel ERROR
`
	)
	key, server := filepath.Join(s.dir, "ssh-key"), filepath.Join(s.dir, "sshd_config")
	config = filepath.Join(s.dir, "ssh_config")
	if err := errors.Join(
		s.near.Run(command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)),
		os.WriteFile(server, fmt.Appendf(nil, serverText, key), 0o600),
		os.WriteFile(config, fmt.Appendf(nil, clientText, key), 0o600),
	); err != nil {
		return "", err
	}
	sshd := []string{sshdPath, "-D", "-e", "-f", server}
	return config, errors.Join(s.serve(s.hub, hubNearIP+":"+sshPort, sshd...), s.serve(s.far, farIP+":"+sshPort, sshd...))
}
