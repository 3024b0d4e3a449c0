package login

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sandboxd/policy"
)

type home struct {
	*Sharer
	t    *testing.T
	path string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start stands for a sandbox starting with the home in dir.
func start(t *testing.T, store, dir string) home {
	h := home{New(store, dir, []policy.Login{{Path: ".tool/auth.json"}}), t, dir + "/.tool/auth.json"}
	h.Sync()
	return h
}

func (h home) save(text string) {
	check(h.t, os.MkdirAll(filepath.Dir(h.path), 0o700))
	check(h.t, os.WriteFile(h.path+".new", []byte(text), 0o600))
	check(h.t, os.Rename(h.path+".new", h.path))
}

func (h home) want(text string) {
	h.t.Helper()
	notices := h.Sync()
	if got, _ := os.ReadFile(h.path); string(got) != text || notices != nil {
		h.t.Fatalf("the login is %.40q, with notices %q; want %q", got, notices, text)
	}
}

func loggedIn(t *testing.T) (store string, a, b home) {
	store = t.TempDir()
	a, b = start(t, store, t.TempDir()), start(t, store, t.TempDir())
	a.save("1")
	a.want("1")
	b.want("1")
	return store, a, b
}

func TestTheFirstOfTwoRefreshesWins(t *testing.T) {
	_, a, b := loggedIn(t)
	a.save("2")
	b.save("{}")
	a.want("2")
	b.want("2")
	a.want("2")
}

func TestARefreshSurvivesAKilledSupervisor(t *testing.T) {
	store, a, b := loggedIn(t)
	a.save("2")
	start(t, store, a.home).want("2")
	b.want("2")
}

func TestALogoutSpreadsButAClearedHomeDoesNot(t *testing.T) {
	store, a, b := loggedIn(t)
	check(t, os.Remove(a.path))
	a = start(t, store, a.home)
	a.want("1")
	check(t, os.Remove(a.path))
	a.want("")
	start(t, store, b.home).want("")
}

func TestWhatIsNoLoginIsNeverShared(t *testing.T) {
	outside := t.TempDir() + "/auth.json"
	check(t, os.WriteFile(outside, []byte("7"), 0o600))
	for name, plant := range map[string]func(string) error{
		"link":   func(path string) error { return os.Symlink(outside, path) },
		"pipe":   func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"folder": func(path string) error { return os.Mkdir(path, 0o700) },
		"torn":   func(path string) error { return os.WriteFile(path, []byte(`{"a`), 0o600) },
		"huge":   func(path string) error { return os.WriteFile(path, []byte(strings.Repeat("1", maxLogin+1)), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			store, a, b := loggedIn(t)
			check(t, os.Remove(a.path))
			check(t, plant(a.path))
			if len(a.Sync()) != 1 {
				t.Error("the user was not told")
			}
			b.want("1")
			start(t, store, a.home).want("1")
		})
	}
	store, a, b := loggedIn(t)
	check(t, os.RemoveAll(filepath.Dir(a.path)))
	check(t, os.Symlink(filepath.Dir(outside), filepath.Dir(a.path)))
	start(t, store, a.home)
	b.want("1")
	if got, _ := os.ReadFile(outside); string(got) != "7" {
		t.Errorf("a file outside the home became %q", got)
	}
}
