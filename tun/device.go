// Package tun turns each TCP connection that leaves a network namespace into a
// call of a dial function, and rejects every other packet.
//
// The kernel does the TCP work. A connection's SYN is held while dial runs. If
// dial succeeds, the SYN is steered to a listener inside the namespace, and the
// accepted socket is spliced to the dialled one. If not, connect fails with an
// error that says why.
//
// [Open] runs inside the namespace and needs privilege there. [Device.Serve]
// runs anywhere and needs none: [Device.Export] and [Import] carry a device
// from one process to another.
package tun

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Path is the way in which packets reach the listener.
type Path uint8

const (
	// Auto is Shortcut where the kernel allows it, and Rewrite elsewhere.
	Auto Path = iota
	// Shortcut has nftables deliver everything after the SYN over loopback.
	Shortcut
	// Rewrite reads every packet, changes its addresses and writes it back.
	Rewrite
)

func (p Path) String() string {
	switch p {
	case Auto:
		return "auto"
	case Shortcut:
		return "shortcut"
	case Rewrite:
		return "rewrite"
	}
	return fmt.Sprintf("path %d", uint8(p))
}

// Info is the part of a Device that is plain data.
type Info struct {
	Path Path // Shortcut or Rewrite
	IPv6 bool // false if the kernel has IPv6 turned off
}

// A Device is the default route of one network namespace.
type Device struct {
	info      Info
	tun       *os.File
	listeners []*os.File // IPv4, then IPv6 if there is any
	// nftables is the shortcut's netlink socket, which is only kept open. On
	// many kernels, closing it soon after use waits for an RCU grace period.
	nftables *os.File
}

// Info says how the device was set up.
func (d *Device) Info() Info { return d.info }

// Export returns what Import needs. The files, four at most, still belong to
// d: send them, then close d.
func (d *Device) Export() ([]*os.File, Info) {
	files := append([]*os.File{d.tun}, d.listeners...)
	if d.nftables != nil {
		files = append(files, d.nftables)
	}
	return files, d.info
}

// Import rebuilds an exported device. On success the device owns the files.
func Import(files []*os.File, info Info) (*Device, error) {
	if info.Path != Shortcut && info.Path != Rewrite {
		return nil, fmt.Errorf("import a TUN device: %v is not the path of an open device", info.Path)
	}
	want := 1 + len(info.families())
	if info.Path == Shortcut {
		want++
	}
	if len(files) != want {
		return nil, fmt.Errorf("import a TUN device: got %d files, want %d", len(files), want)
	}
	d := &Device{info: info, tun: files[0], listeners: files[1:][:len(info.families())]}
	if info.Path == Shortcut {
		d.nftables = files[want-1]
	}
	return d, nil
}

// Close releases this process's hold on the device, which lasts as long as its
// namespace. It does not stop Serve, and may be called twice.
func (d *Device) Close() error {
	var errs []error
	files, _ := d.Export()
	for _, f := range files {
		if err := f.Close(); !errors.Is(err, os.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// duplicate returns a non-blocking copy of a descriptor.
func duplicate(raw syscall.RawConn) (file *os.File, err error) {
	closed := raw.Control(func(fd uintptr) {
		if err = unix.SetNonblock(int(fd), true); err != nil {
			return
		}
		var copied int
		if copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			file = os.NewFile(uintptr(copied), deviceName)
		}
	})
	return file, errors.Join(closed, err)
}
