package gitguard

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"
)

// gitlinks lists the submodules in an index, as far as it is well formed: git
// enters each of them whether or not .gitmodules names it. The layout is that of
// gitformat-index(5), versions 2 to 4.
func gitlinks(index io.Reader, hashSize int) (paths []string) {
	const (
		modeAt, hashAt = 24, 40
		gitlink        = 0o160000
		extended       = 0x4000
		lengthMask     = 0xfff
		maxName        = 1 << 20
	)
	r := bufio.NewReaderSize(index, 64<<10)
	head := make([]byte, hashAt+hashSize+2)
	if _, err := io.ReadFull(r, head[:12]); err != nil || string(head[:4]) != "DIRC" {
		return nil
	}
	version := binary.BigEndian.Uint32(head[4:])
	var name []byte
	for range binary.BigEndian.Uint32(head[8:]) {
		if _, err := io.ReadFull(r, head); err != nil || len(paths) > maxPaths {
			break
		}
		size, flags := len(head), binary.BigEndian.Uint16(head[len(head)-2:])
		if flags&extended != 0 {
			size += 2
			_, _ = r.Discard(2) // the next read fails too
		}
		kept := 0
		if version == 4 {
			kept = max(0, len(name)-readOffset(r))
		}
		name = name[:kept]
		// Git goes by the stated length where there is one, and so must we.
		if length := int(flags & lengthMask); length != lengthMask {
			rest, err := r.Peek(max(0, length-kept) + 1)
			if err != nil {
				break
			}
			name = append(name, rest...)
			_, _ = r.Discard(len(rest)) // they are buffered
		} else {
			for err := bufio.ErrBufferFull; err == bufio.ErrBufferFull && len(name) < maxName; { //nolint:errorlint // never wrapped
				var rest []byte
				rest, err = r.ReadSlice(0)
				name = append(name, rest...)
			}
		}
		if version != 4 {
			_, _ = r.Discard(-(size + len(name)) & 7) // the next read fails too
		}
		name = name[:max(0, len(name)-1)]
		if binary.BigEndian.Uint32(head[modeAt:])&0o170000 == gitlink {
			path, _, _ := bytes.Cut(name, []byte{0})
			if len(path) < unix.PathMax { // git could not open a longer one
				paths = append(paths, string(path))
			}
		}
	}
	return paths
}

// readOffset reads git's variable-length integer, up to a bound beyond any name.
func readOffset(r io.ByteReader) int {
	for n := 0; n < 1<<23; n = (n + 1) << 7 {
		b, err := r.ReadByte()
		if n |= int(b & 0x7f); err != nil || b < 0x80 {
			return n
		}
	}
	return 1 << 23
}
