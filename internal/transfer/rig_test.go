package transfer

import (
	"context"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sandboxd/internal/gitguard"
	"sandboxd/internal/written"
)

// A rig is this machine and two others, a and b, all in one scratch folder.
type rig struct {
	*testing.T
	dir      string
	mayForce bool
	agent    bool
	wrap     func(net.Conn) net.Conn // the caller's end
	serve    func(net.Conn)          // in place of the real server
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	r := &rig{T: t, dir: dir}
	r.check(err)
	t.Cleanup(func() { r.shell("chmod -R u+rwX .") })
	r.write("here/", "", "a/", "", "b/", "", "outside/canary", "canary")
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return r.dir + "/" + name }

func (r *rig) shell(script string) string {
	r.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.path("here"), "TZ=UTC"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) needs(program string) {
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "" {
		r.Fatal(err)
	} else if err != nil {
		r.Skip(err)
	}
}

func hostIn(dir string) Host {
	env := map[string]string{"GIT_CONFIG_NOSYSTEM": "1"}
	return Host{State: dir + "/state", Git: gitguard.User{Home: dir + "/here", Getenv: func(name string) string { return env[name] }}}
}

func (r *rig) server(machine string) Server {
	return Server{Host: hostIn(r.dir), Root: r.path(machine), MayForce: r.mayForce, Agent: r.agent}
}

// write takes names and contents. A name that ends in a slash is a folder.
func (r *rig) write(pairs ...string) {
	r.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		dir, name := filepath.Split(r.path(pair[0]))
		r.check(os.MkdirAll(dir, 0o755))
		if name != "" {
			r.check(os.WriteFile(dir+name, []byte(pair[1]), 0o644))
		}
	}
}

// tree maps all that is beneath a folder as write takes it.
func (r *rig) tree(top string) map[string]string {
	r.Helper()
	found := map[string]string{}
	top = filepath.Clean(top)
	r.check(filepath.WalkDir(r.path(top), func(path string, entry fs.DirEntry, err error) error {
		switch name := strings.TrimPrefix(path, r.path(top)+"/"); {
		case err != nil || name == path:
		case entry.IsDir():
			found[name+"/"] = ""
		case entry.Type().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			found[name] = string(data)
		default:
			found[name] = entry.Type().String()
		}
		return err
	}))
	return found
}

func (r *rig) expect(top string, pairs ...string) {
	r.Helper()
	want := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		want[pair[0]] = pair[1]
	}
	r.expectTree(top, want)
}

func (r *rig) expectTree(top string, want map[string]string) {
	r.Helper()
	if got := r.tree(top); !maps.Equal(got, want) {
		r.Fatalf("%s holds\n%.60q, want\n%.60q", top, got, want)
	}
}

type outcome struct {
	Tally
	err      error
	problems string
}

// scp takes a command line. Local paths start in the rig's folder.
func (r *rig) scp(args ...string) outcome {
	var got outcome
	var servers sync.WaitGroup
	j := Job{Host: hostIn(r.dir), Written: written.Open(r.path("written")), OnProgress: func(Progress) {}}
	j.OnEvent = func(e Event) {
		if e.Err != nil {
			got.problems += e.Path + ": " + e.Err.Error() + "\n"
		}
	}
	j.Dial = func(_ context.Context, machine, _ string) (net.Conn, error) {
		near, far := net.Pipe()
		servers.Go(func() {
			defer far.Close()
			if r.serve != nil {
				r.serve(far)
			} else {
				_, _ = r.server(machine).Serve(r.Context(), far)
			}
		})
		if r.wrap != nil {
			near = r.wrap(near)
		}
		return near, nil
	}
	flags := map[string]*bool{"-r": &j.Recursive, "-n": &j.DryRun, "-f": &j.Force}
	var paths []string
	for _, arg := range args {
		switch flag := flags[arg]; {
		case flag != nil:
			*flag = true
		case strings.Contains(arg, ":"):
			paths = append(paths, arg)
		default:
			paths = append(paths, r.path(arg))
		}
	}
	if err := j.Parse(paths); err != nil {
		return outcome{err: err, problems: err.Error()}
	}
	got.Tally, got.err = Copy(r.Context(), j)
	if servers.Wait(); got.err != nil {
		got.problems += got.err.Error()
	}
	return got
}

func (r *rig) succeeds(args ...string) Tally {
	r.Helper()
	got := r.scp(args...)
	if got.problems != "" {
		r.Fatalf("%q: %s", args, got.problems)
	}
	return got.Tally
}

func (r *rig) fails(saying string, args ...string) outcome {
	r.Helper()
	got := r.scp(args...)
	if !strings.Contains(got.problems, saying) || got.err == nil && got.Failed == 0 {
		r.Fatalf("%q said %q, want %q", args, got.problems, saying)
	}
	return got
}

// routes runs a test up, down, and between two other machines. It gets the two
// folders, and the prefixes that name them in a command.
func routes(t *testing.T, test func(r *rig, from, to, source, target string)) {
	t.Parallel()
	t.Run("up", func(t *testing.T) { test(newRig(t), "here/", "a/", "here/", "a:") })
	t.Run("down", func(t *testing.T) { test(newRig(t), "a/", "here/", "a:", "here/") })
	t.Run("across", func(t *testing.T) { test(newRig(t), "a/", "b/", "a:", "b:") })
}
