package main

import (
	"os"

	"golang.org/x/sys/unix"
)

func confineCommands() commands {
	return commands{"unix": connectUnix}
}

// connectUnix PATH connects to a unix socket, after listening there if "listen" follows.
func connectUnix(args []string) error {
	address := &unix.SockaddrUnix{Name: args[0]}
	socket := func() int {
		fd, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0) // its first use fails instead
		return fd
	}
	if len(args) > 1 {
		server := socket()
		if err := unix.Bind(server, address); err != nil {
			return err
		}
		defer os.Remove(args[0])
		if err := unix.Listen(server, 1); err != nil {
			return err
		}
	}
	return unix.Connect(socket(), address)
}
