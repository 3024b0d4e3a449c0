package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

// commitFile defines `commit NAME` for a script.
const commitFile = `commit() { echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; };`

// newTree runs a script in a new worktree on a branch.
func (h *host) newTree(branch, script string, flags ...string) result {
	h.t.Helper()
	return h.sh("set -e;"+commitFile+script, append(flags, "--worktree", "--branch", branch)...)
}

// inTree runs a script in the worktree of a branch that exists.
func (h *host) inTree(branch, script string, flags ...string) result {
	h.t.Helper()
	return h.newTree(branch, script, append(flags, "--existing")...)
}

type listedTree struct {
	Branch, Path, Setup string
	Uncommitted         *int
	Agents, Problems    []string
}

func (h *host) trees() map[string]listedTree {
	h.t.Helper()
	var answer struct{ Data []listedTree }
	check(h.t, json.Unmarshal([]byte(h.sandboxd("worktree", "list", "--json").ok().stdout), &answer))
	trees := map[string]listedTree{}
	for _, tree := range answer.Data {
		trees[tree.Branch] = tree
	}
	return trees
}

func (h *host) subject(ref string) string {
	return strings.TrimSpace(h.exec("git", "log", "-1", "--format=%s", ref, "--").stdout)
}

func TestWorktreeHasItsOwnRefsConfigAndHooks(t *testing.T) {
	h := newRepoHost(t, "git branch other; git init -q --bare ../remote.git; git remote add origin http://ada:s3cret@"+api+"/remote.git")
	h.serveGit(h.home)
	const snapshot = `cat .git/config top; ls .git/hooks; git status --porcelain; git show-ref | grep -v fix`
	before := h.outside(snapshot).stdout
	h.newTree("fix", `test ! -e "$HOME/my project"
		if grep -rq s3cret "$(git rev-parse --git-dir)" /.sandboxd/borrowed /etc/gitconfig; then exit 9; fi
		if touch /.sandboxd/borrowed/objects/x || mv .git moved || echo >.git; then exit 8; fi
		echo 2 >top; commit one; git branch -qD other; git branch -f main HEAD; git tag v1
		git push -qu origin fix; git gc -q --prune=now; git fsck
		printf '#!/bin/sh\ntouch hooked\n' >"$(git rev-parse --git-path hooks/post-commit)"; chmod +x "$(git rev-parse --git-path hooks/post-commit)"
		commit two; test -e hooked
		git config core.fsmonitor "touch $HOME/canary"; git config branch.fix.remote`, "--allow-private", api).prints("origin")
	wantEqual(t, "the user's repository", h.outside(snapshot).stdout, before)
	h.outside("git fsck --strict; git log --format='%s %an' fix").prints("two Ada Example\none Ada Example\nfirst Ada Example")

	tree := h.trees()["fix"]
	wantEqual(t, "uncommitted paths", *tree.Uncommitted, 2)
	wantContains(t, h.exec("git", "-C", tree.Path+"/src", "status").exits(128).stderr, "only-in-the-sandbox")
	h.sandboxd("worktree", "delete", "--force", "fix").ok()
	h.outside("test ! -e ~/canary")
}

func TestWorktreeBranchFollowsTheAgentWhileItRunsAndAfterAKill(t *testing.T) {
	h := newRepoHost(t, "")
	cmd := h.runCommand("--worktree", "--name", "ada", "--", "sh", "-ec", commitFile+"commit one; read -r _; git commit -q --amend -m amended; echo paused; cat")
	p := h.start(cmd)
	eventually(t, "the commit to arrive", func() bool { return h.subject("agent/ada") == "one" })
	wantEqual(t, "its users", fmt.Sprint(h.trees()["agent/ada"].Agents), "[ada]")
	wantContains(t, h.sandboxd("worktree", "delete", "agent/ada").exits(1).stderr, "in use by ada")
	p.signal(syscall.SIGSTOP)
	send(t, p.stdin, "\n")
	p.expect("paused")
	p.signal(syscall.SIGKILL)
	p.wait()
	wantEqual(t, "the branch after the kill", h.subject("agent/ada"), "one")
	h.trees()
	wantEqual(t, "the branch after a list", h.subject("agent/ada"), "amended")
	h.sh("git branch --show-current", "--worktree", "--name", "ada").prints("agent/ada-2")
	h.sh("git branch --show-current", "--branch=", "--name", "ada").prints("agent/ada-3")
}

