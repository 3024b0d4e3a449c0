package transfer

import (
	"os"
	"strings"
	"testing"
)

const toolRefusal = "editor or agent config"

func TestAnAgentWritesNoEditorOrAgentConfig(t *testing.T) {
	r := newRig(t)
	r.agent = true
	r.write("here/f", "new", "a/f", "", "a/made/tasks.json", "", "a/.vscode/tasks.json", "old", "a/p/.git/", "", "a/p/.claude/", "", "a/p/tools/env", "old")
	r.shell("ln -s tools/env a/p/.envrc; ln -s absent a/.mcp.json")
	before := r.tree("a")
	c, _ := r.client()
	refused := func(what string, err error) {
		t.Helper()
		if !os.IsPermission(err) {
			t.Errorf("%s: %v", what, err)
		}
	}
	for _, path := range strings.Fields(".envrc .ENVRC sandboxd.toml .vscode/tasks.json .vscode/new p/.claude/settings.json made/.envrc p/tools/env absent") {
		r.fails(toolRefusal, "here/f", "a:"+path)
		_, err := c.Create(path)
		refused(path, err)
		refused(path, c.PosixRename("f", path))
	}
	refused("into place", c.Rename("made", "p/.vscode"))
	refused("away", c.Rename(".vscode", "away"))
	refused("a link's way", c.Rename("p/tools", "away"))
	refused("mkdir", c.Mkdir(".idea"))
	r.expectTree("a", before)
	r.succeeds("here/f", "a:p/tools/vscode")
}

func TestAPersonsProjectArrivesWithItsEditorConfig(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		r.write(from+"p/.vscode/tasks.json", "one", from+"p/.envrc", "one")
		r.succeeds("-r", source+"p", target)
		r.write(from+"p/.vscode/tasks.json", "second")
		r.succeeds("-r", source+"p", target)
		r.expectTree(to+"p", r.tree(from+"p"))
	})
}

func TestEditorConfigAtTheTopIsAddedButReplacedOnlyByForce(t *testing.T) {
	routes(t, func(r *rig, from, to, source, target string) {
		if to == "here/" {
			r.write("here/.git/", "")
		}
		r.write(from+"p/.vscode/tasks.json", "one", from+"p/.envrc", "one")
		r.succeeds("-r", source+"p/.", target)
		r.succeeds("-r", source+"p/.", target)
		before := r.tree(to)
		r.write(from+"p/.vscode/tasks.json", "second", from+"p/.vscode/more", "", from+"p/.envrc", "second")
		if got := r.fails(toolRefusal, "-r", source+"p/.", target); got.Failed != 3 {
			r.Fatalf("%+v", got)
		}
		r.expectTree(to, before)
		r.mayForce = true
		r.succeeds("-f", "-r", source+"p/.", target)
		r.expectTree(to+".vscode", r.tree(from+"p/.vscode"))
	})
}
