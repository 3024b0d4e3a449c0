package socks

import (
	"context"
	"encoding/binary"
	"io"
	"slices"
)

// Handshake is the first half of [Server.Serve], for a server that carries
// connections in a way of its own. It takes a client as far as its CONNECT, and
// returns auth's context. The caller then sends [Reply].
func Handshake(ctx context.Context, client io.ReadWriter, auth AuthFunc) (_ context.Context, host string, port uint16, err error) {
	ctx, to, err := handshake(ctx, client, auth)
	return ctx, to.host, to.port, err
}

// Reply returns the answer to a CONNECT whose dial ended with err, which may be nil.
func Reply(err error) []byte {
	if err == nil {
		return reply(replySucceeded)
	}
	return reply(replyFor(err))
}

// Request returns all that a client sends, for one that does not wait between
// the steps. Each string is cut at 255 bytes.
func Request(user, password, host string, port uint16) []byte {
	counted := func(s string) []byte {
		s = s[:min(len(s), 255)]
		return append([]byte{byte(len(s))}, s...)
	}
	return binary.BigEndian.AppendUint16(slices.Concat(
		[]byte{version, 1, methodPassword, authVersion}, counted(user), counted(password),
		[]byte{version, commandConnect, 0, typeName}, counted(host)), port)
}