func TestWorktreeNeverMovesABranchOverTheUsersCommitsOrCheckout(t *testing.T) {
	h := newRepoHost(t, "")
	h.newTree("fix", "commit one").ok()
	h.outside("git checkout -q fix")
	wantContains(t, h.inTree("fix", "commit two").ok().stderr, "checked out", "refs/sandboxd/fix")
	h.outside("git status --porcelain; git log -1 --format=%s").prints("one")
	h.outside("git checkout -q main")
	h.trees()
	wantEqual(t, "the branch once it is free", h.subject("fix"), "two")
	h.outside("git for-each-ref refs/sandboxd").prints("")

	h.outside(commitFile + "git checkout -q fix; commit mine; git checkout -q main")
	wantContains(t, h.inTree("fix", "commit three").ok().stderr, "commits of yours")
	h.trees()
	h.inTree("fix", "git pull -q --rebase sandboxd fix; git commit -q --amend -m rebased").ok()
	h.outside("git log -2 --format=%s fix").prints("rebased\nmine")
	h.outside(commitFile + "git checkout -q fix; git commit -q --amend -m mine; git checkout -q main")
	h.inTree("fix", "commit four").ok()
	h.sandboxd("worktree", "delete", "fix").ok()
	wantEqual(t, "the branch", h.subject("fix"), "mine")
	wantEqual(t, "the agent's commits", h.subject("refs/sandboxd/fix"), "four")

	h.inTree("fix", "git reset -q --hard main").ok()
	wantEqual(t, "an existing branch that the agent rewound", h.subject("fix"), "mine")
}

func TestWorktreeSendsOnlySoundCommits(t *testing.T) {
	h := newRepoHost(t, "")
	const malformed = `tree=$(printf '100644 blob %s\t.GIT\n' "$(git rev-parse HEAD:top)" | git mktree); git update-ref HEAD "$(git commit-tree -m bad "$tree")"`
	for branch, script := range map[string]string{
		"malformed":  malformed,
		"incomplete": `commit one; rm -f "$(git rev-parse --git-path "objects/$(git rev-parse HEAD:one | sed 's,..,&/,')")"`,
		"blob":       `id=$(git rev-parse HEAD:top); echo $id >"$(git rev-parse --git-path refs/heads/blob)"`,
	} {
		wantContains(t, h.newTree(branch, script).ok().stderr, "could not be brought")
		wantEqual(t, branch, h.subject(branch), "first")
		h.sandboxd("worktree", "delete", branch).exits(1)
	}
	h.newTree("many", "for n in $(seq 150); do echo $n >f$n; done; git add .; git commit -qm many").ok()
	wantEqual(t, "a commit of many objects", h.subject("many"), "many")
}

func TestWorktreeOutlivesTheUsersPrune(t *testing.T) {
	for _, disk := range []string{"same disk", "another disk"} {
		t.Run(disk, func(t *testing.T) {
			h := newGitHost(t)
			if disk == "another disk" {
				h.mountTmpfs(h.project, "8m")
			}
			h.outside(firstCommit + commitFile + "git checkout -qb old; commit packed; git gc -q; commit loose; git checkout -q main")
			h.newTree("fix", "commit one", "--from", "old").ok()
			h.outside("git branch -qD old fix; git reflog expire --expire=now --all; git gc -q --prune=now")
			wantContains(t, h.sandboxd("worktree", "delete", "fix").exits(1).stderr, "no branch of your repository")
			h.inTree("fix", "git fsck; commit two").ok()
			h.outside("git fsck; git log --format=%s fix").prints("two\none\nloose\npacked\nfirst")
		})
	}
}

