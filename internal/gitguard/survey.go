package gitguard

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sandboxd/internal/written"
)

// maxPaths bounds one survey. A submodule takes about a dozen.
const maxPaths = 50_000

// A risk is something in a writable folder that git on the host may run.
type risk struct {
	path    string
	what    string // for the user
	mark    string // tells it from any other
	status  status
	setting *entry // if it is only a part of a config file
}

// A survey is one look at everything that the host's git would read. It goes by
// git's own pointers, and never through a checkout's tree.
type survey struct {
	*Guard
	thorough bool // read large indexes, even if they have not changed

	seals   map[string]status // what should be read-only
	watches map[string]bool   // folders whose entries matter; true if their contents do too
	risks   []risk
	obeyed  []string // config files, hooks and hooks folders, even those that do not exist yet
	unread  error    // config that cannot be read, wherever it lies
	tools   []string // editor and agent config
	todos   []string // unfinished rebases that would run commands
	broken  error    // config that cannot be read
	failed  error    // the survey is incomplete
	restive bool     // something can change without an event

	visited map[string]bool
	real    map[string]string // folders that resolve has been through
	paths   int
	elder   bool // what is being visited was in reach of git before the run
}

func (g *Guard) look(thorough bool) *survey {
	s := &survey{
		Guard: g, thorough: thorough,
		seals: map[string]status{}, watches: map[string]bool{}, visited: map[string]bool{}, real: map[string]string{},
	}
	var user gitSettings
	for _, path := range g.userConfigs {
		s.config(path, 0, &user)
	}
	for _, root := range g.Checkouts {
		s.checkout(root, user)
	}
	return s
}

func (s *survey) writable(path string) bool {
	return slices.ContainsFunc(s.Roots, func(root string) bool { return written.Within(path, root) })
}

func (s *survey) first(kind, path string) bool {
	was := s.visited[kind+path]
	s.visited[kind+path] = true
	return !was
}

func (s *survey) fail(err error) {
	if s.failed == nil {
		s.failed = err
	}
}

// watch notes the folders through which a real path can be made or replaced.
func (s *survey) watch(path string, contents bool) {
	for dir := filepath.Dir(path); s.writable(dir); dir, contents = filepath.Dir(dir), false {
		had, known := s.watches[dir]
		if known && (had || !contents) {
			return
		}
		s.watches[dir] = contents
	}
}

// resolve follows a path as git would. It watches the way, and seals the links on it.
func (s *survey) resolve(path string) (string, status) {
	if s.paths++; s.paths > maxPaths {
		s.fail(fmt.Errorf("the repository has over %d hooks, configs and submodules to check", maxPaths))
		return "", status{}
	}
	dir, name := filepath.Split(path)
	if dir, ok := s.real[dir]; ok && name != "" && name != "." && name != ".." {
		if st := stat(dir + "/" + name); st.kind != unix.S_IFLNK && (st.exists() || unix.Access(dir, unix.X_OK) == nil) {
			s.watch(dir+"/"+name, false)
			return dir + "/" + name, st
		}
	}
	to, err := written.Follow(path)
	var refused *fs.PathError
	if errors.As(err, &refused) && (errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR)) {
		s.watch(filepath.Dir(refused.Path), false)
		if errors.Is(err, fs.ErrPermission) && s.reclaim(filepath.Dir(refused.Path)) {
			return s.resolve(path)
		}
	}
	if errors.Is(err, unix.ENAMETOOLONG) && s.writable(filepath.Clean(path)) {
		s.fail(fmt.Errorf("%.200s is too long a path to check", path)) // git may reach it by a relative one
	}
	if err != nil {
		s.restive = s.restive || s.writable(filepath.Clean(path)) // the links on the way are unknown
		return "", status{}
	}
	for _, link := range to.Links {
		if written.Within(link.Path, "/proc") {
			return "/proc", status{} // it leads elsewhere for each process
		}
		s.watch(link.Path, false)
		s.seal(link.Path, stat(link.Path))
	}
	s.watch(to.Path, false)
	if to.Info == nil {
		s.restive = s.restive || s.writable(to.Path) && strings.Contains(path, "/../")
		return to.Path, status{}
	}
	if to.Info.IsDir() && to.Path != "/" {
		s.real[to.Path+"/"] = to.Path
	}
	return to.Path, stat(to.Path)
}

// follow resolves where a file leads, and flags that file if nobody can tell.
func (s *survey) follow(file, target string) (string, status) {
	path, st := s.resolve(target)
	if path == "/proc" {
		if to, err := written.Follow(file); err == nil {
			for _, link := range to.Links {
				s.flagFile(link.Path, "leads through /proc", stat(link.Path))
			}
			s.flagFile(to.Path, "leads through /proc", stat(to.Path))
		}
	}
	return path, st
}

func (s *survey) seal(path string, st status) {
	if st.exists() && s.writable(path) {
		s.seals[path] = st
	}
}

// read returns a real path's contents, and seals it.
func (s *survey) read(path string) ([]byte, status, error) {
	data, st, err := readFile(path)
	if !s.writable(path) {
		return data, st, err
	}
	if errors.Is(err, fs.ErrPermission) && s.reclaim(path) {
		data, st, err = readFile(path)
	}
	s.watch(path, true)
	s.seal(path, st)
	if st.exists() && !s.untouchable(path, st) && (st.linked || s.started && hasWriter(path)) {
		s.restive = true
	}
	return data, st, err
}

// list returns the names in a real folder.
func (s *survey) list(dir string) []string {
	s.watch(dir+"/.git", false)
	fd, err := open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrPermission) && s.reclaim(dir) {
		fd, err = open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	}
	var names []string
	if err == nil {
		f := os.NewFile(uintptr(fd), dir)
		defer f.Close()
		for err == nil && s.paths <= maxPaths {
			var more []string
			more, err = f.Readdirnames(1024)
			names, s.paths = append(names, more...), s.paths+len(more)
		}
	}
	switch {
	case !s.writable(dir):
	case err == nil:
		s.flagFile(dir, "has too many entries to check", stat(dir))
		s.paths -= len(names)
		return nil
	case !errors.Is(err, io.EOF) && !missing(err) && !errors.Is(err, unix.ELOOP):
		s.fail(err)
	}
	return names
}

// untouchable reports whether a path has been under a read-only mount since
// before the first command, so that whatever it holds is the owner's work.
func (s *survey) untouchable(path string, st status) bool {
	if id, ok := s.Intact[path]; ok && id == st.ID {
		return true
	}
	dir := filepath.Dir(path)
	id, ok := s.Intact[dir]
	return ok && stat(dir).ID == id && stat(path).ID == st.ID
}

func (s *survey) flagFile(path, what string, st status) {
	s.flag(risk{path: path, what: what, mark: digest(path, fmt.Sprint(st.stamp)), status: st})
}

func (s *survey) flag(r risk) {
	switch {
	case !s.writable(r.path) || !r.status.exists() || s.Accepted[r.mark]:
	case !s.started, s.untouchable(r.path, r.status), s.elder && r.status.Changed < s.Began:
		s.Accepted[r.mark] = true
	case s.first("risk", r.mark):
		s.risks = append(s.risks, r)
	}
}
