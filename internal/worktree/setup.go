package worktree

import (
	"fmt"
	"path/filepath"
	"strings"
)

// setupFile, in the agent's repository, says how the setup script stands. It guards nothing.
const setupFile = "sandboxd-setup"

// setupScript runs $1 at the top of the checkout $2, notes the result in $3, and goes on to the command.
const setupScript = `
echo unfinished >"$3"
(cd "$2" && exec sh -ec "$1") </dev/null >&2 || {
	status=$?
	echo failed >"$3"
	printf 'sandboxd: the setup script failed with status %s\nhint: %s\n' "$status" "$4" >&2
	exit 125
}
echo done >"$3"
shift 4
exec "$@"`

// setupState returns "", or unfinished, failed or done.
func (t *Tree) setupState() string {
	data, _ := readFile(filepath.Join(t.folder, gitFolder, setupFile)) // then it is run again
	if state := strings.TrimSpace(string(data)); state == "unfinished" || state == "failed" || state == "done" {
		return state
	}
	return ""
}

// Command puts the setup script before a command, until it has succeeded once.
func (u *Use) Command(args []string) []string {
	if u.setup == "" || u.passive || u.setupState() == "done" {
		return args
	}
	advice := fmt.Sprintf("the worktree is kept; to try again, repeat the command with --branch %s --existing", u.Branch)
	return append([]string{"sh", "-c", setupScript, "sh", u.setup, u.Path(), gitInside + "/" + setupFile, advice}, args...)
}