func TestWorktreeWorksInEveryKindOfRepository(t *testing.T) {
	t.Parallel()
	const origin = "(mkdir ../origin; cd ../origin; " + firstCommit + commitFile + "commit second; git branch topic; git config uploadpack.allowFilter true);"
	for name, c := range map[string]struct{ setUp, dir, from, files string }{
		"unborn":          {setUp: "git init -q", files: "new"},
		"sha256":          {setUp: "git init -q --object-format=sha256;" + strings.TrimPrefix(firstCommit, "git init -q;"), files: "new src top"},
		"bare":            {setUp: origin + "git clone -q --bare ../origin .", files: "new second src top"},
		"shallow":         {setUp: origin + "git clone -q --depth 1 file://$HOME/origin .", files: "new second src top"},
		"partial":         {setUp: origin + "git clone -q --filter=blob:none --sparse file://$HOME/origin .", files: "new second top"},
		"reference":       {setUp: origin + "git clone -q --shared ../origin .", files: "new second src top"},
		"remote branch":   {setUp: origin + "git clone -q ../origin .; git reset -q --hard HEAD~", from: "topic", files: "new second src top"},
		"subfolder":       {setUp: firstCommit, dir: "/src", files: "a new"},
		"linked worktree": {setUp: firstCommit + commitFile + "git worktree add -q ../wt; cd ../wt; commit there", dir: "/../wt", files: "new src there top"},
		"submodule":       {setUp: firstCommit + addSubmodule, dir: "/deps/lib", files: "new src top"},
		"superproject":    {setUp: firstCommit + addSubmodule, files: "deps new src top"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newGitHost(t)
			h.outside(c.setUp)
			h.project += c.dir
			var flags []string
			if c.from != "" {
				flags = []string{"--from", c.from}
			}
			h.newTree("fix", "commit new; git status --porcelain; echo *", flags...).prints(c.files)
			wantEqual(t, "the branch", h.subject("fix"), "new")
			wantEqual(t, "uncommitted paths", *h.trees()["fix"].Uncommitted, 0)
			h.sandboxd("worktree", "delete", "fix").ok()
			h.outside("git fsck")
		})
	}
}

func TestWorktreeKeepsASubmodulesCommits(t *testing.T) {
	h := newRepoHost(t, addSubmodule)
	const update = "git -c protocol.file.allow=always submodule -q update --init;"
	h.newTree("clean", update, "--ro", h.home+"/lib").ok()
	h.sandboxd("worktree", "delete", "clean").ok()
	h.newTree("fix", update+"(cd deps/lib; commit one); git commit -qam bump", "--ro", h.home+"/lib").ok()
	wantEqual(t, "the branch", h.subject("fix"), "bump")
	wantContains(t, h.sandboxd("worktree", "delete", "fix").exits(1).stderr, "commits in the repository modules/deps/lib")
}

func TestWorktreeBringsLargeFilesHomeChecked(t *testing.T) {
	const store = `store() { id=$(echo "$1" | sha256sum | cut -c-64); dir=$(git rev-parse --git-path lfs/objects)/$(echo $id | sed 's,\(..\)\(..\).*,\1/\2,'); mkdir -p $dir; echo "$2" >$dir/$id; };`
	h := newRepoHost(t, store+"store old old")
	h.newTree("fix", store+"store new new; commit one; cat /.sandboxd/borrowed/lfs/objects/*/*/*").prints("old")
	wantContains(t, h.inTree("fix", store+"store third forged; commit two").ok().stderr, "does not match its name")
	h.outside("cat .git/lfs/objects/*/*/* | sort").prints("new\nold")
}

func TestCarryBringsChangesAndLeavesTheUsersAlone(t *testing.T) {
	h := newRepoHost(t, `echo ignored >.gitignore; git add .; git commit -qm ignore; echo x >ignored
		echo 2 >top; git add top; echo 3 >top; rm src/a; echo 1 >'new file'; chmod +x 'new file'; ln -s /etc/passwd link`)
	const state = `git --no-optional-locks status --porcelain; git show :top; cat top; test -x 'new file'; readlink link`
	const untouched = `find . .git/index -name .git -prune -o ! -name . -printf '%p %T@ %s\n'; git stash list`
	want, before := h.outside(state).stdout, h.outside(untouched).stdout
	h.newTree("fix", "test ! -e ignored;"+state, "--carry").prints(strings.TrimSpace(want))
	wantEqual(t, "the user's files", h.outside(untouched).stdout, before)
}

