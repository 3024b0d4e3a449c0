package agent

import (
	"os"
	"path/filepath"
	"slices"
)

// Supervised reports whether Launch has started a supervisor with this id that
// still lives. Unlike Get, it finds one that has yet to make its folder.
func Supervised(id string) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	return slices.ContainsFunc(paths, func(path string) bool {
		args, _ := os.ReadFile(path) // the process may have gone
		return string(args) == supervisorName+"\x00"+id+"\x00"
	})
}
