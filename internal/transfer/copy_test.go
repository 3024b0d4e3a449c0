package transfer

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sandboxd/internal/written"
)

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestATreeArrivesWithItsNamesModesAndTimes(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		for _, name := range []string{"a b", "line\nbreak", "-rf", "日本語", "\xff\xfe", "*", "a:b", `back\slash`, "..."} {
			r.write(from+"t/"+name, name)
		}
		r.write(from+"t/"+strings.Repeat("n", 255), "", from+"t/hollow/", "", from+"t/shut/big", noise(1, 3*chunk+1), from+"t/run", "x")
		r.shell("cd " + from + "t; chmod 6755 run; chmod 400 shut/big; chmod 500 shut; touch -d '2001-02-03 04:05:06.789' run shut hollow")
		r.succeeds("-r", source+"t", target)
		r.expectTree(to+"t", r.tree(from+"t"))
		list := "t; find . -printf '%p %m %T@\\0' | sort -z"
		if got, want := r.shell("cd "+to+list), strings.Replace(r.shell("cd "+from+list), "run 6755", "run 755", 1); got != want {
			r.Fatalf("got %q, want %q", got, want)
		}
		r.expect("state/transfers")
	})
}

func TestASecondRunSendsOnlyWhatDiffersInContents(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.write(from+"t/same", "same", from+"t/empty", "", from+"t/shut/sly", "before")
		r.shell("chmod 555 " + from + "t/shut")
		r.succeeds("-r", source+"t", target)
		r.write(from+"t/shut/sly", "behind")
		r.shell("touch -r " + to + "t/shut/sly " + from + "t/shut/sly")
		if got := r.succeeds("-r", source+"t", target); got != (Tally{Copied: 1, Unchanged: 2, Bytes: 6}) {
			r.Fatalf("%+v", got)
		}
		r.expectTree(to, r.tree(from))
	})
}

func TestMoreEntriesThanAWindowArrive(t *testing.T) {
	r := newRig(t)
	r.shell(fmt.Sprintf("mkdir a/t; cd a/t; seq %d | xargs touch; seq -f d%%g 100 | xargs mkdir", window+100))
	if got := r.succeeds("-r", "a:t", "b:"); got.Copied != window+100 || len(r.tree("b/t")) != window+200 {
		t.Fatalf("%+v", got)
	}
}

func TestSourcesAndSlashesBehaveAsInScp(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.write(from+"d/f", "f", from+"g", "g", from+"e/g", "other", to+"in/", "", to+"all/", "", to+"both/", "")
		r.succeeds("-r", source+"d", target+"new")
		r.succeeds("-r", source+"d/", target+"slash/")
		r.succeeds("-r", source+"d/", target+"in")
		r.succeeds("-r", source+"d/.", target+"all")
		r.succeeds(source+"g", target+"renamed")
		r.succeeds(source+"g", source+"d/f", target+"both")
		r.fails("no such", source+"g", target+"missing/")
		r.fails("does not exist", source+"g", target+"missing/g")
		r.fails("not a directory", source+"g", source+"d/f", target+"renamed")
		r.fails("not a directory", source+"g/", target)
		r.fails("it is a folder", source+"d", target)
		r.fails("no such file", source+"absent", target)
		r.fails("same name", source+"g", source+"e/g", target+"both")
		r.expect(to, "new/", "", "new/f", "f", "slash/", "", "slash/f", "f", "in/", "", "in/d/", "", "in/d/f", "f",
			"all/", "", "all/f", "f", "renamed", "g", "both/", "", "both/f", "f", "both/g", "g")
	})
}

func TestSourcesMayBePatternsAndOnSeveralMachines(t *testing.T) {
	r := newRig(t)
	r.write("a/1.log", "1", "a/2.log", "2", "a/.3.log", "", "a/4.txt", "", "here/5", "5")
	r.succeeds("a:*.log", "here/5", "b:made")
	r.expect("b/made", "1.log", "1", "2.log", "2", "5", "5")
	r.fails("no such folder", "a:*.log", "here/one")
	r.fails("another machine", "here/5", "here/6")
	r.fails("into itself", "-r", "b:made", "b:made/inner")
}

