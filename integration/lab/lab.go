// Package lab builds throwaway machines out of namespaces, with no route out,
// for the end-to-end tests, the benchmarks and the demo.
//
// A program re-executes itself to get in:
//
//	if !lab.Inside() {
//		status, err := lab.Reexec(lab.Options{Args: os.Args[1:]})
//		...
//		os.Exit(status)
//	}
//	network, err := lab.NewNetwork()
//
// Inside, the program keeps its uid and holds every capability, while the
// commands that it starts on a Machine hold only what that uid has by nature.
// Nothing outlives the program, and the real machine is left as it was.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// Scratch is an empty tmpfs that the program and all its machines share.
	Scratch = "/srv"
	// OrdinaryUID is the user and group that Options.Ordinary changes to.
	OrdinaryUID = 54321

	stageVariable = "SANDBOXD_LAB"
	stageInit     = "init"
	stageOrdinary = "init-ordinary"
	stageInside   = "inside"
	self          = "/proc/self/exe"
	tunNode       = "/dev/net/tun"
)

// /proc/self describes the main thread, so no Machine may ever take it.
func init() { runtime.LockOSThread() }

// Options says how to run the program inside the lab.
type Options struct {
	Args     []string
	Env      []string // added to the present environment
	Ordinary bool     // when started by root, run as OrdinaryUID
}

// Inside reports whether the program is in the lab. Call it first in main: in
// the lab's init process it does not return.
func Inside() bool {
	stage := os.Getenv(stageVariable)
	if stage == stageInit || stage == stageOrdinary {
		status, err := runInit(stage == stageOrdinary)
		if err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
			status = 1
		}
		os.Exit(status)
	}
	return stage == stageInside
}

// Reexec runs this program again inside a new lab and returns its exit status.
func Reexec(o Options) (int, error) {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		Pdeathsig:  unix.SIGKILL,
	}
	stage := stageInit
	if os.Getuid() != 0 {
		InUserNamespace(attr)
	} else if o.Ordinary {
		stage = stageOrdinary
	}
	cmd := again(o.Args, stage, attr)
	cmd.Env = append(cmd.Env, o.Env...)
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		return 0, fmt.Errorf("making the lab's namespaces (see 'sandboxd doctor'): %w", err)
	}
	return Status(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

// InUserNamespace makes a command start in a new user namespace, under the
// same uid and with every capability.
func InUserNamespace(attr *syscall.SysProcAttr) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
	attr.AmbientCaps = capabilities(false)
}

// Status is the exit status as a shell reports it.
func Status(w syscall.WaitStatus) int {
	if w.Signaled() {
		return 128 + int(w.Signal())
	}
	return w.ExitStatus()
}

func again(args []string, stage string, attr *syscall.SysProcAttr) *exec.Cmd {
	return &exec.Cmd{
		Path: self, Args: append([]string{os.Args[0]}, args...),
		Env:   append(os.Environ(), stageVariable+"="+stage),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: attr,
	}
}

// capabilities lists those that the kernel knows, or only those in the bounding set.
func capabilities(bounded bool) []uintptr {
	var all []uintptr
	for c := uintptr(0); ; c++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, c, 0, 0, 0)
		if err != nil {
			return all
		}
		if held == 1 || !bounded {
			all = append(all, c)
		}
	}
}

// runInit is the lab's PID 1: it mounts, starts the program and reaps orphans.
func runInit(ordinary bool) (int, error) {
	if err := errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		unix.Mount("tmpfs", Scratch, "tmpfs", 0, "mode=755"),
	); err != nil {
		return 0, fmt.Errorf("mounting /proc and %s (see 'sandboxd doctor'): %w", Scratch, err)
	}
	if os.Getuid() == 0 {
		if err := shareTUN(); err != nil {
			return 0, fmt.Errorf("making a private %s: %w", tunNode, err)
		}
	}
	attr := &syscall.SysProcAttr{}
	if ordinary {
		attr.Credential = &syscall.Credential{Uid: OrdinaryUID, Gid: OrdinaryUID}
		attr.AmbientCaps = capabilities(true)
	}
	cmd := again(os.Args[1:], stageInside, attr)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == cmd.Process.Pid {
			return Status(status), nil
		}
	}
}

// shareTUN covers the machine's TUN node, which may be 0600, with a 0666 one.
func shareTUN() error {
	var node unix.Stat_t
	if err := unix.Stat(tunNode, &node); errors.Is(err, unix.ENOENT) || node.Mode&0o666 == 0o666 {
		return nil
	}
	if err := unix.Mount("tmpfs", "/dev/net", "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	return errors.Join(unix.Mknod(tunNode, unix.S_IFCHR, int(node.Rdev)), unix.Chmod(tunNode, 0o666))
}

// CheckTUN says why commands on a Machine cannot open a TUN device, if so.
func CheckTUN() error {
	f, err := os.OpenFile(tunNode, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return f.Close()
}
