package shell

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// Account returns the user's name, or "", and login shell. An account that has
// no entry, or that may not log in, gets /bin/sh.
func Account() (name, shell string) {
	const nameField, idField, shellField = 0, 2, 6
	passwd, _ := os.ReadFile("/etc/passwd")
	shells, _ := os.ReadFile("/etc/shells")
	for line := range strings.Lines(string(passwd)) {
		entry := strings.Split(strings.TrimSpace(line), ":")
		if len(entry) <= shellField || entry[idField] != strconv.Itoa(os.Geteuid()) {
			continue
		}
		if name = entry[nameField]; slices.Contains(strings.Fields(string(shells)), entry[shellField]) {
			return name, entry[shellField]
		}
		break
	}
	return name, "/bin/sh"
}
