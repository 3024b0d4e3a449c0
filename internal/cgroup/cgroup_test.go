package cgroup

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/godbus/dbus/v5"

	"sandboxd/internal/hint"
)

var allCaps = Caps{Memory: 2 << 30, CPUs: 1.5, PIDs: 200}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// scratch is a folder that plays the kernel's, with this process alone in /mine.
func scratch(t *testing.T) machine {
	dir := t.TempDir()
	m := machine{mount: dir + "/cgroup", membership: dir + "/membership"}
	check(t, put(m.mount+"/cgroup.controllers", "cpuset cpu io memory pids\n"))
	check(t, m.enter("mine"))
	return m
}

// enter makes a cgroup, with the files that the kernel would add later, and moves there.
func (m machine) enter(name string) error {
	files := map[string]string{"cgroup.controllers": "cpu memory pids\n", "cgroup.procs": strconv.Itoa(os.Getpid()) + "\n"}
	for _, empty := range []string{
		"cgroup.subtree_control", "supervisor/cgroup.procs", "capped/cgroup.max.descendants",
		"capped/memory.max", "capped/memory.swap.max", "capped/cpu.max", "capped/pids.max",
	} {
		files[empty] = ""
	}
	for file, text := range files {
		if err := put(filepath.Join(m.mount, name, file), text); err != nil {
			return err
		}
	}
	return put(m.membership, "1:name=systemd:/other\n0::/"+name+"\n")
}

func wantFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	for name, text := range want {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != text {
			t.Errorf("%s holds %q, %v; want %q", name, got, err, text)
		}
	}
}

func wantRefusal(t *testing.T, err error, cause, advice string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(hint.Of(err), advice) {
		t.Errorf("got %v, with the hint %q; want %q and %q", err, hint.Of(err), cause, advice)
	}
}

func TestCapsAreWrittenAboveTheCommandsAndApartFromInit(t *testing.T) {
	m := scratch(t)
	g, err := m.claim(t.Context(), allCaps)
	check(t, err)
	check(t, put(g.dir+"/cgroup.procs", "10\n11\n")) // init has started
	check(t, g.Apply())
	defer g.Commands().Close()
	wantFiles(t, m.mount+"/mine", map[string]string{
		"supervisor/cgroup.procs": "10\n11\n",
		"cgroup.subtree_control":  "+cpu +memory +pids\n",
		"capped/memory.max":       "2147483648\n",
		"capped/memory.swap.max":  "0\n",
		"capped/cpu.max":          "150000 100000\n",
		"capped/pids.max":         "200\n",
	})
	if got := g.Commands().Name(); got != m.mount+"/mine/capped/commands" {
		t.Errorf("commands start in %s", got)
	}
}

func TestOnlyTheCapsAskedForAreNeeded(t *testing.T) {
	m := scratch(t)
	check(t, put(m.mount+"/mine/cgroup.controllers", "memory pids\n"))
	_, err := m.claim(t.Context(), allCaps)
	wantRefusal(t, err, "the cpu controller is not delegated", "Delegate=cpu memory pids")
	g, err := m.claim(t.Context(), Caps{PIDs: 5})
	check(t, err)
	check(t, g.Apply())
	defer g.Commands().Close()
	wantFiles(t, g.dir, map[string]string{"cgroup.subtree_control": "+pids\n", "capped/pids.max": "5\n", "capped/memory.max": ""})
}

func TestMissingCapFileIsAnError(t *testing.T) {
	g, err := scratch(t).claim(t.Context(), allCaps)
	check(t, err)
	check(t, os.Remove(g.dir+"/capped/memory.max"))
	wantRefusal(t, g.Apply(), "memory.max", "")
}

