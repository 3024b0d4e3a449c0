package main

import (
	"errors"
	"fmt"
	"os"

	"sandboxd/integration/lab"
)

// repositorySuite times the start as a person meets it: with presets, in a
// large repository whose hooks, config and editor config are guarded.
func repositorySuite(r *rig) []table {
	const large, plain = lab.Scratch + "/large", lab.Scratch + "/plain"
	defer os.RemoveAll(large)
	unready := errors.Join(os.Mkdir(plain, 0o755), makeRepository(large, 100_000))
	run := []string{sandboxdPath, "run", "--network", "transparent", "--preset", "claude,github,npm", "--"}
	contenders := append([]contender{
		{name: sandboxd, start: r.startIn(large, run...)},
		{name: sandboxd + ", empty folder", start: r.startIn(plain, run...)},
	}, r.only(sandboxRuntime)...) // in its own small folder, where it is quickest
	timing := row{
		label: "`true` with three presets, start to exit, ms", decimals: 1, lowerIsBetter: true,
		target: target{factor: 15, peer: sandboxRuntime},
	}
	timing.cells = alternate(timing.label, 3*r.rounds, contenders, func(c contender) (float64, error) {
		if unready != nil {
			return 0, unready
		}
		return timeCommand(c, "true")
	})
	return []table{{"In a repository of 100,000 files", []row{timing}}}
}

func makeRepository(dir string, files int) error {
	const perFolder = 100
	for n := range files {
		folder := fmt.Sprintf("%s/package%d", dir, n/perFolder)
		if n%perFolder == 0 {
			if err := os.MkdirAll(folder, 0o755); err != nil {
				return err
			}
		}
		if err := os.WriteFile(fmt.Sprintf("%s/file%d.go", folder, n), nil, 0o644); err != nil {
			return err
		}
	}
	return prepare("cd "+dir+`; git init -q; mkdir .vscode .claude; git ls-files -o | git update-index --add --stdin
		git -c user.name=A -c user.email=a@example.com -c gc.auto=0 commit -qm all`, nil)
}
