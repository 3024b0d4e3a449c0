package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sandboxd/integration/lab"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 60 * time.Second

// canary is in every file and variable that a sandbox must not see.
const canary = "canary-5f1d0c"

// canaryFiles are in every host's home.
var canaryFiles = []string{
	".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".netrc", ".bashrc", "notes.txt", "other-project/main.go",
}

// host is one test's own machine. Its folders have the same path for the test
// and for commands; /etc, /run and later mounts are reached through Host.Path.
type host struct {
	*lab.Network
	t *testing.T

	root    string // holds the next three
	home    string // HOME
	project string // under home; where commands start
	state   string // SANDBOXD_HOME

	env      []string // of every command; the last entry for a name wins
	runFlags []string // of every `sandboxd run`
	settings []string // lines of the [network] table of every `sandboxd run`
	way      way
	wrapper  []string // the program that starts every command, if any
	nested   bool     // whether it is in a user namespace of its own
}

// newHost makes a host and lets the test run in parallel with others.
func newHost(t *testing.T) *host {
	t.Helper()
	t.Parallel()
	return newSerialHost(t)
}

// newSerialHost is newHost for a test that must run alone, or needs a second host.
func newSerialHost(t *testing.T) *host {
	t.Helper()
	network, err := lab.NewNetwork()
	check(t, err)
	t.Cleanup(network.Close)
	root, err := os.MkdirTemp(lab.Scratch, "")
	check(t, err)
	check(t, os.Chmod(root, 0o755))
	t.Cleanup(func() {
		os.RemoveAll(root)
		if t.Failed() {
			t.Logf("ran as uid %d", os.Getuid())
		}
	})
	h := &host{Network: network, t: t, root: root, home: root + "/home", project: root + "/home/project", state: root + "/sandboxd"}
	h.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + h.home, "SANDBOXD_HOME=" + h.state, "LANG=C.UTF-8", "API_TOKEN=" + canary,
	}
	if lab.CheckTUN() != nil { // the fallback's notice would be in every test's stderr
		h.runFlags = []string{"--network", "proxy-env"}
	}
	check(t, os.MkdirAll(h.project, 0o755))
	for _, name := range canaryFiles {
		h.write(filepath.Join(h.home, name), "# "+canary+"\n")
	}
	return h
}

// abs reads a relative path as one in the project.
func (h *host) abs(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(h.project, path)
}

// do calls f on the host with every capability, for instance to mount.
func (h *host) do(f func() error) {
	h.t.Helper()
	check(h.t, h.Host.Do(f))
}

// write makes a file on the host, and its folders. A script is made executable.
func (h *host) write(path, text string) string {
	h.t.Helper()
	path = h.abs(path)
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	h.do(func() error {
		// A child forked meanwhile would hold the file open, and a script could not be run.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode))
	})
	return path
}

func (h *host) read(path string) string {
	h.t.Helper()
	var data []byte
	h.do(func() (err error) {
		data, err = os.ReadFile(h.abs(path))
		return err
	})
	return string(data)
}

// symlink makes path a link to target, in place of any file there.
func (h *host) symlink(target, path string) {
	h.t.Helper()
	path = h.abs(path)
	h.do(func() error {
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path), os.Symlink(target, path))
	})
}

// mountTmpfs mounts an empty disk, of a size such as "64k", on this host only.
func (h *host) mountTmpfs(path, size string) {
	h.t.Helper()
	path = h.abs(path)
	h.do(func() error {
		return errors.Join(os.MkdirAll(path, 0o755), unix.Mount("tmpfs", path, "tmpfs", 0, "mode=700,size="+size))
	})
}

// fillDisk uses up the tmpfs that holds dir, and returns a function that frees it.
func (h *host) fillDisk(dir string) (free func()) {
	h.t.Helper()
	filler := h.Host.Path(filepath.Join(h.abs(dir), "filler"))
	if err := os.WriteFile(filler, make([]byte, 16<<20), 0o644); !errors.Is(err, unix.ENOSPC) {
		h.t.Fatalf("filling %s: %v; want no space left", dir, err)
	}
	// Removing it would free nothing while a child of another test, between fork and exec, had it open.
	return func() { check(h.t, os.Truncate(filler, 0)) }
}

// removeTUN leaves this host with no /dev/net/tun.
func (h *host) removeTUN() {
	h.t.Helper()
	h.runFlags = append(h.runFlags, "--network", "auto")
	if lab.CheckTUN() == nil {
		h.mountTmpfs("/dev/net", "4k")
	}
}

// limitNamespaces starts later commands under a sysctl of /proc/sys/user, such
// as max_user_namespaces, set in a user namespace of their own.
func (h *host) limitNamespaces(sysctl string, value int) {
	h.wrapper, h.nested = []string{binDir + "/probe", "limit", sysctl, fmt.Sprint(value)}, true
}

// limitDescriptors starts later commands with a hard limit on open files.
func (h *host) limitDescriptors(count int) {
	h.wrapper = []string{"/bin/sh", "-ec", fmt.Sprintf(`ulimit -n %d; exec "$@"`, count), "sh"}
}

// addUser puts the user in the host's /etc/passwd, which OpenSSH and
// PostgreSQL insist on, and returns the name.
func (h *host) addUser() string {
	h.t.Helper()
	name := "dev"
	if os.Getuid() == 0 {
		name = "root"
	}
	entry := fmt.Sprintf("%s:*:%d:%d::%s:/bin/sh\n", name, os.Getuid(), os.Getgid(), h.home)
	h.write("/etc/passwd", entry+h.read("/etc/passwd"))
	return name
}

// need skips the test unless the programs are installed. One that is installed
// outside the system's folders is shown to sandboxes.
func (h *host) need(programs ...string) {
	h.t.Helper()
	for _, program := range programs {
		path, err := exec.LookPath(program)
		if err != nil {
			skip(h.t, "%s is not installed; 'make test-deps' installs it", program)
		}
		prefix := filepath.Dir(filepath.Dir(path))
		if top, _, _ := strings.Cut(prefix[1:], "/"); !slices.Contains([]string{"", "usr"}, top) {
			h.runFlags = append(h.runFlags, "--ro", prefix)
		}
	}
}

func needTUN(t *testing.T) {
	t.Helper()
	if err := lab.CheckTUN(); err != nil {
		skip(t, "this user cannot use a TUN device: %v", err)
	}
}

// skip is the only way that a test here skips, so that CI can refuse it.
func skip(t *testing.T, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI is set, and "+format, args...)
	}
	t.Skipf(format, args...)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until the condition holds.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !becomes(condition) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func becomes(condition func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func wantLacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

// withinASecond gives f several tries: a loaded machine can delay any one of
// them, while a time-out in the product delays them all.
func withinASecond(t *testing.T, what string, f func()) {
	t.Helper()
	var took time.Duration
	for range 5 {
		start := time.Now()
		f()
		if took = time.Since(start); took < time.Second {
			return
		}
	}
	t.Errorf("%s took %s; want under a second", what, took)
}
