package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"sandboxd/internal/hint"
	"sandboxd/internal/httpproxy"
	"sandboxd/netns"
	"sandboxd/socks"
	"sandboxd/tun"
)

const (
	proxyUser = "sandbox"
	// maxHandshakes keeps each proxy within the descriptors that the gate leaves spare.
	maxHandshakes = 256
)

// serveNetwork serves the sockets that init made. Each leads to the same exit.
func (s *Sandbox) serveNetwork(sockets netns.Parcel, out exit) error {
	var result made
	if err := json.Unmarshal(sockets.Data, &result); err != nil {
		return err
	}
	last := len(sockets.Files) - 1
	inside, err := adopt(sockets.Files[last], net.FileListener)
	if err != nil {
		return err
	}
	s.Inside, sockets.Files = inside, sockets.Files[:last]

	password := rand.Text()
	login := socks.Password(proxyUser, password)
	proxyURL := func(scheme string, l net.Listener) string {
		return (&url.URL{Scheme: scheme, User: url.UserPassword(proxyUser, password), Host: l.Addr().String()}).String()
	}

	socksListener, err := adopt(sockets.Files[0], net.FileListener)
	if err != nil {
		return err
	}
	s.serve("the SOCKS5 server", func(ctx context.Context) error {
		return (&socks.Server{Auth: login, Dial: out.dialHost, MaxPending: maxHandshakes}).Serve(ctx, socksListener)
	})
	socksURL := proxyURL("socks5h", socksListener)
	s.environ.Set("SANDBOXD_SOCKS", socksURL)
	if result.Device != nil {
		return s.serveDevice(sockets.Files[1:], *result.Device, out)
	}

	httpListener, err := adopt(sockets.Files[1], net.FileListener)
	if err != nil {
		return err
	}
	s.serve("the HTTP proxy", func(ctx context.Context) error {
		return (&httpproxy.Server{Auth: login, Dial: out.dialHost, MaxPending: maxHandshakes}).Serve(ctx, httpListener)
	})
	httpURL := proxyURL("http", httpListener)
	for _, v := range [][2]string{
		{"ALL_PROXY", socksURL}, {"HTTP_PROXY", httpURL}, {"HTTPS_PROXY", httpURL}, {"NO_PROXY", "localhost,127.0.0.1,::1"},
	} {
		s.environ.Set(v[0], v[1])
		s.environ.Set(strings.ToLower(v[0]), v[1])
	}
	s.environ.Set("NODE_USE_ENV_PROXY", "1")
	if result.NoTUN != "" {
		s.Notices = append(s.Notices, fmt.Sprintf(
			"no TUN device (%s), so using proxy-env mode: only programs that heed proxy variables can connect; see 'sandboxd doctor'",
			result.NoTUN))
	}
	return nil
}

func (s *Sandbox) serveDevice(files []*os.File, info tun.Info, out exit) error {
	udp, err := adopt(files[0], net.FilePacketConn)
	if err != nil {
		return err
	}
	tcp, err := adopt(files[1], net.FileListener)
	if err != nil {
		return err
	}
	s.serve("the resolver", func(ctx context.Context) error { return out.pool.Serve(ctx, udp, tcp) })
	device, err := tun.Import(files[2:], info)
	if err != nil {
		return hint.Wrap(err, "run 'sandboxd doctor'")
	}
	s.serve("the TUN device", func(ctx context.Context) error {
		defer device.Close()
		return device.Serve(ctx, func(ctx context.Context, dst netip.AddrPort) (net.Conn, error) {
			return out.dialAddress(ctx, dst.Addr(), dst.Port())
		})
	})
	return nil
}

// adopt turns a socket's file into a listener, which alone holds it from then on.
func adopt[T any](f *os.File, convert func(*os.File) (T, error)) (T, error) {
	defer f.Close()
	return convert(f)
}
