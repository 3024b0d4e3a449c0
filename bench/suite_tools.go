package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"sandboxd/integration/lab"
)

const (
	mockAddress = hostsName + ":7080"
	projectDir  = lab.Scratch + "/project"
	originDir   = lab.Scratch + "/origin.git"
)

func cloneSuite(r *rig) []table {
	return r.timeTool("`git clone`, 5,000 files and 2,000 commits, ms", serveRepository, "d99/f4999.js",
		"git", "clone", "-q", "http://"+mockAddress+"/origin.git", ".")
}

func npmSuite(r *rig) []table {
	return r.timeTool("`npm install`, 200 packages of 15 files, ms", serveRegistry, "node_modules/p199/f13.js",
		"npm", "install", "--prefix", ".", "--cache", "cache", "--registry", "http://"+mockAddress+"/npm/",
		"--no-audit", "--no-fund", "--no-update-notifier", "--silent", "p0")
}

// timeTool times a whole command, which must make the file result. Its mock
// answers at once, so no network's delay hides the sandbox's cost.
func (r *rig) timeTool(label string, serve func(*http.ServeMux) error, result string, argv ...string) []table {
	mux := http.NewServeMux()
	listener, unready := r.Far.Listen("tcp", strings.TrimPrefix(mockAddress, hostsName))
	if unready == nil {
		server := http.Server{Handler: mux}
		defer server.Close()
		go server.Serve(listener) //nolint:errcheck // the clients report it
		unready = serve(mux)
	}
	contenders := []contender{
		{name: unsandboxed, start: r.startIn(projectDir)},
		{name: sandboxd, start: r.startIn(projectDir, sandboxdPath, "run", "--network", "transparent", "--allow-private", mockAddress, "--")},
	}
	timing := row{label: label, lowerIsBetter: true, target: target{slowdown: 1.1, peer: unsandboxed}}
	timing.cells = alternate(label, r.rounds, contenders, func(c contender) (float64, error) {
		if err := errors.Join(unready, os.RemoveAll(projectDir), os.Mkdir(projectDir, 0o755)); err != nil {
			return 0, err
		}
		took, err := timeCommand(c, argv...)
		if err == nil {
			_, err = os.Stat(projectDir + "/" + result)
		}
		return took, err
	})
	return []table{{"Everyday tools", []row{timing}}}
}

func (r *rig) startIn(dir string, prefix ...string) func(...string) (*process, error) {
	return func(argv ...string) (*process, error) {
		cmd := command(slices.Concat(prefix, argv)...)
		cmd.Dir = dir
		return startProcess(r.Host, cmd)
	}
}

// timeCommand returns the milliseconds from start to exit.
func timeCommand(c contender, argv ...string) (float64, error) {
	// The kernel dismantles the last contender's namespaces after it has exited.
	time.Sleep(100 * time.Millisecond)
	begun := time.Now()
	p, err := c.start(argv...)
	if err != nil {
		return 0, err
	}
	err = p.finish()
	return p.ended.Sub(begun).Seconds() * 1000, err
}

// sourceText returns about 6 KB that compress as code does.
func sourceText(seed int) []byte {
	random := rand.New(rand.NewPCG(1, uint64(seed)))
	var text []byte
	for range 150 {
		text = fmt.Appendf(text, "const value%x = compute(input%d, %d);\n", random.Uint32(), random.IntN(100), random.IntN(1000))
	}
	return text
}

// prepare runs a script that sets a measurement up.
func prepare(script string, input []byte) error {
	cmd := command("sh", "-ec", script)
	cmd.Stdin = bytes.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.400s", err, out)
	}
	return nil
}

func serveRepository(mux *http.ServeMux) error {
	const files, commits = 5000, 2000
	git, err := exec.LookPath("git")
	if err != nil {
		return errMissing
	}
	var stream []byte
	for commit := range commits {
		stream = fmt.Appendf(stream, "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata 1\nx\n", 1e9+commit)
		for n := 4 * commit; n < 4*commit+4; n++ {
			text := fmt.Appendf(sourceText(n%files), "// %d\n", commit)
			stream = fmt.Appendf(stream, "M 644 inline d%d/f%d.js\ndata %d\n%s\n", n%100, n%files, len(text), text)
		}
	}
	mux.Handle("/origin.git/", &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + lab.Scratch, "GIT_HTTP_EXPORT_ALL=1"},
	})
	return prepare("git init -q --bare -b main "+originDir+"; git -C "+originDir+" fast-import --quiet", stream)
}

// serveRegistry serves packages that depend on each other as a binary tree.
func serveRegistry(mux *http.ServeMux) error {
	const packages, files = 200, 14
	if missing("npm") != "" {
		return errMissing
	}
	serve := func(path string, body []byte) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(body) // the client judges the outcome
		})
	}
	for n := range packages {
		var needs []string
		for child := 2*n + 1; child <= 2*n+2 && child < packages; child++ {
			needs = append(needs, fmt.Sprintf(`"p%d": "^1.0.0"`, child))
		}
		fields := fmt.Sprintf(`"name": "p%d", "version": "1.0.0", "dependencies": {%s}`, n, strings.Join(needs, ","))
		var archive bytes.Buffer
		zip := gzip.NewWriter(&archive)
		w := tar.NewWriter(zip)
		add := func(name string, text []byte) error {
			err := w.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(text))})
			if err == nil {
				_, err = w.Write(text)
			}
			return err
		}
		err := add("package.json", []byte("{"+fields+"}"))
		for i := range files {
			err = errors.Join(err, add(fmt.Sprintf("f%d.js", i), sourceText(n*files+i)))
		}
		if err := errors.Join(err, w.Close(), zip.Close()); err != nil {
			return err
		}
		path, sum := fmt.Sprintf("/npm/p%d", n), sha512.Sum512(archive.Bytes())
		serve(path+".tgz", archive.Bytes())
		serve(path, fmt.Appendf(nil, `{"name": "p%d", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{%s, "dist": {"tarball": "http://%s%s.tgz", "integrity": "sha512-%s"}}}}`,
			n, fields, mockAddress, path, base64.StdEncoding.EncodeToString(sum[:])))
	}
	return nil
}
