package integration

import (
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"sandboxd/integration/lab"
)

const gitAuthor = "Ada Example <ada@example.com>"

// newGitHost makes a host whose user has a git identity, and whose project,
// with a space in its path, is not yet a repository.
func newGitHost(t *testing.T) *host {
	t.Helper()
	h := newHost(t)
	h.need("git")
	h.project = h.home + "/my project"
	check(t, os.Mkdir(h.project, 0o755))
	h.write(h.home+"/.gitconfig", "[user]\nname = Ada Example\nemail = ada@example.com\n"+
		"[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
	return h
}

const firstCommit = `git init -q; mkdir -p src; echo 1 >src/a; echo 1 >top; git add .; git commit -qm first;`

// addSubmodule puts one at deps/lib.
const addSubmodule = `(mkdir ../lib; cd ../lib; ` + firstCommit + `); git submodule -q add ~/lib deps/lib; git commit -qm lib;`

func newRepoHost(t *testing.T, more string) *host {
	t.Helper()
	h := newGitHost(t)
	h.outside(firstCommit + more)
	return h
}

// outside runs a script on the host, which must succeed.
func (h *host) outside(script string) result {
	h.t.Helper()
	return h.exec("sh", "-ec", script).ok()
}

// paused starts a sandbox that runs after once its input is closed.
func (h *host) paused(before, after string) *process {
	h.t.Helper()
	p := h.start(h.runCommand("--", "sh", "-ec", before+"\necho paused; cat >/dev/null\n"+after))
	p.expect("paused\n")
	return p
}

// serveGit serves the repositories in a folder over HTTP, as api.
func (h *host) serveGit(dir string) {
	git, err := exec.LookPath("git")
	check(h.t, err)
	h.nameSites()
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Dir: dir,
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=ada"}}
	h.serveHTTP(lab.FarIP, 80, func(w http.ResponseWriter, r *http.Request) { backend.ServeHTTP(w, r) })
}

func TestGitCommitsRebasesStashesAndPushes(t *testing.T) {
	t.Parallel()
	const remote = "http://" + api + "/remote.git"
	const work = `set -e
		test -z "$(git status --porcelain)"
		git checkout -qb topic; echo 1 >mine; git add mine; git commit -qm mine
		git checkout -qb base HEAD~; echo 1 >theirs; git add theirs; git commit -qm theirs
		git checkout -q topic; echo 2 >mine; git stash -q; git rebase -q base; git stash pop -q; git commit -qam again
		git push -q ` + remote + `; git status --porcelain`
	for name, c := range map[string]struct{ setUp, dir, first string }{
		"clone":                 {setUp: firstCommit},
		"subfolder":             {setUp: firstCommit, dir: "/src"},
		"linked worktree":       {setUp: firstCommit + "git worktree add -q ../wt", dir: "/../wt"},
		"worktree's subfolder":  {setUp: firstCommit + "git worktree add -q ../wt", dir: "/../wt/src"},
		"submodule":             {setUp: firstCommit + addSubmodule, dir: "/deps/lib"},
		"submodule from above":  {setUp: firstCommit + addSubmodule, first: "cd deps/lib;"},
		"hooks are a link":      {setUp: firstCommit + "rm -r .git/hooks; mkdir ../hooks; ln -s ../../hooks .git/hooks"},
		"hooks are missing":     {setUp: firstCommit + "rm -r .git/hooks"},
		"git init":              {first: firstCommit + "git remote add origin " + remote + "; git config pull.rebase true; git config --global push.default current;"},
		"git clone into itself": {first: "(mkdir /tmp/r; cd /tmp/r; " + firstCommit + "); git clone -q /tmp/r .; git config push.default current;"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newGitHost(t)
			h.outside("git init -q --bare " + h.root + "/remote.git;" + c.setUp)
			h.serveGit(h.root)
			h.project += c.dir
			h.sh(c.first+work, "--allow-private", api+":80").prints("")
			h.outside("git -C " + h.root + "/remote.git log -3 --format='%s %an <%ae>' topic").
				prints("again " + gitAuthor + "\nmine " + gitAuthor + "\ntheirs " + gitAuthor)
			h.sh("git log -1 --format=%an").prints("Ada Example") // a second run trusts what the first did
		})
	}
}

func TestGitNeedsNoUpstreamForEverydayWork(t *testing.T) {
	h := newRepoHost(t, addSubmodule+`git branch feature; git clone -q --bare . ../remote.git; git clone -q ~/remote.git ../clone`)
	h.project = h.home + "/clone"
	h.sh(`set -e; git checkout -q feature; git commit -q --allow-empty -m one; git push -q; git pull -q origin feature
		git checkout -qb new origin/main; git push -qu origin new
		git -c protocol.file.allow=always -c submodule.active=. submodule -q update; cat deps/lib/top`,
		"--rw", h.home+"/remote.git", "--ro", h.home+"/lib").prints("1")
	h.outside("git -C ../remote.git log -1 --format=%s feature; git -C ../remote.git branch --list new").prints("one\n  new")
}

