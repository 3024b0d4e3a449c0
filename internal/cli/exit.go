package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sandboxd/internal/localapi"
)

const (
	statusFailed      = 1
	statusUsage       = 2
	statusLater       = 75
	statusTimeout     = 124
	statusSandboxd    = 125 // sandboxd itself failed, in a command that passes on another's status
	statusNotRunnable = 126
	statusNotFound    = 127
	statusInterrupted = 130
)

// exitError chooses the exit status. With no cause, nothing is printed.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Unwrap() error { return e.cause }

func (e exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

// code names the kind of failure in --json output.
func (e exitError) code() string {
	switch e.status {
	case statusUsage:
		return "usage"
	case statusNotRunnable:
		return "not_runnable"
	case statusNotFound:
		return "not_found"
	default:
		return string(localapi.CodeOf(e.cause))
	}
}

// usage marks err as a mistake in the command line.
func usage(err error) error { return exitError{statusUsage, err} }

// wrapping annotates a command that passes on the signals and the exit status
// of the user's own command.
const wrapping = "wraps-command"

func wrapsCommand(cmd *cobra.Command) bool { return cmd.Annotations[wrapping] != "" }
