package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"sandboxd/netns"
	"sandboxd/policy"
	"sandboxd/tun"
)

// resolver is where a sandbox's programs find DNS.
const resolver = "192.0.2.53"

// InsideSocket is where a sandbox's programs find its supervisor. An abstract
// name belongs to a network namespace, so each sandbox has its own.
const InsideSocket = "@sandboxd"

func resolverFiles() map[string][]byte {
	return map[string][]byte{
		"resolv.conf":   []byte("nameserver " + resolver + "\n"),
		"hostname":      []byte(hostname + "\n"),
		"hosts":         []byte("127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 " + hostname + "\n"),
		"nsswitch.conf": []byte("passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n"),
	}
}

// wanted goes to init, and made comes back with these files: the SOCKS5
// listener, then either the HTTP proxy's listener, or the two DNS sockets and
// the device's files, and last the listener on InsideSocket.
type (
	wanted struct {
		Capture policy.Capture
		Path    tun.Path
	}
	made struct {
		Device *tun.Info // nil in proxy-env mode
		NoTUN  string    // why, if that mode was not asked for
	}
)

func networkRequest(n policy.Network) ([]byte, error) {
	paths := map[policy.DataPath]tun.Path{policy.DataPathShortcut: tun.Shortcut, policy.DataPathRewrite: tun.Rewrite}
	return json.Marshal(wanted{Capture: n.Capture.Value, Path: paths[n.DataPath.Value]})
}

// setUpNetwork runs in init. The sockets that it makes belong to the sandbox's
// network, wherever they are served from.
func setUpNetwork(input []byte) (parcel netns.Parcel, err error) {
	var want wanted
	if err := json.Unmarshal(input, &want); err != nil {
		return parcel, err
	}
	var result made
	var device *tun.Device
	if want.Capture != policy.CaptureProxyEnv {
		device, err = tun.Open(tun.Config{Path: want.Path, Local: []netip.Addr{netip.MustParseAddr(resolver)}})
		if errors.Is(err, tun.ErrUnavailable) && want.Capture == policy.CaptureAuto {
			result.NoTUN = err.Error()
		} else if err != nil {
			return parcel, err
		}
	}
	sockets := [][2]string{{"tcp4", "127.0.0.1:0"}, {"tcp4", "127.0.0.1:0"}}
	if device != nil {
		sockets = [][2]string{sockets[0], {"udp4", resolver + ":53"}, {"tcp4", resolver + ":53"}}
	}
	for _, s := range sockets {
		f, err := listenFile(s[0], s[1])
		if err != nil {
			return parcel, fmt.Errorf("inside the sandbox: %w", err)
		}
		parcel.Files = append(parcel.Files, f)
	}
	if device != nil {
		files, info := device.Export()
		parcel.Files, result.Device = append(parcel.Files, files...), &info
	}
	own, err := listenFile("unix", InsideSocket)
	if err != nil {
		return parcel, fmt.Errorf("inside the sandbox: %w", err)
	}
	parcel.Files = append(parcel.Files, own)
	parcel.Data, err = json.Marshal(result)
	return parcel, err
}

func listenFile(network, address string) (*os.File, error) {
	if network == "udp4" {
		conn, err := net.ListenPacket(network, address)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return conn.(*net.UDPConn).File()
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // splice needs plain TCP
	listener, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.(interface{ File() (*os.File, error) }).File()
}
