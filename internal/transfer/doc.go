// Package transfer copies ordinary files and folders between machines.
//
// A Server confines callers to one root, and speaks two protocols over the same
// store: SFTP for stock clients, and a pipelined one for Copy, which wire.go
// describes. Both run over any connection. Nothing beneath a root is trusted to
// stay as it was last seen, because an agent may be working there.
package transfer
