package gate

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestDrainWaitsForNothingWhenNothingIsLeftToSend(t *testing.T) {
	w := newWorld(t, "allow a.test")
	over, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, w.Drain(over))

	client, server := w.carried("a.test")
	client.Close()
	_, err := io.ReadAll(server)
	must(t, err)
	must(t, w.Drain(t.Context())) // though the server has not closed
}

func TestWhatACommandWroteBeforeExitingReachesASlowServer(t *testing.T) {
	w := newWorld(t, "allow a.test")
	client, server := w.carried("a.test")
	const size = 4 << 20
	var got int64
	done := make(chan error)
	go func() {
		var err error
		for n := int64(0); err == nil; time.Sleep(time.Millisecond) {
			n, err = io.CopyN(io.Discard, server, 32<<10)
			got += n
		}
		done <- err
	}()
	send(t, client, strings.Repeat("\x00", size))
	client.Close()
	must(t, w.Drain(t.Context()))
	must(t, w.Close())
	if err := <-done; !errors.Is(err, io.EOF) || got != size {
		t.Errorf("the server read %d bytes, then %v", got, err)
	}
	if r := w.lastRecord(); r.Usage == nil || r.BytesSent != size || r.Error != "" {
		t.Errorf("logged %+v, %+v", r, r.Usage)
	}
}

func TestDrainGivesUpOnAServerThatTakesNothingAndTheCutIsAnError(t *testing.T) {
	w := newWorld(t, "allow a.test")
	w.patience = 100 * time.Millisecond
	client, server := w.carried("a.test")
	must(t, client.SetDeadline(time.Now().Add(200*time.Millisecond)))
	for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
		_, err = client.Write(chunk)
	}
	if err := w.Drain(t.Context()); err == nil || !strings.Contains(err.Error(), "a.test:443") {
		t.Errorf("Drain returned %v", err)
	}
	must(t, w.Close())
	if _, err := io.Copy(io.Discard, server); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server saw %v", err)
	}
	if r := w.lastRecord(); r.Usage == nil || r.Error != errSandboxEnded.Error() {
		t.Errorf("logged %+v", r)
	}
}

func TestDrainDoesNotReportAConnectionWhoseClientNeverCame(t *testing.T) {
	w := newWorld(t, "allow a.test")
	w.patience = patient
	w.connect("a.test")
	must(t, w.Drain(t.Context()))
}
