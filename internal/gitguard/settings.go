package gitguard

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"sandboxd/internal/written"
)

// Where a sandbox finds the user's settings. As the system's config they rank
// below whatever the agent sets in its private home.
const (
	SystemConfig = "/etc/gitconfig"
	ignoreFile   = "/etc/gitignore"
	attributes   = "/etc/gitattributes.user"
)

// maxConfigs bounds the files that includes can lead to.
const maxConfigs = 200

// User says where the user's own git settings are.
type User struct {
	Home   string
	Getenv func(string) string
}

func (u User) xdg(name string) string {
	return cmp.Or(u.Getenv("XDG_CONFIG_HOME"), u.Home+"/.config") + "/git/" + name
}

// configs lists the system's and the user's config files, weakest first.
func (u User) configs() []string {
	files := []string{cmp.Or(u.Getenv("GIT_CONFIG_SYSTEM"), SystemConfig), u.xdg("config"), u.Home + "/.gitconfig"}
	if global := u.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		files = []string{files[0], global}
	}
	if listed("1 true yes on", u.Getenv("GIT_CONFIG_NOSYSTEM")) {
		files = files[1:]
	}
	return slices.DeleteFunc(files, func(path string) bool { return !filepath.IsAbs(path) })
}

// reader reads config as git would in one repository.
type reader struct {
	User
	record  *written.Record
	repo    Repository
	gitDirs []string // the names that a gitdir condition may match
	remotes []string
	opened  int
	notices []string
}

// Settings returns files in the sandbox's /etc, by path, that give its git the user's
// name and preferences. work is the working folder as the user's shell names it.
func (u User) Settings(work string, repo Repository, record *written.Record) (files map[string][]byte, notices []string) {
	r := &reader{User: u, record: record, repo: repo, gitDirs: []string{cmp.Or(repo.GitDir, realPath(work)+"/.git")}}
	if repo.Top == "" || repo.GitDir == realPath(work)+"/.git" {
		r.gitDirs = append(r.gitDirs, work+"/.git")
	}
	var identity []entry
	if own := repo.Common + "/config"; repo.Top != "" && repo.Doubt == "" {
		r.read(own, 0, func(e entry, file string) {
			if e.section == "remote" && e.key == "url" {
				r.remotes = append(r.remotes, e.value)
			} else if e.section == "user" && carried(e) && (repo.Lent || !written.Within(file, repo.Top) && file != own) {
				identity = append(identity, e) // that file is not there inside
			}
		})
		r.opened, r.notices = 0, nil // the guard reports what is wrong with those
	}
	var entries []entry
	lists := map[string]string{"core.excludesfile": u.xdg("ignore"), "core.attributesfile": u.xdg("attributes")}
	for _, path := range u.configs() {
		r.read(path, 0, func(e entry, file string) {
			switch {
			case carried(e), file == SystemConfig && listed("http.sslcainfo http.sslcapath http.sslbackend", e.name()):
				entries = append(entries, e)
			case lists[e.name()] == "":
			case record.Holder(file) == "" || namesList(e.value): // or an earlier run could have named a key
				lists[e.name()] = expand(e.value, cmp.Or(repo.Top, work), u.Home)
			}
		})
	}
	entries = append(entries, identity...)
	for _, role := range []string{"author", "committer"} {
		for _, key := range []string{"name", "email"} {
			if value := u.Getenv(strings.ToUpper("git_" + role + "_" + key)); value != "" {
				entries = append(entries, entry{section: role, key: key, value: value})
			}
		}
	}
	files = map[string][]byte{}
	for _, list := range [][2]string{{"excludesfile", ignoreFile}, {"attributesfile", attributes}} {
		if data, _ := r.load(lists["core."+list[0]]); data != nil {
			files[list[1]] = data
			entries = append(entries, entry{section: "core", key: list[0], value: list[1]})
		}
	}
	if repo.Top != "" && !repo.Lent {
		entries = append(entries, sharedCheckout(entries)...)
	}
	files[SystemConfig] = formatConfig(entries)
	return files, r.notices
}

func namesList(path string) bool {
	name := filepath.Base(path)
	return strings.Contains(name, "ignore") || strings.Contains(name, "exclude") || strings.Contains(name, "attributes")
}

// sharedCheckout spares git the writes to config that would fail, and keeps
// it from tidying away worktrees that it cannot see.
func sharedCheckout(user []entry) []entry {
	entries := []entry{
		{section: "branch", key: "autosetupmerge", value: "false"},
		{section: "gc", key: "auto", value: "0"},
		{section: "gc", key: "worktreepruneexpire", value: "never"},
		{section: "maintenance", key: "auto", value: "false"},
	}
	if !slices.ContainsFunc(user, func(e entry) bool { return e.name() == "push.default" && e.value != "simple" }) {
		entries = append(entries, entry{section: "push", key: "default", value: "current"})
	}
	return entries
}

// load returns a file and its real path, or nil.
func (r *reader) load(path string) ([]byte, string) {
	to, err := r.record.Resolve(path)
	var data []byte
	if err == nil && to.Info != nil && to.Path != "/dev/null" {
		data, _, err = readFile(to.Path)
	}
	if err != nil && !missing(err) {
		r.skip(path, err)
	}
	return data, to.Path
}

func (r *reader) skip(path string, err error) {
	r.notices = append(r.notices, fmt.Sprintf("git's settings in %s are left out: %v", path, err))
}

func (r *reader) read(path string, depth int, each func(e entry, file string)) {
	if r.opened++; depth > maxIncludeDepth || r.opened > maxConfigs {
		if r.notices == nil {
			r.skip(path, fmt.Errorf("includes go over %d deep, or over %d files", maxIncludeDepth, maxConfigs))
		}
		return
	}
	data, file := r.load(path)
	entries, err := parseConfig(data)
	if err != nil {
		r.skip(path, err)
	}
	dir, _ := filepath.Split(path)
	for _, e := range entries {
		if !e.isInclude() {
			each(e, file)
		} else if e.section == "include" || r.holds(e.sub, filepath.Dir(file)) {
			r.read(expand(e.value, dir, r.Home), depth+1, each)
		}
	}
}

// holds evaluates the condition of an includeIf in a file in dir.
func (r *reader) holds(condition, dir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	var names []string
	switch kind {
	case "gitdir", "gitdir/i":
		names = r.gitDirs
		if rest, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = dir + "/" + rest
		} else if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
			pattern = realPath(r.Home) + "/" + rest
		} else if !filepath.IsAbs(pattern) {
			pattern = "/**/" + pattern
		}
	case "onbranch":
		head, _, _ := readFile(r.repo.GitDir + "/HEAD") // without one there is no branch
		if branch, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/"); ok {
			names = []string{branch}
		}
	case "hasconfig":
		if rest, ok := strings.CutPrefix(pattern, "remote.*.url:"); ok {
			pattern, names = rest, r.remotes
		}
	}
	pattern = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern) // git has no alternatives
	return slices.ContainsFunc(names, func(name string) bool {
		if kind == "gitdir/i" {
			return doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(name))
		}
		return doublestar.MatchUnvalidated(pattern, name)
	})
}
