package integration

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// joinServingFiles makes a machine that serves its project folder.
func (f *fleet) joinServingFiles(name string, others ...*machine) *machine {
	f.t.Helper()
	m := f.stranger(name)
	m.connect(f.key(), "--root", m.project, "--serve", "files").ok()
	m.startDaemon()
	for _, other := range others {
		other.awaitOutput(true, name, "machine", "list")
	}
	return m
}

func (h *host) script(text string) string {
	h.t.Helper()
	return strings.TrimSpace(h.exec("sh", "-ec", text).ok().stdout)
}

type copyTally struct {
	Copied, Unchanged int
	Bytes             int64
	Resumed           int64 `json:"resumed_bytes"`
}

func (h *host) scp(args ...string) copyTally {
	h.t.Helper()
	return dataOf[copyTally](h.sandboxd(append([]string{"scp", "--json", "--quiet"}, args...)...))
}

func TestScpCopiesUpAcrossAndDown(t *testing.T) {
	f := newFleet(t)
	laptop := f.join("laptop")
	one := f.joinServingFiles("one", laptop)
	f.joinServingFiles("two", laptop)
	for _, name := range []string{"a b", "two\nlines", "-rf", "файл", "\xff"} {
		laptop.write("t/"+name, name)
	}
	laptop.script("cd t; mkdir hollow; : > empty; head -c 5000000 /dev/urandom > big; chmod 750 big; touch -d 2001-02-03 big hollow")

	wantContains(t, laptop.sandboxd("scp", "-r", "--dry-run", "t", "one:").ok().stdout, "would make one:t/hollow/", `would copy one:t/two\nlines`)
	wantEqual(t, "after a dry run", one.script("ls -A"), "")
	wantContains(t, laptop.sandboxd("scp", "-r", "t", "one:").ok().stdout, "7 copied")
	wantEqual(t, "a second run", laptop.scp("-r", "t", "one:"), copyTally{Unchanged: 7})
	wantContains(t, laptop.sandboxd("scp", "--json", "-r", "one:t/", "two:u").ok().stdout, `{"type":"progress","path":"two:u/big","outcome":"copied"`)
	laptop.scp("-r", "two:u", "back")
	const describe = `; find . -printf '%p %m %T@\n' -type f -exec sha256sum {} + | sort`
	wantEqual(t, "the tree", laptop.script("cd back"+describe), laptop.script("cd t"+describe))

	laptop.awaitRecord("the upload", func(r record) bool { return r.Host == "one" && r.Route == "files" && r.BytesSent > 5e6 })
	one.awaitRecord("the upload", func(r record) bool { return r.Agent == "(owner)@laptop" && r.BytesSent > 5e6 })
	wantContains(t, one.sandboxd("log", "--json").ok().stdout, `7 copied; write \".\"`, `7 copied; read \"t/\"`)
}

func TestScpSaysWhatIsWrong(t *testing.T) {
	f := newFleet(t)
	laptop := f.join("laptop")
	worker := f.joinServingFiles("worker", laptop)
	laptop.write("t/f", "f")
	laptop.symlink("f", "t/link\x1b[2J")
	fails := func(status int, saying string, args ...string) {
		t.Helper()
		wantContains(t, laptop.sandboxd(append([]string{"scp"}, args...)...).exits(status).stderr, saying)
	}
	fails(1, "nowhere", "t/f", "nowhere:")
	fails(1, "outside the workspace root", "t/f", "worker:../f")
	fails(1, "outside the workspace root", "worker:"+worker.home+"/.netrc", ".")
	fails(1, "add -r", "t", "worker:")
	fails(1, "sandboxd serve on files", "worker:f", "laptop:")
	fails(2, "MACHINE:PATH", "t/f", "worker")
	wantEqual(t, "the root", worker.script("ls -A"), "")
	fails(1, `link\x1b[2J: it is a symbolic link`, "-r", "t", "worker:")
	wantEqual(t, "the rest", worker.script("ls -A t"), "f")
	worker.stopDaemon(syscall.SIGTERM)
	fails(75, "worker", "t/f", "worker:")
}

