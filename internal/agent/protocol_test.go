package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/localsock"
)

// registered makes a supervisor's folder, with nothing serving it yet.
func registered(t *testing.T) (*folder, Entry) {
	t.Helper()
	d := dirs.Dirs{State: filepath.Join(t.TempDir(), strings.Repeat("long", 40))}
	f, err := claim(d, Record{ID: "id", Name: "name", Kind: Foreground, PID: os.Getpid()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.remove)
	e, err := Find(d, "name")
	if err != nil {
		t.Fatal(err)
	}
	return f, e
}

func serveForTest(t *testing.T, f *folder, routes ...route) {
	var server sync.WaitGroup
	server.Go(func() {
		serve(t.Context(), localsock.OwnerOnly(f.control, func() {}), func() []route { return routes }, nil)
	})
	t.Cleanup(server.Wait)
}

func TestCallCarriesAnswersErrorsAndHints(t *testing.T) {
	f, e := registered(t)
	const half call[int, int] = "half"
	serveForTest(t, f, half.route(func(_ context.Context, n int) (int, error) {
		if n%2 != 0 {
			return 0, hint.Wrap(errors.New("odd"), "add one")
		}
		return n / 2, nil
	}))
	if n, err := half.do(t.Context(), e.Client(), 4); n != 2 || err != nil {
		t.Errorf("got %d, %v", n, err)
	}
	if _, err := half.do(t.Context(), e.Client(), 3); err == nil || err.Error() != "odd" || hint.Of(err) != "add one" {
		t.Errorf("got %v", err)
	}
	if _, err := e.Client().Identity(t.Context()); !strings.Contains(hint.Of(err), "another release") {
		t.Errorf("an unknown request gave %v", err)
	}
}

func TestRequestToAHungSupervisorFailsAndNeverTakesEffect(t *testing.T) {
	t.Parallel()
	f, e := registered(t)
	const note call[string, nothing] = "note"
	if _, err := note.do(t.Context(), e.Client(), "abandoned"); !errors.Is(err, ErrNoAnswer) {
		t.Fatalf("got %v", err)
	}
	notes := make(chan string, 2)
	t.Cleanup(func() {
		if len(notes) != 1 || <-notes != "fresh" {
			t.Error("the abandoned request was served")
		}
	})
	serveForTest(t, f, note.route(func(_ context.Context, text string) (nothing, error) {
		notes <- text
		return nothing{}, nil
	}))
	if _, err := note.do(t.Context(), e.Client(), "fresh"); err != nil {
		t.Fatal(err)
	}
}

func TestStreamOutlivesTheTimeAllowedForItsRequest(t *testing.T) {
	t.Parallel()
	f, e := registered(t)
	const slow stream[nothing, string] = "slow"
	serveForTest(t, f, slow.route(func(ctx context.Context, _ nothing, send func(string) error) error {
		return errors.Join(await(ctx, time.After(localsock.RequestPatience+200*time.Millisecond)), send("late"))
	}))
	got := ""
	err := slow.do(t.Context(), e.Client(), nothing{}, func(s string) error {
		got = s
		return nil
	})
	if got != "late" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
