package remote

import (
	"io"
	"net"

	"sandboxd/internal/transfer"
)

func (v *Visit) files() transfer.Server {
	owner := v.Caller.Agent.Owner()
	return transfer.Server{Host: transfer.HostOf(v.host.dirs), Root: v.Root, MayForce: v.Unsandboxed || v.Caller.Local && owner, Agent: !owner}
}

// ServeFiles is the handler of serving.Files.
func ServeFiles(v *Visit, conn net.Conn) error {
	session, err := v.files().Serve(v.Context(), conn)
	v.Describe(session.String())
	return err
}

// ServeSFTP serves a visit of serving.Files to OpenSSH's clients.
func ServeSFTP(v *Visit, conn io.ReadWriteCloser) error {
	session, err := v.files().ServeSFTP(v.Context(), conn)
	v.Describe(session.String())
	return err
}

// Describe puts this machine's own account in the record that ends the visit, in place of the caller's.
func (v *Visit) Describe(what string) {
	if what != "" {
		v.entry.record.Detail = string(v.kind) + ": " + what
	}
}
