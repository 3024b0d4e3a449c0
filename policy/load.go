package policy

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// MaxFileSize is the most that a policy file may hold, in bytes: room for
// 100,000 rules with names of the greatest length.
const MaxFileSize = 32 << 20

// pipeWait is how long the writer of a pipe has to finish.
const pipeWait = 10 * time.Second

// Load reads a policy from a file or a pipe. Relative paths in it start from
// the file's folder, or for a pipe from the working folder. A failure is an
// [*Error], which wraps the system's error if there is one.
func Load(path string) (File, error) {
	data, dir, err := Read(path)
	if err != nil {
		return File{}, err
	}
	return Parse(data, path, dir)
}

// Read is the first half of [Load]: it returns what [Parse] needs.
func Read(path string) (data []byte, dir string, _ error) {
	data, dir, err := read(path, pipeWait)
	if err != nil {
		return nil, "", err.at(Origin{Source: path})
	}
	return data, dir, nil
}

func read(path string, wait time.Duration) (data []byte, dir string, _ *Error) {
	// Without O_NONBLOCK, opening a pipe that has no writer would never return.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, "", unreadable(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, "", unreadable(err)
	}
	isPipe := info.Mode()&fs.ModeNamedPipe != 0
	switch {
	case isPipe:
		if err := file.SetReadDeadline(time.Now().Add(wait)); err != nil {
			return nil, "", unreadable(err)
		}
	case !info.Mode().IsRegular() && path != os.DevNull:
		return nil, "", problem("give the path of a TOML file", "this is a folder or a device, not a policy file")
	case info.Size() > MaxFileSize:
		return nil, "", tooLarge()
	}

	data, err = io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	const pipeFix = "check the command that writes it, or save the policy to a file"
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, "", problem(pipeFix, "the pipe did not end within %s", wait)
	case err != nil:
		return nil, "", unreadable(err)
	case isPipe && len(data) == 0:
		// Taking this for an empty policy would silently lose its deny rules.
		return nil, "", problem(pipeFix, "nothing was written to the pipe")
	}

	if dir = filepath.Dir(path); isPipe || dir == "/dev" || dir == "/dev/fd" {
		dir = "."
	}
	// With links resolved, ".." in a path leads where the kernel would take it.
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, "", unreadable(err)
	}
	return data, dir, nil
}

func unreadable(err error) *Error {
	cause := err
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		cause = pathErr.Err
	}
	e := problem("check the path and its permissions", "cannot read the policy: %v", cause)
	e.err = err
	return e
}

func tooLarge() *Error {
	return problem("check that this is the right file, or replace many names with a wildcard",
		"the policy is larger than %d MiB", MaxFileSize>>20)
}
