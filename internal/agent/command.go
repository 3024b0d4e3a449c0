package agent

import (
	"errors"
	"fmt"
	"io/fs"

	"sandboxd/internal/hint"
	"sandboxd/netns"
)

// CommandError says that the sandbox was made but its command could not start.
type CommandError struct {
	Status int // what a shell would give: 126 or 127
	cause  error
}

func (e CommandError) Error() string { return e.cause.Error() }
func (e CommandError) Unwrap() error { return e.cause }

// NewCommandError returns a CommandError.
func NewCommandError(status int, cause error) CommandError { return CommandError{status, cause} }

// ExplainCommand turns the error of a program that could not start into a CommandError.
func ExplainCommand(program string, err error) error {
	const notRunnable, notFound = 126, 127
	switch failure, ok := errors.AsType[*netns.Error](err); {
	case !ok || !failure.Command:
		return err
	case errors.Is(err, fs.ErrNotExist) && failure.Advice != "":
		return CommandError{notFound, err}
	case errors.Is(err, fs.ErrNotExist):
		return hint.Wrap(CommandError{notFound, fmt.Errorf("%s: not found in the sandbox", program)},
			"if it is installed, show it, and any interpreter that it needs, with --ro PATH")
	}
	return hint.Wrap(CommandError{notRunnable, err}, "check that it is an executable file")
}
