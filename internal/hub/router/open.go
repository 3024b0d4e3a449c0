package router

import (
	"context"
	"net"

	"sandboxd/internal/hub/store"
	"sandboxd/relay"
)

// Open opens a stream from the hub itself to a machine, or returns nil if that is
// offline or in another workspace. The stream is aborted if the machine is cut off.
func (r *Router) Open(workspace, machine string) net.Conn {
	to := r.find(&Uplink{presence: store.Presence{Actor: store.Actor{Workspace: workspace}}, cut: context.Background()}, machine)
	if to == nil {
		return nil
	}
	s, err := to.link.Open(nil)
	if err != nil {
		return nil
	}
	return own{s, context.AfterFunc(to.cut, func() { _ = s.Abort() })}
}

type own struct {
	*relay.Stream
	forget func() bool
}

func (s own) Close() error {
	s.forget()
	return s.Stream.Close()
}
