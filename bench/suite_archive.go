package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

const archiveDir = homeDir + "/.local/state/sandboxd/archive"

// archiveSuite times the list of a large archive.
func archiveSuite(r *rig) []table {
	const many = 10_000
	defer os.RemoveAll(archiveDir)
	defer func() { _, _ = r.output(sandboxdPath, "daemon", "stop") }()
	unready := fillArchive(r, many)
	list := row{label: fmt.Sprintf("`agent list --archived` of %d, ms", many), lowerIsBetter: true, target: target{atMost: 500}}
	list.cells = alternate(list.label, r.rounds, []contender{{name: sandboxd, start: r.startIn(workDir, "sh", "-c")}}, func(c contender) (float64, error) {
		if unready != nil {
			return 0, unready
		}
		return timeCommand(c, fmt.Sprintf(`test "$(%s agent list --archived | wc -l)" = %d`, sandboxdPath, many+1))
	})
	return []table{{"The archive", []row{list}}}
}

// fillArchive archives one agent, and copies its record under other ids.
func fillArchive(r *rig, count int) error {
	for _, args := range []string{"create --name old -- true", "wait old --until exited", "archive old"} {
		if _, err := r.output(append([]string{sandboxdPath, "agent"}, strings.Fields(args)...)...); err != nil {
			return err
		}
	}
	folders, err := os.ReadDir(archiveDir)
	if err != nil {
		return err
	}
	first := folders[0].Name()
	record, err := os.ReadFile(archiveDir + "/" + first + "/record.json")
	for i := 1; i < count && err == nil; i++ {
		id := fmt.Sprintf("%012x", i)
		err = errors.Join(os.Mkdir(archiveDir+"/"+id, 0o700),
			os.WriteFile(archiveDir+"/"+id+"/record.json", []byte(strings.ReplaceAll(string(record), first, id)), 0o600))
	}
	return err
}