func TestGitStatusStaysCleanAndNothingIsLeft(t *testing.T) {
	h := newRepoHost(t, addSubmodule+"rm -r .git/hooks")
	const look = "git status --porcelain --ignored; find . | sort"
	before := h.outside(look).stdout
	p := h.paused("git status --porcelain --ignored", "")
	wantEqual(t, "status inside", p.stdout.String(), "paused\n")
	h.outside(look).prints(before)
	p.signal(syscall.SIGKILL)
	p.wait()
	h.outside(look).prints(before)
	wantEqual(t, "messages of the next run", h.sh("true").ok().stderr, "")
}

func TestGitGetsTheUsersSettingsAndNoCredential(t *testing.T) {
	h := newRepoHost(t, "git remote add origin https://example.com/corp/app; touch notes.swp")
	h.write(h.home+"/dotfiles/gitconfig", strings.ReplaceAll("\ufeff"+`[User] Name = Ada Example
		[include]
		path = .gitconfig
		path = ~/.prefs
		[includeIf "gitdir:~/my project/"]
		path = .work
		[includeIf "gitdir:~/elsewhere/"]
		path = .other
		[includeIf "hasconfig:remote.*.url:https://example.com/corp/**"]
		path = .corp
		[credential]
		helper = !echo password=`+canary+`
		[http]
		extraHeader = Authorization: `+canary+`
		[url "https://`+canary+`@example.com/"]
		insteadOf = https://example.com/
		[github]
		token = `+canary+`
		[commit]
		gpgSign = true
		`, "\n", "\r\n"))
	h.symlink("dotfiles/gitconfig", h.home+"/.gitconfig")
	h.write(h.home+"/.prefs", "[alias]\nst = status -s\nup = !curl -u "+canary+"\n[core]\nexcludesFile = ~/.ignored\n")
	h.write(h.home+"/.ignored", "*.swp\n")
	h.write(h.home+"/.work", "[user]\nemail = ada@work.example\n")
	h.write(h.home+"/.other", "[user]\nemail = wrong@example.com\n")
	h.write(h.home+"/.corp", "[pull]\nrebase = true\n")
	h.write("/etc/gitconfig", "[http]\nproxy = http://u:"+canary+"@proxy.example\n")

	h.sh("git st; git commit -q --allow-empty -m x; git log -1 --format='%an <%ae>'; git config pull.rebase").
		prints("Ada Example <ada@work.example>\ntrue")
	wantLacks(t, h.sh("git config --list; cat /etc/git*; env").ok().stdout, canary)
	h.sh("git config --global user.name Agent").ok()
	h.sh("git config user.name").prints("Agent")
}

func TestGitPointerFromAnEarlierRunSharesNothing(t *testing.T) {
	h := newRepoHost(t, "git worktree add -q ../wt; mkdir ../plain")
	repo := h.project
	h.sh(`cp -r .git/worktrees/wt .git/worktrees/forged; echo "$HOME/plain/.git" >.git/worktrees/forged/gitdir`).ok()
	h.project = h.home + "/plain"
	for _, forge := range []string{
		`echo "gitdir: $R/.git" >.git`,
		`echo "gitdir: $R/.git/worktrees/wt" >.git`,
		`echo "gitdir: $R/.git/worktrees/forged" >.git`,
		`ln -s "$R/.git" .git`,
	} {
		h.outside("rm -f .git")
		h.sh(forge, "--env", "R="+repo).ok()
		wantContains(t, h.run("--", "ls", repo+"/.git").fails().stderr, "is not shared", "--rw")
	}
	h.project = h.home + "/wt" // which no sandbox could write
	h.run("--", "ls", repo+"/.git").ok()
	h.run("--", "ls", repo+"/top").fails()
}

func TestGitSharesNoMoreThanItNeeds(t *testing.T) {
	h := newRepoHost(t, "git init -q ..; mkdir ../plain")
	top := h.project
	h.project = top + "/src"
	wantContains(t, h.sh("echo 2 >../top").fails().stderr, "Read-only", "--rw")
	h.sh("git commit --allow-empty -m x", "--ro", ".").fails()
	h.sh("echo 2 >../top", "--rw", top).ok()
	h.project = h.home + "/plain" // in a repository that tracks the home
	h.sh("cat ~/notes.txt || ls ~/.git").fails()
}