func TestScpWritesHooksOnlyForAnOwnerWhoCouldRunAnything(t *testing.T) {
	f := newFleet(t)
	laptop := f.join("laptop")
	worker := f.joinServingFiles("worker", laptop)
	const hook = ".git/hooks/pre-commit"
	for _, m := range []*machine{laptop, worker} {
		m.write(hook, m.name)
	}
	wantContains(t, laptop.sandboxd("scp", hook, "worker:"+hook).fails().stderr, "--force")
	wantContains(t, laptop.sandboxd("scp", "worker:"+hook, hook).fails().stderr, "--force")
	wantContains(t, laptop.sandboxd("scp", "--force", hook, "worker:"+hook).fails().stderr, "unsandboxed")

	worker.sandboxd("serve", "on", "ssh").ok()
	worker.sandboxd("serve", "add", "laptop", "--unsandboxed").ok()
	laptop.write("f", "from an agent")
	wantContains(t, laptop.run("--", "sandboxd", "scp", "f", "worker:").fails().stderr, "--grant ssh:worker")
	wantContains(t, laptop.run("--grant", "ssh:worker", "--", "sandboxd", "scp", "--force", "f", "worker:"+hook).fails().stderr, "does not let you force")
	wantEqual(t, "the hooks", laptop.read(hook)+" "+worker.read(hook), "laptop worker")
	laptop.run("--grant", "ssh:worker", "--", "sandboxd", "scp", "f", "worker:").ok()
	wantContains(t, laptop.run("--grant", "ssh:worker", "--", "sandboxd", "scp", "f", "worker:.envrc").fails().stderr, "an agent cannot copy that")
	laptop.scp("f", "worker:.envrc")
	laptop.scp("--force", hook, "worker:"+hook)
	wantEqual(t, "what arrived", worker.read(hook)+" "+worker.read("f"), "laptop from an agent")
}

func TestAnInterruptedScpLeavesTheTargetWholeAndASecondRunFinishes(t *testing.T) {
	f := newFleet(t)
	laptop := f.join("laptop")
	worker := f.joinServingFiles("worker", laptop)
	interrupt := func(from, to *machine, source, target string, cut func(*process), mend func()) {
		t.Helper()
		from.script("printf start > big; truncate -s 3G big")
		to.write("big", "old")
		p := laptop.start(laptop.command("sandboxd", "scp", source, target))
		eventually(t, "the transfer to be under way", func() bool {
			found, _ := filepath.Glob(to.project + "/.sandboxd-*")
			info, err := os.Stat(strings.Join(found, ""))
			return err == nil && info.Size() > 4<<20
		})
		cut(p)
		p.wait().fails()
		wantEqual(t, "the target", to.read("big"), "old")
		mend()
		from.script("truncate -s 12M big")
		var second result
		eventually(t, "the machines to find each other", func() bool {
			second = laptop.sandboxd("scp", "--json", "--quiet", source, target)
			return second.status != 75
		})
		if got := dataOf[copyTally](second); got.Resumed < 4<<20 {
			t.Errorf("it did not resume: %+v", got)
		}
		wantEqual(t, "what is left", to.script("ls -A; cksum big"), from.script("ls -A; cksum big"))
	}
	up := func(cut func(*process), mend func()) {
		t.Helper()
		interrupt(laptop, worker, "big", "worker:", cut, mend)
	}
	down := func(cut func(*process), mend func()) {
		t.Helper()
		interrupt(worker, laptop, "worker:big", ".", cut, mend)
	}
	up(func(*process) { worker.stopDaemon(syscall.SIGKILL) }, worker.startDaemon)
	down(func(*process) { laptop.stopDaemon(syscall.SIGKILL) }, laptop.startDaemon)
	up(func(p *process) { p.signal(syscall.SIGINT); p.wait().exits(130) }, func() {})
	down(func(p *process) { p.signal(syscall.SIGKILL) }, func() {})
	up(func(*process) { f.stopHub(syscall.SIGKILL) }, f.startHub)
}

func TestScpOntoAFullDiskLosesNothing(t *testing.T) {
	f := newFleet(t)
	laptop := f.join("laptop")
	worker := f.joinServingFiles("worker", laptop)
	for _, route := range []struct {
		from, to       *machine
		source, target string
	}{{laptop, worker, "big", "worker:disk/"}, {worker, laptop, "worker:big", "disk/"}} {
		route.from.script("head -c 6000000 /dev/urandom > big")
		route.to.mountTmpfs("disk", "8m")
		route.to.script("printf old > disk/big; head -c 5000000 /dev/zero > disk/filler")
		wantContains(t, laptop.sandboxd("scp", route.source, route.target).exits(1).stderr, "disk/big: no space left", "make room")
		wantEqual(t, "the disk", route.to.script("rm disk/filler; ls -A disk; cat disk/big"), "big\nold")
		laptop.scp(route.source, route.target)
		wantEqual(t, "the file", route.to.script("cksum < disk/big"), route.from.script("cksum < big"))
	}
}
