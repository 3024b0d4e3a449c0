package tun

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// ErrUnavailable matches an error from Open that means no TUN device can be
// had here. The namespace is then just as it was.
var ErrUnavailable = errors.New("no TUN device can be opened")

// An Error is a failure of Open.
type Error struct {
	Op  string // the step that failed
	Err error

	hint        string
	unavailable bool
}

func (e *Error) Error() string { return e.Op + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is matches ErrUnavailable.
func (e *Error) Is(target error) bool { return e.unavailable && target == ErrUnavailable }

// Hint says what to do about the error.
func (e *Error) Hint() string { return e.hint }

func setupError(op string, err error) *Error {
	hint := "the network namespace must be new, with no interface but lo"
	if errors.Is(err, fs.ErrPermission) {
		hint = "this needs CAP_NET_ADMIN and CAP_NET_BIND_SERVICE in the namespace; " +
			"check that AppArmor or SELinux does not withhold them"
	}
	return &Error{Op: op, Err: err, hint: hint}
}

// nodeError explains a failure to open the device node.
func nodeError(err error) error {
	e := &Error{Op: "open " + nodePath, Err: err, unavailable: true}
	switch {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE), errors.Is(err, unix.ENOMEM):
		e.unavailable, e.hint = false, "close some programs, or raise `ulimit -n`"
	case errors.Is(err, fs.ErrPermission):
		e.hint = "run `sudo chmod 0666 " + nodePath + "`, its usual mode; in a container, pass `--device " + nodePath + "`"
	default:
		e.hint = "run `sudo modprobe tun`; in a container, pass `--device " + nodePath + "`"
	}
	return e
}
