package transfer

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
)

// script records what a sender would say.
func script(say func(w *wire)) []byte {
	var said bytes.Buffer
	w := newWire(&said)
	say(w)
	w.flush()
	return said.Bytes()
}

func (w *wire) sendWhole(name, data string) {
	a := attributes{Size: int64(len(data)), Mode: 0o4755}
	send(w, kindFile, offer{attributes: a}, name)
	send(w, kindStart, start{attributes: a}, "")
	w.send(kindData, data)
	send(w, kindEnd, xxhash.Sum64String(data), "")
}

func (r *rig) play(said []byte) {
	r.serve = func(conn net.Conn) {
		go func() { _, _ = conn.Write(said) }()
		_, _ = io.Copy(io.Discard, conn)
	}
}

func inFolder(name string, say func(w *wire)) []byte {
	return script(func(w *wire) {
		send(w, kindFolder, offer{attributes: attributes{Mode: 0o777}}, name)
		say(w)
		w.send(kindLeave, "")
		w.send(kindFinish, "")
	})
}

func TestAHostileListingCannotWriteOutsideItsTarget(t *testing.T) {
	r := newRig(t)
	r.play(inFolder("t", func(w *wire) { w.sendWhole("control", "x") }))
	r.succeeds("-r", "a:t", "here")
	if mode := r.shell("stat -c %a here/t/control; ln -s ../../outside here/t/link"); mode != "755" {
		t.Fatal(mode)
	}
	before := r.tree("here")
	for _, name := range []string{"..", ".", "", "../../outside/canary", r.path("outside/canary"), "link/canary", "nul\x00"} {
		r.play(inFolder("t", func(w *wire) { w.sendWhole(name, "x") }))
		r.fails("broke the copy protocol", "-r", "a:t", "here")
	}
	for _, said := range [][]byte{
		inFolder("unasked", func(*wire) {}),
		inFolder(".", func(w *wire) { w.sendWhole(".profile", "x") }),
		inFolder("t", func(w *wire) { w.send(kindLeave, ""); w.sendWhole(".profile", "x") }),
		inFolder("t", func(w *wire) { w.send(kindLeave, ""); w.send(kindLeave, "") }),
		inFolder("t", func(w *wire) { send(w, kindFolder, offer{}, "link"); w.sendWhole("canary", "x") }),
		inFolder("t", func(w *wire) { w.sendWhole(partialName("f"), "x"); w.send(kindData, "") }),
		inFolder("t", func(w *wire) { w.send(kindData, strings.Repeat("x", chunk+1)) }),
		inFolder("t", func(w *wire) {
			for range window + 1 {
				send(w, kindFile, offer{}, "f")
			}
		}),
	} {
		r.play(said)
		r.fails("broke the copy protocol", "-r", "a:t", "here")
	}
	r.play(inFolder("t", func(*wire) {}))
	r.fails("broke the copy protocol", "a:t", "here") // without -r
	r.expectTree("here", before)
	r.expect("outside", "canary", "canary")
}

func FuzzReceiver(f *testing.F) {
	f.Add(inFolder("t", func(w *wire) { w.sendWhole("f", "data") }))
	f.Add(inFolder("t", func(w *wire) { w.sendEvent(Event{Path: "p", Err: errLink}) }))
	f.Fuzz(func(t *testing.T, said []byte) {
		r := newRig(t)
		files, err := openStore("/", hostIn(r.dir), false)
		r.check(err)
		defer files.close()
		h := hello{Sources: []source{{Name: []byte("t")}}, Target: []byte(r.path("here")), Recursive: true}
		conn := struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(said), io.Discard}
		_ = runReceiver(t.Context(), h, files, newWire(conn), observer{func(Event) {}, func(Progress) {}})
		entries, err := os.ReadDir(r.path("here"))
		if r.check(err); len(entries) > 1 || len(entries) == 1 && entries[0].Name() != "t" && !isTemporary(entries[0].Name()) {
			t.Fatal(entries)
		}
		r.expect("outside", "canary", "canary")
	})
}
