package gitguard

import (
	"fmt"
	"os"
	"path/filepath"

	"sandboxd/internal/written"
)

// ProjectsIn lists the checkouts directly in a workspace root, and the one around start, which may be "".
func ProjectsIn(root, start string) (tops []string, _ error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, fmt.Errorf("look for repositories to guard: %w", err)
	}
	for _, e := range entries {
		if dir := filepath.Join(root, e.Name()); e.IsDir() && stat(dir+"/.git").exists() {
			tops = append(tops, dir)
		}
	}
	if start != "" {
		if start = realPath(start); written.Within(start, root) {
			tops = append(tops, enclosing(start))
		}
	}
	return tops, nil
}
