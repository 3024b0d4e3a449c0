package transfer

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/pkg/sftp"
	"pgregory.net/rapid"
)

// TestMain lets OpenSSH's clients start this binary as their server.
func TestMain(m *testing.M) {
	dir := os.Getenv("SERVE_SFTP")
	if dir == "" {
		os.Exit(m.Run())
	}
	_, err := Server{Host: hostIn(dir), Root: dir + "/a"}.ServeSFTP(context.Background(), struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// stock runs a script in which scp and sftp reach the machine a.
func (r *rig) stock(script string) string {
	r.Helper()
	r.needs("scp")
	r.needs("sftp")
	self, err := os.Executable()
	r.check(err)
	return r.shell(fmt.Sprintf(`export SERVE_SFTP=%q; umask 022; scp() { command scp -D %[2]q "$@"; }; sftp() { command sftp -b - -D %[2]q; }; %s`,
		r.dir, self, script))
}

// client returns a session with the machine a, and a way to cut it.
func (r *rig) client() (*sftp.Client, func()) {
	near, far := net.Pipe()
	var server sync.WaitGroup
	server.Go(func() { _, _ = r.server("a").ServeSFTP(context.Background(), far) })
	cut := func() { near.Close(); server.Wait() }
	r.Cleanup(cut)
	c, err := sftp.NewClientPipe(near, near)
	r.check(err)
	return c, cut
}

func TestStockScpWritesAShortFileOverALongerOne(t *testing.T) {
	r := newRig(t)
	r.write("here/f", "short", "a/f", noise(1, 100_000), "here/none", "", "a/none", "longer")
	if mode := r.stock("chmod 666 a/f; scp here/f here/none a:; stat -c %a a/f"); mode != "666" {
		t.Fatal(mode)
	}
	r.expectTree("a", r.tree("here"))
}

func TestStockClientsKeepModesAndTimes(t *testing.T) {
	r := newRig(t)
	r.write("here/t/d/big", noise(1, 1<<20), "here/t/run", "x", "here/t/two\nlines", "", "here/t/hollow/", "")
	got := r.stock(`chmod 4750 here/t/run; chmod 700 here/t/d; touch -d 2001-01-01 here/t/run here/t/d
		scp -rp here/t a:; scp -rp a:t b/; scp here/t/run a:plain; stat -c '%a %Y' a/t/run a/t/d b/t/run; stat -c %a a/plain`)
	if want := "750 978307200\n700 978307200\n750 978307200\n750"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	r.expectTree("b/t", r.tree("here/t"))
}

func TestStockSftpResumesListsRenamesAndRemoves(t *testing.T) {
	r := newRig(t)
	data := noise(1, 300_000)
	r.write("here/f", data, "a/f", data[:100_001], "b/g", data[:5], "a/gone", "")
	out := r.stock(`printf '%s\n' 'reput here/f f' 'mkdir d' 'rename f d/g' 'chmod 2600 d/g' 'reget d/g b/g' 'rm gone' 'mkdir e' 'rmdir e' df 'ls -l d' | sftp`)
	if !strings.Contains(out, "-rw------- ") {
		t.Fatal(out)
	}
	r.expect("a", "d/", "", "d/g", data)
	r.expect("b", "g", data)
}

func TestADroppedSFTPUploadLeavesTheTargetWhole(t *testing.T) {
	r := newRig(t)
	r.write("a/f", "old")
	c, cut := r.client()
	for _, name := range []string{"f", "new"} {
		f, err := c.Create(name)
		r.check(err)
		_, err = f.Write([]byte("half"))
		r.check(err)
	}
	if found := r.tree("a"); found["f"] != "old" || len(found) != 3 {
		t.Fatal(found)
	}
	cut()
	r.expect("a", "f", "old")
}

func TestAnUploadEndsAsIfWrittenInPlace(t *testing.T) {
	r := newRig(t)
	c, _ := r.client()
	rapid.Check(t, func(t *rapid.T) {
		old := noise(1, rapid.IntRange(0, 60).Draw(t, "old"))
		r.write("a/f", old, "b/f", old)
		remote, err := c.OpenFile("f", os.O_RDWR)
		r.check(err)
		model, err := os.OpenFile(r.path("b/f"), os.O_RDWR, 0)
		r.check(err)
		for range rapid.IntRange(0, 6).Draw(t, "steps") {
			at, size := rapid.Int64Range(0, 80).Draw(t, "at"), rapid.IntRange(-3, 20).Draw(t, "size")
			for _, f := range []interface {
				io.WriterAt
				Truncate(int64) error
			}{remote, model} {
				if size <= 0 {
					err = f.Truncate(at)
				} else {
					_, err = f.WriteAt([]byte(noise(2, size)), at)
				}
				r.check(err)
			}
		}
		r.check(remote.Close())
		r.check(model.Close())
		if got, want := r.tree("a")["f"], r.tree("b")["f"]; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestSFTPStaysBeneathItsRoot(t *testing.T) {
	r := newRig(t)
	r.write("a/f", "f")
	r.shell("cd a; ln -s ../outside d; ln -s ../outside/canary link; mkfifo pipe; ln ../outside/canary hard")
	before := r.tree("a")
	c, _ := r.client()
	for _, path := range []string{"../outside/canary", r.path("outside/canary"), "d/canary", "link", "pipe"} {
		_, read := c.Open(path)
		_, write := c.Create(path)
		for i, err := range []error{read, write, c.Chmod(path, 0o777), c.Truncate(path, 0), c.PosixRename(path, "moved")} {
			if !os.IsPermission(err) {
				t.Errorf("%s, request %d: %v", path, i, err)
			}
		}
	}
	_, list := c.ReadDir("d")
	for i, err := range []error{
		list, c.Chmod("hard", 0o777), c.Symlink("/", "s"), c.Link("f", "h"), c.Mkdir("d/x"), c.Remove("d/canary"),
		c.PosixRename("f", "d/canary"), c.Rename("f", "hard"), c.PosixRename(".", "x"),
	} {
		if err == nil {
			t.Errorf("request %d passed", i)
		}
	}
	r.expectTree("a", before)
	r.expect("outside", "canary", "canary")
}

func TestSFTPCannotReachHooksOrGitConfig(t *testing.T) {
	r := newRig(t)
	r.repositories("a")
	r.write("a/f", "x", "a/made/hooks/pre-commit", "x", "a/made/config", "", "a/p/.git/hooks/off", "")
	before := r.tree("a")
	c, _ := r.client()
	refused := func(what string, err error) {
		t.Helper()
		if !os.IsPermission(err) {
			t.Errorf("%s: %v", what, err)
		}
	}
	for _, path := range guarded {
		_, err := c.Create(path)
		refused(path, err)
		refused(path, c.PosixRename("f", path))
	}
	for _, path := range strings.Fields("plain/.git plain/x.GIT p/.git/modules/m p/tools p/scripts bare/x") {
		refused(path, c.PosixRename("made", path))
	}
	for _, path := range strings.Fields("p/.git p/.git/hooks p/.git/config p/tools q/.git") {
		refused(path, c.Rename(path, "away"))
	}
	refused("HEAD", c.Rename("f", "made/HEAD"))
	refused("chmod", c.Chmod("p/.git/hooks/off", 0o755))
	refused("mkdir", c.Mkdir("store/hooks"))
	r.expectTree("a", before)
	r.check(c.Rename("made", "p/made"))
}

func TestSFTPHandlesAreLimitedAndGivenBack(t *testing.T) {
	r := newRig(t)
	r.write("a/f", "f")
	c, _ := r.client()
	var last *sftp.File
	var err error
	for range maxHandles {
		last, err = c.Open("f")
		r.check(err)
	}
	_, read := c.Open("f")
	_, write := c.Create("g")
	if _, list := c.ReadDir("."); read == nil || write == nil || list == nil {
		t.Fatal(read, write, list)
	}
	r.check(last.Close())
	_, err = c.ReadDir(".")
	r.check(err)
}
