package gate

import (
	"strings"

	"sandboxd/internal/printable"
)

// Mend returns the command that does, for a project and its running sandboxes,
// what the flag fix does for one run. With no project, it is to be run there.
func Mend(fix, project string) string {
	flag, rule, _ := strings.Cut(fix, " ")
	kind, ok := strings.CutPrefix(flag, "--allow")
	if !ok {
		return ""
	}
	command := "sandboxd policy allow "
	if kind != "" {
		command += "-" + kind + " "
	}
	if project != "" {
		command += "--project " + printable.Word(project) + " "
	}
	if strings.HasPrefix(rule, "-") { // the sandbox chose the name
		command += "-- "
	}
	return command + rule
}

// Advice is the end of a sentence about a denial: how to allow it, if anything would.
func Advice(fix, command string) string {
	switch {
	case fix == "":
		return ""
	case command == "":
		return "; to allow it: " + fix
	}
	return "; to allow it: " + fix + ", or on the host: " + command
}