func TestLinksAndSpecialFilesAreNamedAndTheRestCopied(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.write(from+"t/z", "z")
		r.shell("cd " + from + "t; mkfifo pipe; ln -s ../../outside out; ln -s z link")
		// The second run finishes the first one's folder, and does not nest another in it.
		for range 2 {
			got := r.fails("t/pipe: it is not an ordinary", "-r", source+"t", target+"copy")
			if got.Failed != 3 || !strings.Contains(got.problems, "t/out: it is a symbolic link") {
				r.Fatalf("%+v", got)
			}
			r.expect(to, "copy/", "", "copy/z", "z")
		}
		r.shell("cd " + to + "; mkdir new; rm -r copy; mv new copy")
		r.fails("pipe", "-r", source+"t", target+"copy")
		r.expect(to, "copy/", "", "copy/t/", "", "copy/t/z", "z")
	})
}

func TestADryRunTellsAndWritesNothing(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.write(from+"t/old", "old")
		r.succeeds("-r", source+"t", target)
		r.write(from+"t/sub/new", "new")
		before := r.shell("find " + to + " -printf '%p %C@'")
		if got := r.succeeds("-n", "-r", source+"t", target); got != (Tally{Copied: 1, Unchanged: 1, Folders: 1, Bytes: 3}) {
			r.Fatalf("%+v", got)
		}
		if r.shell("find "+to+" -printf '%p %C@'") != before {
			r.Fatal("the target changed")
		}
	})
}

// tripwire calls trip once so many bytes have passed.
type tripwire struct {
	net.Conn
	left *atomic.Int64
	trip func(conn net.Conn, passing []byte)
}

func (r *rig) after(bytes int64, trip func(net.Conn, []byte)) {
	left := new(atomic.Int64)
	left.Store(bytes)
	r.wrap = func(conn net.Conn) net.Conn { return tripwire{conn, left, trip} }
}

func (c tripwire) count(p []byte) {
	if left := c.left.Add(-int64(len(p))); left <= 0 && left > -int64(len(p)) {
		c.trip(c.Conn, p)
	}
}

func (c tripwire) Write(p []byte) (int, error) { c.count(p); return c.Conn.Write(p) }

func (c tripwire) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.count(p[:n])
	return n, err
}

func (r *rig) interrupt(args ...string) {
	r.Helper()
	r.after(2<<20, func(conn net.Conn, _ []byte) { conn.Close() })
	r.fails("connection was lost", args...)
	r.wrap = nil
}

func TestAnInterruptedFileLeavesTheTargetWholeAndResumes(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.write(from+"big", noise(1, resumeFrom+5), to+"big", "old")
		r.interrupt(source+"big", target)
		if found := r.tree(to); found["big"] != "old" || len(found) != 2 {
			r.Fatalf("%.20q", found)
		}
		if got := r.succeeds(source+"big", target); got.Resumed == 0 || got.Resumed+got.Bytes != resumeFrom+5 {
			r.Fatalf("%+v", got)
		}
		r.expectTree(to, r.tree(from))
	})
}

func TestAPrefixThatDiffersIsNotResumed(t *testing.T) {
	r := newRig(t)
	r.write("here/big", noise(1, resumeFrom))
	r.interrupt("here/big", "a:")
	r.shell("printf damage | dd of=" + partialPath("a/big") + " seek=1 conv=notrunc")
	if got := r.succeeds("here/big", "a:"); got.Resumed != 0 {
		t.Fatalf("%+v", got)
	}
	r.expectTree("a", r.tree("here"))
}

func TestASweepRemovesWhatNobodyCanResume(t *testing.T) {
	r := newRig(t)
	r.write("here/big", noise(1, resumeFrom))
	r.interrupt("here/big", "a:")
	files, err := openStore(r.path("a"), hostIn(r.dir), false)
	r.check(err)
	d, err := files.scratch(r.path("a/small"), 1, 0o600)
	r.check(err)
	sweep := func(after time.Duration, left int) {
		t.Helper()
		if Sweep(r.path("state"), time.Now().Add(after)); len(r.tree("a")) != left {
			t.Fatalf("%.20q", r.tree("a"))
		}
	}
	sweep(0, 2)
	d.release() // as a SIGKILL would
	files.ledger.leftovers = true
	files.close()
	sweep(0, 1)
	sweep(KeepPartial+time.Minute, 0)
	r.expect("state/transfers")
}

