package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func (r *rig) slirp(name string, mtu int) contender {
	return contender{
		name: name, version: r.version("slirp4netns", "--version"), missing: missing("slirp4netns"),
		start: func(argv ...string) (*process, error) { return r.startSlirp(mtu, argv) },
	}
}

// startSlirp does what a container runtime would, since slirp4netns only joins
// a namespace: it holds the command there until the network is ready.
func (r *rig) startSlirp(mtu int, argv []string, flags ...string) (*process, error) {
	// It uploads faster with the congestion control that sandboxd also picks.
	const script = `echo reno >/proc/sys/net/ipv4/tcp_congestion_control; read _ && exec "$@"`
	held := command(append([]string{"sh", "-c", script, "sh"}, argv...)...)
	held.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNET
	held.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	held.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	p, err := startProcess(r.Host, held)
	if err != nil {
		return nil, err
	}
	if err := r.attachSlirp(p, mtu, flags); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

func (r *rig) attachSlirp(p *process, mtu int, flags []string) error {
	ready, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	helper := command(slices.Concat([]string{"slirp4netns", "--configure", "--mtu", strconv.Itoa(mtu), "--ready-fd=3"}, flags,
		[]string{strconv.Itoa(p.cmd.Process.Pid), "tap0"})...)
	helper.ExtraFiles = []*os.File{theirs}
	p.helper, err = startProcess(r.Host, helper)
	theirs.Close()
	if err != nil {
		return err
	}
	_ = ready.SetReadDeadline(time.Now().Add(stallLimit)) // a pipe always takes one
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return cmp.Or(p.helper.finish(), err)
	}
	_, err = fmt.Fprintln(p.stdin)
	return err
}
