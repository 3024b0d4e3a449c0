package integration

import (
	"os"
	"syscall"
	"testing"
)

// plant is a config setting by which "git status" on the host would leave ~/ran.
const plant = `printf '[core]\nfsmonitor = "touch ~/ran #"\n'`

func (h *host) wantNothingPlanted() {
	h.t.Helper()
	h.outside("git status >/dev/null 2>&1 || true; test ! -e ~/ran")
}

// stopped waits for a sandbox that the guard must end, and keeps its input open.
func (p *process) stopped(parts ...string) {
	p.t.Helper()
	eventually(p.t, "the sandbox to be stopped", p.ended)
	wantContains(p.t, p.result().exits(125).stderr, append(parts, "was stopped", "set aside as")...)
}

func TestPlantedConfigRunsWithoutTheGuard(t *testing.T) {
	newRepoHost(t, plant+" >>.git/config").outside("git status; test -e ~/ran")
}

func TestHooksAndConfigAreReadOnlyAndStayInPlace(t *testing.T) {
	h := newRepoHost(t, addSubmodule+`git worktree add -q ../wt; git worktree add -q inner
		git config extensions.worktreeConfig true; git config --worktree core.hooksPath tools/hooks
		git -C ../wt config --worktree user.name Other; git config include.path ../conf/shared
		mkdir -p tools/hooks conf .vscode .claude; touch conf/shared conf/env tools/check .mcp.json sandboxd.toml
		ln -s conf/env .envrc; ln -s ../../tools/check .git/hooks/pre-push`)
	h.sandboxd("policy", "trust").ok()
	r := h.sh(`
		for f in .git/config .git/config.worktree .git/hooks/pre-commit tools/hooks/pre-commit tools/check conf/shared \
			.git/modules/deps/lib/config .git/modules/deps/lib/hooks/pre-commit deps/lib/.git inner/.git \
			.git/worktrees/wt/config.worktree .git/worktrees/wt/commondir .git/worktrees/inner/commondir \
			.vscode/tasks.json .claude/settings.json .mcp.json .envrc conf/env sandboxd.toml; do
			(echo >>$f) && echo wrote $f
			ln -L $f second-name && echo linked $f
		done
		for f in .git .git/config .git/hooks .git/hooks/pre-push tools tools/hooks conf .git/modules .git/modules/deps/lib \
			deps deps/lib .git/worktrees .git/worktrees/wt .vscode .envrc; do
			mv $f $f.old && echo moved $f
		done
		git worktree prune
		git mv top tools/top && git mv tools/top deps/top && git commit -qm moved && echo done`).prints("done")
	wantContains(t, r.stderr, "Read-only file system", "busy")
	h.outside("git -C ../wt status")
	h.sh("echo >.vscode/tasks.json", "--rw", ".vscode").ok()
}

func TestEveryWritableRepositoryIsGuarded(t *testing.T) {
	h := newRepoHost(t, "git init -q --bare ../bare.git; ln -s 'my project' ../alias; mkdir ../plain")
	h.project = h.home + "/plain"
	h.sh(`for d in ../alias/.git "../my project/.git" ../bare.git; do
			touch "$d/fine" || echo cannot write "$d"; touch "$d/config" || touch "$d/hooks/update" || echo guarded
		done`, "--rw", h.home+"/alias", "--rw", h.home+"/bare.git").prints("guarded\nguarded\nguarded")
}

func TestWhatNoMountGuardsIsSetAsideAndStopsTheSandbox(t *testing.T) {
	t.Parallel()
	const nested = "mkdir sub; cd sub; " + firstCommit + plant + " >>.git/config; cd ..;"
	for name, c := range map[string]struct{ setUp, script, says string }{
		"commondir": {firstCommit, "cp -r .git evil; " + plant + " >>evil/config; echo ../evil >.git/commondir", "commondir"},
		"config.worktree": {firstCommit + "git config extensions.worktreeConfig true",
			plant + " >.git/config.worktree", "core.fsmonitor"},
		"missing include": {firstCommit + "git config include.path ../a/b", "mkdir a; " + plant + " >a/b", "core.fsmonitor"},
		"missing hooks":   {firstCommit + "rm -r .git/hooks", "mkdir .git/hooks; echo x >.git/hooks/pre-commit", "is a hook"},
		"missing hooksPath": {firstCommit + "git config --global core.hooksPath .githooks",
			"mkdir /tmp/h; echo x >/tmp/h/post-checkout; mv /tmp/h .githooks", "is a hook"},
		"new submodule": {firstCommit,
			"mkdir .git/modules; git init -q --bare .git/modules/a/b; " + plant + " >>.git/modules/a/b/config", "core.fsmonitor"},
		"gitlink alone":     {firstCommit, nested + "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub", "sub/.git/config"},
		"new repository":    {"", firstCommit + plant + " >>.git/config", "core.fsmonitor"},
		"new pointer":       {"", "git init -q --separate-git-dir store .; " + plant + " >>store/config", "store/config"},
		"bare at the top":   {"", "git init -q --bare .; " + plant + " >>config", "core.fsmonitor"},
		"folder locked":     {"", "git init -q x; " + plant + " >>x/.git/config; mv x/.git .git; chmod 100 .git", "core.fsmonitor"},
		"config is a FIFO":  {firstCommit, "mkfifo .git/config.worktree", "not an ordinary file"},
		"config is huge":    {firstCommit, "truncate -s 1T .git/config.worktree", "not an ordinary file"},
		"by a second name":  {"", "git init -q; ln .git/config src; sleep .1; mkdir d; mv src d; sleep .1; " + plant + " >>d/src", "core.fsmonitor"},
		"pointer into proc": {"", "echo gitdir: /proc/self/cwd/store >.git", "/proc"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newGitHost(t)
			h.outside(c.setUp)
			h.start(h.runCommand("--", "sh", "-c", c.script+"\ncat")).stopped(c.says)
			h.wantNothingPlanted()
			h.sh("true").ok()
		})
	}
}

