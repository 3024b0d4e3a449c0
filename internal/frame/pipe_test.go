package frame

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// across returns what a Pipe reads from a peer that sends bytes as they are and goes.
func across(wire []byte) ([]byte, error) {
	near, far := net.Pipe()
	var sending sync.WaitGroup
	defer sending.Wait()
	defer near.Close()
	sending.Go(func() {
		_, _ = far.Write(wire)
		far.Close()
	})
	return io.ReadAll(NewPipe(near, bufio.NewReader(near)))
}

func TestAPipeEndsCleanlyOnlyIfNothingIsMissing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 6000)).Draw(t, "pieces")
		near, far := net.Pipe()
		go func() {
			p := NewPipe(far, nil)
			for _, piece := range pieces {
				_, _ = p.Write(piece)
			}
			p.Close()
		}()
		wire, _ := io.ReadAll(near)
		whole := bytes.Join(pieces, nil)
		if got, err := across(wire); err != nil || !bytes.Equal(got, whole) {
			t.Fatalf("read %d of %d bytes: %v", len(got), len(whole), err)
		}
		got, err := across(wire[:rapid.IntRange(0, len(wire)-1).Draw(t, "cut")])
		if !errors.Is(err, ErrCut) || !bytes.HasPrefix(whole, got) {
			t.Fatalf("a cut stream gave %d bytes and %v", len(got), err)
		}
	})
}

func FuzzPipe(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x00"))
	f.Add([]byte("\xff\xff\xff\xffhi"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		if _, err := across(wire); err == nil && !bytes.Contains(wire, make([]byte, 4)) {
			t.Fatal("a clean end that was never sent")
		}
	})
}
