package tun_test

import (
	"context"
	"io/fs"
	"log"
	"net"
	"net/netip"

	"sandboxd/tun"
)

// Run in a new network namespace, this leads port 80 of every address to a
// unix socket and denies everything else.
func Example() {
	device, err := tun.Open(tun.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer device.Close()

	err = device.Serve(context.Background(), func(ctx context.Context, dst netip.AddrPort) (net.Conn, error) {
		if dst.Port() != 80 {
			return nil, fs.ErrPermission
		}
		return new(net.Dialer).DialContext(ctx, "unix", "/run/web.sock")
	})
	log.Print(err)
}