func TestWorktreeWithUnsavedWorkIsKeptUnlessForced(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, reason string }{
		"modified":  {"echo 2 >top", "changes to top"},
		"untracked": {"git config status.showUntrackedFiles no; touch \"$(printf 'new\\033[2J')\"", "changes to \"new\\033"},
		"hidden":    {"git update-index --assume-unchanged top; echo 2 >top", "changes to top"},
		"stash":     {"echo 2 >top; git stash -q", "refs/stash"},
		"branch":    {"git checkout -qb side; commit one; git checkout -q fix", "side"},
		"detached":  {"git checkout -q --detach; commit one", "HEAD"},
		"nested":    {"(mkdir in; cd in; git init -q; commit one); git add in; git commit -qm in", "repository ./in"},
		"broken":    {`echo junk >"$(git rev-parse --git-path index)"`, "cannot be told"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newRepoHost(t, "")
			h.newTree("fix", c.script).ok()
			wantContains(t, h.sandboxd("worktree", "delete", "fix").exits(1).stderr, c.reason, "--force")
			wantContains(t, h.sandboxd("worktree", "sweep").ok().stdout, "kept fix")
			h.sandboxd("worktree", "delete", "--force", "fix").ok()
			wantEqual(t, "worktrees", len(h.trees()), 0)
			h.outside("git rev-parse fix")
		})
	}
}

func TestSweepRemovesOnlyWhatIsMergedAndEmpty(t *testing.T) {
	h := newRepoHost(t, "echo cache >.gitignore; git add .; git commit -qm ignore")
	h.newTree("merged", "commit one").ok()
	h.newTree("unmerged", "commit two").ok()
	h.newTree("cached", "mkdir -p cache/deep; touch cache/deep/x; chmod 500 cache/deep").ok()
	h.outside("git merge -q merged")
	wantContains(t, h.sandboxd("worktree", "sweep", "--dry-run").ok().stdout, "would delete the worktree merged", "kept unmerged", "kept cached")
	wantEqual(t, "worktrees after a dry run", len(h.trees()), 3)
	h.sandboxd("worktree", "sweep").ok()
	trees := h.trees()
	wantEqual(t, "worktrees", len(trees), 2)
	wantContains(t, h.sandboxd("worktree", "delete", "cached").ok().stdout, "ignored files: cache/")
	h.outside("git rev-parse merged cached; test ! -e '" + trees["cached"].Path + "'")
}

func TestWorktreeFollowsTheProjectsPolicyAndRunsItsScriptsInside(t *testing.T) {
	h := newRepoHost(t, "echo built >.gitignore; git add .; git commit -qm ignore")
	h.write("sandboxd.toml", "[files]\nwrite = [\".\"]\n[worktree]\nprefix = \"bots/\"\n"+
		"setup = 'echo preparing; test -e ~/ready; echo $SANDBOXD_AGENT >>built'\nteardown = 'cat built; test -e ~/finished'\n")
	wantContains(t, h.sandboxd("worktree", "create").exits(1).stderr, "trust")
	h.sandboxd("policy", "trust").ok()
	failed := h.sh("echo ran", "--worktree", "--name", "ada").exits(125)
	wantContains(t, failed.stderr, "preparing", "setup script failed", "--branch bots/ada --existing")
	wantEqual(t, "the command's output", failed.stdout, "")
	wantEqual(t, "the setup", h.trees()["bots/ada"].Setup, "failed")

	h.sh("touch ~/ready").ok()
	h.inTree("bots/ada", `if touch "$HOME/my project/top"; then exit 9; fi`, "--name", "second").ok()
	h.inTree("bots/ada", "cat built").prints("second")
	wantContains(t, h.sandboxd("worktree", "delete", "bots/ada").exits(1).stderr, "second", "teardown failed")
	h.sh("touch ~/finished").ok()
	h.sandboxd("worktree", "delete", "bots/ada").ok()
}

const changesNothing = `for path in x top "$(git rev-parse --git-path x)"; do if touch "$path"; then exit 9; fi; done
	if git branch side; then exit 8; fi; git status --porcelain >/dev/null; git log -1 --format=%s`

func TestReadOnlyReviewerChangesNothing(t *testing.T) {
	h := newRepoHost(t, "git worktree add -q ../wt")
	h.sh("set -e;"+changesNothing, "--read-only", "--rw", ".", "--rw", "top", "--rw", ".git").prints("first")
	h.newTree("fix", "commit one; echo draft >top").ok()
	h.inTree("fix", changesNothing+"; cat top", "--read-only").prints("one\ndraft")
	h.project += "/../wt/src"
	h.sh("set -e;"+changesNothing, "--read-only").prints("first")
}

