// Package process is the daemon as a process: its folder, how it is started,
// reached and stopped, and its systemd service.
package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sandboxd/internal/dirs"
	"sandboxd/internal/handoff"
	"sandboxd/internal/hint"
	"sandboxd/internal/localsock"
)

// AgentHeader is where a supervisor says whose request it passes on. Only the
// supervisors' socket reads it, and that socket has no way to act as the owner.
const AgentHeader = "Sandboxd-Agent"

// SocketPath is where the owner reaches the API.
func SocketPath(d dirs.Dirs) string { return filepath.Join(d.Daemon(), "api.sock") }

// LogPath is the daemon's own log.
func LogPath(d dirs.Dirs) string { return filepath.Join(d.Daemon(), "log") }

// JournalPath is the folder of finished operations.
func JournalPath(d dirs.Dirs) string { return filepath.Join(d.Daemon(), "operations") }

func supervisorsPath(d dirs.Dirs) string { return filepath.Join(d.Daemon(), "supervisors.sock") }
func lockPath(d dirs.Dirs) string        { return filepath.Join(d.Daemon(), "lock") }

// Claimed is the daemon's folder, held by the one daemon that may use it.
type Claimed struct {
	Owner, Supervisors, SOCKS net.Listener

	dirs dirs.Dirs
	lock *os.File
}

// Claim makes this process the state folder's daemon, and opens its sockets.
func Claim(d dirs.Dirs) (*Claimed, error) {
	c := &Claimed{dirs: d}
	err := os.MkdirAll(d.Daemon(), 0o700)
	if err == nil {
		c.lock, err = os.OpenFile(lockPath(d), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, stateError(d, err)
	}
	// This kind of lock names its holder, and no child shares it even for a moment.
	if err = unix.FcntlFlock(c.lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		c.lock.Close()
		if pid, running, _ := holder(d); running {
			return nil, hint.Wrap(fmt.Errorf("a daemon is already running for %s, as process %d", d.State, pid),
				"use that one, or stop it with 'sandboxd daemon stop'")
		}
		return nil, stateError(d, os.NewSyscallError("fcntl", err))
	}
	_ = os.WriteFile("/proc/self/comm", []byte("sandboxd"), 0) // for ps, which would say "exe"
	if c.Supervisors, err = listen(supervisorsPath(d)); err == nil {
		c.SOCKS, err = listen(handoff.SocketPath(d))
	}
	if err == nil {
		c.Owner, err = listen(SocketPath(d))
	}
	if err != nil {
		c.Close()
		return nil, stateError(d, err)
	}
	return c, nil
}

// listen replaces the socket that a killed daemon left, with no moment at which there is none.
func listen(path string) (net.Listener, error) {
	os.Remove(path + ".next")
	l, err := localsock.Listen(path + ".next")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(path+".next", 0o600), os.Rename(path+".next", path)); err != nil {
		l.Close()
		return nil, err
	}
	return localsock.OwnerOnly(l, func() {}), nil
}

// Close gives up the folder. Sockets that stay behind mean that a daemon died.
func (c *Claimed) Close() {
	removeSockets(c.dirs)
	for _, l := range []net.Listener{c.Owner, c.Supervisors, c.SOCKS} {
		if l != nil {
			l.Close()
		}
	}
	c.lock.Close()
}

func removeSockets(d dirs.Dirs) {
	os.Remove(SocketPath(d))
	os.Remove(supervisorsPath(d))
	os.Remove(handoff.SocketPath(d))
}

// holder finds the daemon. Its pid is zero if it is in another namespace. The
// daemon itself must not call this: closing the file would drop its lock.
func holder(d dirs.Dirs) (pid int, running bool, err error) {
	file, err := os.Open(lockPath(d))
	if os.IsNotExist(err) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, stateError(d, err)
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, false, stateError(d, os.NewSyscallError("fcntl", err))
	}
	return int(lock.Pid), lock.Type != unix.F_UNLCK, nil
}

func stateError(d dirs.Dirs, err error) error {
	return hint.Wrap(fmt.Errorf("the daemon's folder: %w", err), "make sure that %s is writable and its disk has room", d.State)
}
