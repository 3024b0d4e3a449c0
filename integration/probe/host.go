package main

import (
	"encoding/json"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func hostCommands() commands {
	return commands{"hold": hold, "limit": limit}
}

// hold describes its surroundings in one line, and stays until stdin ends.
func hold([]string) error {
	netns, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return err
	}
	if err := json.NewEncoder(os.Stdout).Encode(struct {
		NetNS string
		Env   []string
	}{netns, os.Environ()}); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// limit NAME VALUE PROGRAM ARGS... sets a limit of the user namespace that it
// was started in, and becomes the program without passing on capabilities.
func limit(args []string) error {
	runtime.LockOSThread()
	if err := os.WriteFile("/proc/sys/user/"+args[0], []byte(args[1]), 0); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	return syscall.Exec(args[2], args[2:], os.Environ())
}
