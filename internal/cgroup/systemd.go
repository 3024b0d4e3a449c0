package cgroup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	systemdName    = "org.freedesktop.systemd1"
	systemdPath    = "/org/freedesktop/systemd1"
	systemdManager = systemdName + ".Manager"
	systemdTimeout = 10 * time.Second
)

// busPath leads to the system's manager for root, and otherwise to the user's own.
func busPath() string {
	if os.Geteuid() == 0 {
		return "/run/dbus/system_bus_socket"
	}
	return cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(os.Geteuid())) + "/bus"
}

type property struct {
	Name  string
	Value dbus.Variant
}

type auxiliaryUnit struct {
	Name       string
	Properties []property
}

// newScope has systemd move this process to a new, delegated scope, and returns
// its folder. The user could not: leaving a login session's cgroup takes write
// access to one above it, which is root's. systemd removes the scope once it is
// empty, so also after SIGKILL.
func (m machine) newScope(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, systemdTimeout)
	defer cancel()
	socket, err := (&net.Dialer{}).DialContext(ctx, "unix", m.bus)
	if err != nil {
		return "", err
	}
	defer socket.Close()
	bus, err := dbus.NewConn(socket, dbus.WithContext(ctx))
	if err != nil {
		return "", err
	}
	defer bus.Close()
	unit := "sandboxd-" + strings.ToLower(rand.Text()[:12]) + ".scope"
	if err := startScope(bus, unit); err != nil {
		return "", cmp.Or(ctx.Err(), err)
	}
	dir, err := m.current()
	if err == nil && filepath.Base(dir) != unit {
		err = fmt.Errorf("it started %s and left this process in %s", unit, dir)
	}
	return dir, err
}

func startScope(bus *dbus.Conn, unit string) error {
	if err := bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		return err
	}
	if err := bus.Hello(); err != nil {
		return err
	}
	signals := make(chan *dbus.Signal, 16) // closed with the bus
	bus.Signal(signals)
	if err := bus.AddMatchSignal(dbus.WithMatchInterface(systemdManager), dbus.WithMatchMember("JobRemoved")); err != nil {
		return err
	}
	call := bus.Object(systemdName, systemdPath).Call(systemdManager+".StartTransientUnit", dbus.FlagNoAutoStart, unit, "fail",
		[]property{
			{"Description", dbus.MakeVariant("sandboxd sandbox")},
			{"PIDs", dbus.MakeVariant([]uint32{uint32(os.Getpid())})},
			{"Delegate", dbus.MakeVariant(true)},
			{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
		}, []auxiliaryUnit{})
	if call.Err != nil {
		return call.Err
	}
	for signal := range signals {
		var id uint32
		var job dbus.ObjectPath
		var name, result string
		if dbus.Store(signal.Body, &id, &job, &name, &result) != nil || name != unit {
			continue
		}
		if result != "done" {
			return fmt.Errorf("starting %s ended as %q", unit, result)
		}
		return nil
	}
	return errors.New("the bus hung up")
}
