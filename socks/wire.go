package socks

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"slices"
	"syscall"
)

// The exchange, in which [x] is a length byte and then that many bytes:
//
//	client: 5 [methods]                   server: 5 method
//	client: 1 [user] [password]           server: 1 status
//	client: 5 command 0 type host port    server: 5 reply 0 type host port
const (
	version     = 5
	authVersion = 1

	methodPassword     = 2
	methodUnacceptable = 0xff

	statusAccepted = 0
	statusRejected = 1

	commandConnect = 1

	typeIPv4 = 1
	typeName = 3
	typeIPv6 = 4

	replySucceeded          = 0
	replyNotAllowed         = 2
	replyNetworkUnreachable = 3
	replyHostUnreachable    = 4
	replyRefused            = 5
	replyBadCommand         = 7
	replyBadAddressType     = 8
)

var errRejected = errors.New("handshake rejected")

type target struct {
	host string
	port uint16
}

// handshake takes a client as far as its request, and returns auth's context.
func handshake(ctx context.Context, client io.ReadWriter, auth AuthFunc) (context.Context, target, error) {
	w := wire{client: client}

	w.expect(version)
	if !slices.Contains(w.counted(), methodPassword) {
		w.reject(version, methodUnacceptable)
	}
	w.write(version, methodPassword)

	w.expect(authVersion)
	user, password := w.counted(), w.counted()
	if w.err != nil {
		return nil, target{}, w.err
	}
	ctx, ok := auth(ctx, string(user), string(password))
	if !ok {
		w.reject(authVersion, statusRejected)
	}
	w.write(authVersion, statusAccepted)

	to := w.request()
	return ctx, to, w.err
}

// A wire reads exactly the bytes asked for, so that data sent ahead of the
// reply stays in the socket. After its first error it reads zeros and writes
// nothing.
type wire struct {
	client io.ReadWriter
	err    error
}

func (w *wire) request() (to target) {
	w.expect(version)
	head := w.read(3)
	command, addressType := head[0], head[2]
	switch addressType {
	case typeIPv4:
		to.host = netip.AddrFrom4([4]byte(w.read(4))).String()
	case typeIPv6:
		to.host = netip.AddrFrom16([16]byte(w.read(16))).String()
	case typeName:
		to.host = string(w.counted())
	default:
		w.reject(reply(replyBadAddressType)...)
	}
	to.port = binary.BigEndian.Uint16(w.read(2))
	if command != commandConnect {
		w.reject(reply(replyBadCommand)...)
	}
	return to
}

func (w *wire) read(n int) []byte {
	b := make([]byte, n)
	if w.err == nil {
		_, w.err = io.ReadFull(w.client, b)
	}
	return b
}

func (w *wire) counted() []byte { return w.read(int(w.read(1)[0])) }

func (w *wire) expect(b byte) {
	if w.read(1)[0] != b && w.err == nil {
		w.err = errRejected
	}
}

func (w *wire) write(message ...byte) {
	if w.err == nil {
		_, w.err = w.client.Write(message)
	}
}

// reject writes a last message.
func (w *wire) reject(message ...byte) {
	if w.write(message...); w.err == nil {
		w.err = errRejected
	}
}

// reply gives 0.0.0.0:0 as the bound address: the real one would tell a
// confined client about the network outside.
func reply(code byte) []byte { return []byte{version, code, 0, typeIPv4, 0, 0, 0, 0, 0, 0} }

func writeReply(client io.Writer, code byte) error {
	_, err := client.Write(reply(code))
	return err
}

func replyFor(err error) byte {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return replyNotAllowed
	case errors.Is(err, syscall.ECONNREFUSED):
		return replyRefused
	case errors.Is(err, syscall.ENETUNREACH):
		return replyNetworkUnreachable
	}
	return replyHostUnreachable
}