func TestDamageOnTheWayIsNotCommitted(t *testing.T) {
	r := newRig(t)
	r.write("here/f", noise(1, 3*chunk), "a/f", "old")
	r.after(chunk+chunk/2, func(_ net.Conn, p []byte) { p[len(p)/2]++ })
	r.fails("size and digest", "here/f", "a:")
	r.expect("a", "f", "old")
}

func TestAFileThatIsRewrittenMeanwhileFailsAndOneThatGrowsDoesNot(t *testing.T) {
	r := newRig(t)
	r.write("here/f", noise(1, 4*chunk))
	r.shell("touch -d 2001-01-01 here/f")
	r.after(chunk, func(net.Conn, []byte) { r.write("here/f", noise(2, 4*chunk)) })
	r.fails("changed while", "here/f", "a:")
	r.expect("a")
	r.after(chunk, func(net.Conn, []byte) { r.shell("echo more >> here/f") })
	r.succeeds("here/f", "a:")
	r.expect("a", "f", noise(2, 4*chunk))
}

func TestNothingLeavesTheRoot(t *testing.T) {
	r := newRig(t)
	r.write("here/f", "f", "here/d/canary", "new", "here/big", noise(1, resumeFrom))
	r.shell("cd a; ln -s ../outside d; ln -s ../outside/canary f; ln ../outside/canary hard; ln ../outside/canary " + partialName("big"))
	for _, path := range []string{"../outside/canary", r.path("outside/canary"), "x/../../outside/canary"} {
		r.fails("outside the workspace root", "here/f", "a:"+path)
		r.fails("outside the workspace root", "a:"+path, "b:")
	}
	for _, args := range [][]string{{"here/f", "a:"}, {"here/f", "a:d/"}, {"here/f", "a:d/canary"}, {"-r", "here/d", "a:"}, {"a:d/canary", "b:"}, {"a:f", "b:"}} {
		r.fails("symbolic link", args...)
	}
	r.succeeds("here/f", "a:"+r.path("a/hard"))
	r.succeeds("here/big", "a:")
	r.expect("outside", "canary", "canary")
	r.expect("b")
}

func TestTheKernelsFilesAreNotOrdinary(t *testing.T) {
	r := newRig(t)
	r.serve = func(conn net.Conn) { _, _ = Server{Host: hostIn(r.dir), Root: "/"}.Serve(t.Context(), conn) }
	r.fails("kernel's own", "a:proc/version", "here/")
	r.fails("not an ordinary", "a:dev/zero", "here/")
	r.expect("here")
}

func TestALinkSwappedInMeanwhileLeadsNowhere(t *testing.T) {
	r := newRig(t)
	r.write("here/t/a", noise(1, 4*chunk), "here/t/canary", "new")
	r.after(chunk, func(net.Conn, []byte) { r.shell("mv a/t a/moved; ln -s ../outside a/t") })
	r.fails("symbolic link", "-r", "here/t", "a:")
	r.expect("outside", "canary", "canary")

	r.after(chunk, func(net.Conn, []byte) { r.shell("mv b/t b/moved; ln -s ../outside b/t") })
	r.write("b/t/a", noise(1, 4*chunk), "b/t/canary", "plain")
	r.fails("symbolic link", "-r", "b:t", "here/got")
	r.expect("here/got", "a", noise(1, 4*chunk))
}

func TestALocalLinkIsFollowedUnlessASandboxMayHaveMadeIt(t *testing.T) {
	r := newRig(t)
	r.write("a/f", "f")
	r.shell("ln -s ../b here/link")
	r.succeeds("a:f", "here/link")
	r.check(os.Remove(r.path("b/f")))
	r.check(written.Open(r.path("written")).Add(r.path("here")))
	r.fails("a sandbox may have made it", "a:f", "here/link")
	r.expect("b")
}

func TestAColonNamesAMachineOnlyBeforeAnySlash(t *testing.T) {
	for text, want := range map[string]Location{
		"m:a:b": {"m", "a:b"}, "m:": {"m", ""}, ".:x": {".", "x"}, "./a:b": {"", "./a:b"}, ":a": {"", ":a"},
		"": {}, "scp://m/x": {}, "me@m:x": {},
	} {
		if got, err := parseLocation(text); got != want || (err != nil) != (want == Location{}) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}
