// Package relay connects machines that cannot reach each other, through a hub
// that cannot read what they say. It has three layers.
//
// A [Link] is one WebSocket that carries hashicorp/yamux. A machine makes one
// with a [Dialer], and the hub with [Accept].
//
// A [Stream] is opened on a link from either end, with a header that says what
// it is for. The hub connects two of them with [Join].
//
// An [Endpoint] runs TLS 1.3 over joined streams, under the Ed25519 keys of the
// two machines, and gives a [Conn] for each request that the far one accepts.
//
// Streams and connections read [io.EOF] only after the peer's CloseWrite or
// Close. An abort, a refusal and a lost link are errors.
//
// docs/relay-protocol.md describes the bytes on the wire.
package relay
