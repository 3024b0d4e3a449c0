// Package sshd speaks SSH between machines: the daemon's server, the client of
// 'sandboxd ssh', and the configuration that leads OpenSSH to that server.
//
// The stream beneath has already proved both machines' keys and named the
// caller, so the server asks for no login and its host key means nothing.
package sshd

import (
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// The channel requests that 'sandboxd ssh' adds to RFC 4254.
const (
	requestCommand = "command@sandboxd" // a commandMessage, in place of "shell" or "exec"
	requestReport  = "report@sandboxd"  // to the client: a shell.Report, in JSON
)

// maxCommand keeps a command within the 256 KiB of an SSH packet.
const maxCommand = 250 << 10

// statusFailed is the exit status when sandboxd itself fails.
const statusFailed = 125

type (
	commandMessage struct {
		Dir  string
		Args string // each followed by a NUL; none for the login shell
	}
	terminalMessage struct {
		Type                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
	resizeMessage   struct{ Cols, Rows, Width, Height uint32 }
	variableMessage struct{ Name, Value string }
	textMessage     struct{ Text string } // a command line, a subsystem or a signal
	statusMessage   struct{ Status uint32 }
	forwardMessage  struct {
		Host     string
		Port     uint32
		FromHost string
		FromPort uint32
	}
)

// ciphers leaves out ChaCha20, which OpenSSH would prefer and Go is slow at.
func ciphers() []string { return []string{ssh.CipherAES128GCM, ssh.CipherAES256GCM} }

// SSH names a signal without its "SIG".
func signalName(sig syscall.Signal) string   { return unix.SignalName(sig)[len("SIG"):] }
func signalNamed(name string) syscall.Signal { return unix.SignalNum("SIG" + name) }