func TestUnfitCgroupIsRefusedWithTheLineToRun(t *testing.T) {
	for file, c := range map[string]struct{ text, cause string }{
		"cgroup.controllers": {"hugetlb\n", "cgroup v2 has no cpu controller"},
		"mine/cgroup.procs":  {fmt.Sprintln(os.Getpid(), 1), "holds other processes"},
	} {
		m := scratch(t)
		check(t, put(m.mount+"/"+file, c.text))
		_, err := m.claim(t.Context(), allCaps)
		wantRefusal(t, err, c.cause, systemdRun)
	}
	m := scratch(t)
	m.bus = m.mount + "/no-bus"
	check(t, put(m.mount+"/mine/cgroup.procs", "1\n"))
	_, err := m.claim(t.Context(), allCaps)
	wantRefusal(t, err, "systemd gave no cgroup", sudoSystemdRun)
}

func TestReportNamesTheCapThatWasMet(t *testing.T) {
	g := &Group{dir: t.TempDir(), caps: allCaps}
	check(t, put(g.dir+"/capped/memory.events", "max 0\noom 0\noom_kill 1\n"))
	if got := g.Report(); len(got) != 0 {
		t.Errorf("the machine's own shortage was put down to the cap: %q", got)
	}
	check(t, put(g.dir+"/capped/memory.events", "max 40\noom 3\noom_kill 2\n"))
	check(t, put(g.dir+"/capped/pids.events", "max 7\n"))
	got := strings.Join(g.Report(), "\n")
	for _, want := range []string{"killed 2 ", "cap of 2G", "refused 7 ", "cap of 200"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %q", want, got)
		}
	}
}

// mockSystemd answers on a real bus, and ends each job with result.
func mockSystemd(t *testing.T, m *machine, result string) {
	if _, err := exec.LookPath("dbus-daemon"); err != nil && os.Getenv("CI") == "" {
		t.Skip("dbus-daemon is not installed")
	}
	dir := t.TempDir()
	m.bus = dir + "/bus"
	check(t, put(dir+"/conf", `<busconfig><listen>unix:path=`+m.bus+`</listen><policy context="default">
		<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`))
	daemon := exec.CommandContext(t.Context(), "dbus-daemon", "--config-file", dir+"/conf", "--nofork", "--print-address")
	out, err := daemon.StdoutPipe()
	check(t, err)
	check(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() }) // the context has killed it
	address, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	bus, err := dbus.Connect(strings.TrimSpace(address), dbus.WithContext(t.Context()))
	check(t, err)
	start := func(unit, _ string, properties []property, _ []auxiliaryUnit) (dbus.ObjectPath, *dbus.Error) {
		asked := fmt.Sprint(properties)
		if !strings.Contains(asked, "{Delegate true}") || !strings.Contains(asked, fmt.Sprintf("{PIDs @au [%d]}", os.Getpid())) {
			t.Errorf("asked for %s", asked)
		}
		for _, err := range []error{
			bus.Emit(systemdPath, systemdManager+".JobRemoved", uint32(1), dbus.ObjectPath("/job/1"), "other.service", "failed"),
			m.enter("app.slice/" + unit),
			bus.Emit(systemdPath, systemdManager+".JobRemoved", uint32(2), dbus.ObjectPath("/job/2"), unit, result),
		} {
			if err != nil {
				t.Error(err)
			}
		}
		return "/job/2", nil
	}
	check(t, bus.ExportMethodTable(map[string]any{"StartTransientUnit": start}, systemdPath, systemdManager))
	_, err = bus.RequestName(systemdName, 0)
	check(t, err)
}

func TestSystemdIsAskedForADelegatedScope(t *testing.T) {
	m := scratch(t)
	check(t, put(m.mount+"/mine/cgroup.procs", "1\n"))
	mockSystemd(t, &m, "done")
	g, err := m.claim(t.Context(), allCaps)
	check(t, err)
	if ok, _ := filepath.Match(m.mount+"/app.slice/sandboxd-*.scope", g.dir); !ok {
		t.Errorf("claimed %s", g.dir)
	}
}

func TestScopeThatFailsToStartIsRefused(t *testing.T) {
	m := scratch(t)
	check(t, put(m.mount+"/mine/cgroup.procs", "1\n"))
	mockSystemd(t, &m, "failed")
	_, err := m.claim(t.Context(), allCaps)
	wantRefusal(t, err, `ended as "failed"`, systemdRun)
}
