package duplex

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// acceptPause is the wait after a failed accept, such as for lack of descriptors.
const acceptPause = 20 * time.Millisecond

// Serve runs handle in a goroutine for each connection of ln, until ctx ends,
// when it returns nil, or ln stops listening. Then it closes ln, ends the
// handlers' context and waits for them. A handler owns its connection.
//
// A handler holds one of limit places until it returns or calls release. While
// none is free, clients wait in the listener's backlog.
func Serve(ctx context.Context, ln net.Listener, limit int, handle func(ctx context.Context, conn net.Conn, release func())) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() {
		<-ctx.Done()
		ln.Close()
	})

	places := make(chan struct{}, limit)
	for {
		select {
		case places <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		conn, err := Accept(ctx, ln)
		if conn == nil {
			return err
		}
		running.Go(func() {
			release := sync.OnceFunc(func() { <-places })
			defer release()
			handle(ctx, conn, release)
		})
	}
}

// Accept returns the next connection, and outlasts shortages. Once ctx has
// ended, a failure returns neither a connection nor an error.
func Accept(ctx context.Context, ln net.Listener) (net.Conn, error) {
	for {
		conn, err := ln.Accept()
		if err == nil {
			return conn, nil
		}
		// accept(2) reports shortages, and errors of the one new connection, by
		// many numbers. Only EINVAL says that the socket no longer listens.
		var errno syscall.Errno
		if ctx.Err() == nil && (!errors.As(err, &errno) || errno == syscall.EINVAL) {
			return nil, err
		}
		select {
		case <-time.After(acceptPause):
		case <-ctx.Done():
			return nil, nil
		}
	}
}