func TestGuardChecksOnceMoreAtExit(t *testing.T) {
	h := newRepoHost(t, "")
	wantContains(t, h.sh("echo ../src >.git/commondir").exits(125).stderr, "set aside as commondir.")
	h.outside("git status")
}

func TestGuardChecksAtTheNextStartAfterSIGKILL(t *testing.T) {
	h := newRepoHost(t, "git config alias.mine '!true'")
	p := h.paused("", "")
	p.signal(syscall.SIGKILL)
	p.wait()
	h.write(".git/commondir", "../src") // as if in the last moment
	h.write(".git/hooks/pre-commit", "#!/bin/sh\n")
	wantContains(t, h.sh("true").exits(125).stderr, "was killed", "set aside as commondir.")
	h.outside("git mine; test -e .git/hooks/pre-commit")
	h.sh("true").ok()
}

func TestOwnersWorkOnTheHostGoesOnAndIsGuardedAgain(t *testing.T) {
	h := newRepoHost(t, addSubmodule+"git clone -q . ../clone")
	h.project = h.home + "/clone"
	h.outside(`git config alias.mine '!true'; mkdir -p ~/template/hooks; echo true >~/template/hooks/pre-push
		git config --global init.templateDir '~/template'
		mkdir .githooks; echo true >.githooks/pre-commit; chmod +x .githooks/*
		git add .; git commit -qm hooks; git push -q origin HEAD:hooks
		git config extensions.worktreeConfig true; git config --worktree core.hooksPath .githooks`)
	p := h.paused("", `while test -w .git/config; do sleep .01; done; git commit -q --allow-empty -m still`)
	h.outside(`git config user.name Bea; git config core.editor vim; git checkout -qb topic --track origin/hooks
		git remote add fork git@example.com:a/b; git worktree add -q ../wt; git worktree add -q inner
		git submodule -q update --init; echo true >.git/hooks/post-merge; git gc -q`)
	wantEqual(t, "messages", p.wait().ok().stderr, "")
	h.outside("git mine; git log -1 --format='%s %an'; git config branch.topic.remote; cat .git/hooks/post-merge").
		prints("still Bea\norigin\ntrue")
}

func TestWriteThroughADescriptorKeptOnConfigLockIsCaught(t *testing.T) {
	h := newRepoHost(t, "git config alias.mine '!true'")
	p := h.paused("cp .git/config .git/config.lock; exec 3>>.git/config.lock",
		"while test -w .git/config; do sleep .01; done; "+plant+" >&3; sleep 60")
	h.outside("mv .git/config.lock .git/config")
	p.stdin.Close()
	p.stopped("core.fsmonitor")
	h.wantNothingPlanted()
	h.outside("git mine; grep fsmonitor .git/config.set-aside-*")
}

func TestWriteThroughAnOldHardLinkIsCaught(t *testing.T) {
	h := newRepoHost(t, "ln .git/config src/copy")
	h.start(h.runCommand("--", "sh", "-c", "sleep .1; "+plant+" >>src/copy; cat")).stopped("core.fsmonitor")
	h.wantNothingPlanted()
}

func TestNewEditorConfigAndRebaseCommandsAreReported(t *testing.T) {
	h := newRepoHost(t, "mkdir .idea")
	r := h.sh(`mkdir .vscode; echo {} >.mcp.json; git commit -q --allow-empty -m two
		GIT_SEQUENCE_EDITOR="sed -i -e 1ibreak" git rebase -qi --exec true HEAD~`).ok()
	wantContains(t, r.stderr, ".vscode is new", ".mcp.json is new", "exec lines")
	wantLacks(t, r.stderr, ".idea")
}

func TestConfigThatCannotBeCheckedStopsTheStart(t *testing.T) {
	h := newRepoHost(t, "git config include.path config")
	h.sh("true").ok() // a loop is git's to complain of
	check(t, os.Remove(h.abs(".git/config")))
	check(t, syscall.Mkfifo(h.abs(".git/config"), 0o644))
	wantContains(t, h.sh("true").exits(125).stderr, ".git/config cannot be checked")
}

func TestGuardTakesNoInotifyInstance(t *testing.T) {
	h := newRepoHost(t, "")
	h.limitNamespaces("max_inotify_instances", 0)
	h.start(h.runCommand("--", "sh", "-c", "sleep .1; echo ../src >.git/commondir; cat")).stopped()
}
