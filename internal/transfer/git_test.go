package transfer

import (
	"strings"
	"testing"
)

// repositories makes git take hooks and config from every kind of place, in a folder.
func (r *rig) repositories(dir string) {
	r.needs("git")
	r.shell("cd " + dir + `
		git init -q --template= p; git init -q --bare --template= bare; git init -q --template= --separate-git-dir store q
		git -C p config core.hooksPath tools/hooks; git -C p config include.path ../shared.ini
		git -C q config core.hooksPath .husky/_
		mkdir -p p/.git/hooks p/.git/modules/a/b p/.git/worktrees/w p/.git/refs/heads p/tools/hooks p/scripts p/.GIT bare/hooks q/.husky/_ plain
		ln -s ../../scripts/check p/.git/hooks/pre-push`)
}

var guarded = strings.Fields(`p/.git/config p/.git/CONFIG p/.git/config. p/.GIT/config p/.git/config.worktree p/.git/commondir
	p/.git/hooks/pre-commit p/.git/modules/a/b/config p/.git/worktrees/w/commondir p/tools/hooks/pre-commit p/shared.ini p/Shared.INI
	p/scripts/check bare/config bare/hooks/update store/config q/.git q/.husky/pre-commit plain/.git plain/.Git plain/git~1 ` + "plain/.g\u200cit")

func TestHooksAndGitConfigAreRefusedUnlessForced(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.repositories(to)
		r.write(from+"f", "# new\n")
		before := r.tree(to)
		for _, path := range guarded {
			r.fails("hooks", source+"f", target+path)
			r.fails("hooks", "-n", source+"f", target+path)
		}
		if to != "here/" {
			r.fails("does not let you force", "-f", source+"f", target+"p/.git/config")
		}
		r.expectTree(to, before)
		for _, path := range strings.Fields("p/config p/.gitignore p/.git/refs/heads/config p/scripts/other p/tools/x plain/hooks") {
			r.succeeds(source+"f", target+path)
		}
		r.mayForce = true
		if r.succeeds("-f", source+"f", target+"p/.git/hooks/pre-commit"); r.tree(to)["p/.git/hooks/pre-commit"] == "" {
			r.Fatal("it was not forced")
		}
	})
}

func TestARepositoryArrivesWithoutItsHooksAndConfig(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.needs("git")
		r.shell("cd " + from + "; git init -q t/p; git init -q --bare t/bare; mkdir -p t/p/.git/hooks t/bare/hooks; echo x > t/p/x")
		got := r.fails("hooks and config", "-r", source+"t", target)
		if found := r.shell("find " + to + " -name hooks -o -name config"); got.Failed != 4 || found != "" {
			r.Fatalf("%+v %s", got, found)
		}
		if status := r.shell("git -C " + to + "t/p status --short"); status != "?? x" {
			r.Fatal(status)
		}
	})
}

func TestARepositoryCannotBeBuiltAroundItsConfig(t *testing.T) {
	r := newRig(t)
	r.write("here/config", "[core]\nfsmonitor=x\n", "here/HEAD", "ref: refs/heads/main\n")
	r.succeeds("here/config", "a:")
	r.fails("obey", "here/HEAD", "a:")
	r.succeeds("here/HEAD", "b:")
	r.fails("hooks and config", "here/config", "b:")
}

func TestADownloadCannotWriteTheUsersGitConfig(t *testing.T) {
	r := newRig(t)
	r.write("a/.gitconfig", "x", "a/.config/git/config", "x")
	r.fails("hooks or config", "-r", "a:", "here")
	r.expect("here", ".config/", "", ".config/git/", "")
}