func TestBackgroundAgentAndItsChildrenStayInTheWorktree(t *testing.T) {
	h := newRepoHost(t, "")
	t.Cleanup(func() { h.sandboxd("daemon", "stop") })
	h.sandboxd("agent", "create", "--name", "lead", "--worktree", "--grant", "agents", "--", "sleep", "600").ok()
	inside := func(args ...string) result {
		return h.sandboxd(append([]string{"agent", "exec", "lead", "--", "sandboxd", "agent"}, args...)...)
	}
	wantContains(t, inside("create", "--worktree", "--", "true").exits(1).stderr, "a child cannot have a worktree")
	inside("create", "--name", "writer", "--", "sh", "-ec", commitFile+`test ! -e "$HOME/my project"; commit one`).ok()
	eventually(t, "the child's commit", func() bool { return h.subject("agent/lead") == "one" })
	inside("create", "--name", "reviewer", "--read-only", "--", "sh", "-ec", changesNothing+"; echo reviewed").ok()
	h.sandboxd("agent", "wait", "reviewer", "--until", "exited")
	wantContains(t, h.sandboxd("agent", "read", "reviewer").ok().stdout, "reviewed")
	h.sandboxd("worktree", "delete", "--force", "agent/lead").ok()
	wantContains(t, h.sandboxd("agent", "get", "lead").ok().stdout, "exited")
}

func TestKilledCreateLeavesAWholeWorktreeOrNone(t *testing.T) {
	h := newRepoHost(t, "")
	begun := time.Now()
	h.sandboxd("worktree", "create", "whole").ok()
	const kills = 12
	took := time.Since(begun)
	for n := range kills {
		p := h.start(h.runCommand("--branch", fmt.Sprint("b", n), "--", "true"))
		time.Sleep(took * time.Duration(n) / kills) // any moment must do
		_ = p.cmd.Process.Kill()
		p.wait()
	}
	var trees map[string]listedTree
	eventually(t, "the drafts to be cleared", func() bool {
		trees = h.trees()
		drafts, err := os.ReadDir(trees["whole"].Path + "/../../../.drafts")
		return err == nil && len(drafts) == 0
	})
	for n := range kills {
		branch := fmt.Sprint("b", n)
		tree, made := trees[branch]
		wantEqual(t, "whether "+branch+" is a branch", h.subject(branch) == "first" || h.subject("refs/sandboxd/"+branch) == "first", made)
		if made {
			wantEqual(t, "its uncommitted paths", *tree.Uncommitted, 0)
		}
	}
}

func TestWorktreeMistakesAreNamedAndLeaveNothing(t *testing.T) {
	h := newGitHost(t)
	wantContains(t, h.sh("true", "--worktree").exits(125).stderr, "not in a git repository", "git init")
	h.outside(firstCommit)
	for flags, cause := range map[string]string{
		"--branch main":              "already exists",
		"--branch main/x":            "beside main",
		"--branch a..b":              "cannot be the name",
		"--from nowhere":             `no branch or commit "nowhere"`,
		"--from=--all":               "no branch or commit",
		"--existing":                 "needs a branch",
		"--existing --branch absent": "no branch or commit",
		"--carry --from main":        "cannot start from another",
		"--worktree --ro /missing":   "does not exist",
	} {
		wantContains(t, h.sh("true", strings.Fields(flags)...).exits(125).stderr, cause)
	}
	h.run("--worktree", "--", "no-such-program").exits(127)
	wantContains(t, h.sandboxd("worktree", "delete", "absent").exits(1).stderr, "no worktree is called")
	wantEqual(t, "worktrees", len(h.trees()), 0)
	h.outside("git branch").prints("* main")

	h.sh("echo ~/.ssh >.git/objects/info/alternates").ok()
	h.write(h.home+"/.ssh/key", "secret")
	wantContains(t, h.sh("true", "--worktree").exits(125).stderr, "a sandbox may have written")
}

func TestReadOnlyChildKeepsAWritableHome(t *testing.T) {
	h := newAgentHost(t)
	h.sh(`sandboxd agent create --name kid --read-only -- sh -c 'touch ~/note && ! touch new && echo reviewed' >/dev/null &&
		sandboxd agent wait kid --until exited >/dev/null && sandboxd agent read kid | tail -n1`, "--grant", "agents").prints("reviewed")
}
