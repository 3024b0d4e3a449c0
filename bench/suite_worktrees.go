package main

import (
	"fmt"
	"os"

	"sandboxd/integration/lab"
)

// worktreesSuite times a new worktree against git's own, and a list of many.
func worktreesSuite(r *rig) []table {
	const dir, files, many = lab.Scratch + "/trees", 200, 100
	defer os.RemoveAll(dir)
	unready := makeRepository(dir+"/app", files)
	in := func(prefix ...string) contender {
		return contender{name: sandboxd, start: r.startIn(dir+"/app", prefix...)}
	}
	made := 0
	start := row{label: "a new worktree and `true` in it, beyond `git worktree add`, ms", decimals: 1, lowerIsBetter: true, target: target{atMost: 50}}
	start.cells = alternate(start.label, 3*r.rounds, []contender{in(sandboxdPath, "run", "--worktree", "--")}, func(c contender) (float64, error) {
		if made++; unready != nil {
			return 0, unready
		}
		plain, err := timeCommand(in("git", "worktree", "add", "-q"), fmt.Sprint("../plain", made))
		if err != nil {
			return 0, err
		}
		took, err := timeCommand(c, "true")
		return took - plain, err
	})
	for ; made < many && unready == nil; made++ {
		var p *process
		if p, unready = in(sandboxdPath, "run", "--worktree", "--").start("touch", "new"); unready == nil {
			unready = p.finish()
		}
	}
	list := row{label: fmt.Sprintf("`worktree list` of %d, ms", made), lowerIsBetter: true, target: target{atMost: 500}}
	list.cells = alternate(list.label, r.rounds, []contender{in(sandboxdPath, "worktree")}, func(c contender) (float64, error) {
		if unready != nil {
			return 0, unready
		}
		return timeCommand(c, "list")
	})
	return []table{{fmt.Sprintf("Worktrees of a repository of %d files", files), []row{start, list}}}
}
