package netns

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const runSize = 256 << 20

// System lists the mounts that make a root usable: the host's programs and
// configuration, read-only; /proc, /sys and a small /dev; and private /tmp,
// /var/tmp, /dev/shm and /run. Folders where services keep sockets are left
// out. etc holds files that replace or join those of /etc, by name.
func System(etc map[string][]byte) ([]Mount, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return nil, err
	}
	scratch := int64(info.Totalram) * int64(info.Unit) / 4
	mounts := []Mount{
		{Kind: Proc, Target: "/proc"},
		{Kind: Sys, Target: "/sys"},
		{Kind: Tmpfs, Target: "/tmp", Writable: true, Size: scratch},
		{Kind: Tmpfs, Target: "/var/tmp", Writable: true, Size: scratch / 4},
		{Kind: Tmpfs, Target: "/dev/shm", Writable: true, Size: scratch / 2},
		{Kind: Tmpfs, Target: "/run", Writable: true, Size: runSize},
		{Kind: Symlink, Target: "/var/run", Source: "/run"},
		{Kind: Terminals, Target: "/dev/pts"},
		{Kind: Symlink, Target: "/dev/ptmx", Source: "pts/ptmx"},
		{Kind: Symlink, Target: "/dev/fd", Source: "/proc/self/fd"},
		{Kind: Symlink, Target: "/dev/stdin", Source: "/proc/self/fd/0"},
		{Kind: Symlink, Target: "/dev/stdout", Source: "/proc/self/fd/1"},
		{Kind: Symlink, Target: "/dev/stderr", Source: "/proc/self/fd/2"},
	}
	// A read-only mount stops chmod of a device, and not its use.
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		mounts = append(mounts, Mount{Target: "/dev/" + name, Source: "/dev/" + name, Devices: true, Optional: true})
	}
	for _, path := range []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/snap",
		"/nix/store", "/nix/var/nix/profiles", "/gnu/store",
		"/var/cache/fontconfig", "/var/lib/ca-certificates", "/var/lib/dpkg",
	} {
		resolved, err := filepath.EvalSymlinks(path)
		switch {
		case err != nil:
		case resolved != path && filepath.Dir(path) == "/" && within(resolved, "/usr"):
			mounts = append(mounts, Mount{Kind: Symlink, Target: path, Source: resolved[1:]})
		default:
			mounts = append(mounts, Mount{Target: path, Source: resolved, Optional: true})
		}
	}
	config, err := configuration(etc)
	return append(mounts, config...), err
}

func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// configuration rebuilds /etc entry by entry. Covering a few files of the
// host's /etc would be quicker, but a cover vanishes when the host renames a
// new file into place, as it does with resolv.conf and shadow.
func configuration(own map[string][]byte) ([]Mount, error) {
	m := mirror{own: map[string][]byte{}, sieve: os.Geteuid() == 0}
	for name, data := range own {
		m.own[filepath.Join("/etc", name)] = data
	}
	// Root's files seem to be nobody's inside, and OpenSSH refuses to include those.
	included, _ := filepath.Glob("/etc/ssh/ssh_config.d/*") // the pattern is valid
	for _, path := range included {
		if info, err := os.Stat(path); err == nil && !secret(info) && info.Mode().IsRegular() {
			if m.own[path], err = os.ReadFile(path); err != nil {
				return nil, err
			}
		}
	}
	mounts, _, err := m.entries("/etc")
	if err != nil {
		return nil, fmt.Errorf("list the system's configuration: %w", err)
	}
	for path, data := range m.own {
		mounts = append(mounts, Mount{Kind: File, Target: path, Data: data})
	}
	if !m.sieve {
		return mounts, nil
	}
	others, _ := filepath.Glob("/opt/*/etc")
	for _, dir := range append(others, "/usr/etc", "/usr/local/etc") {
		if resolved, err := filepath.EvalSymlinks(dir); err != nil || resolved != dir {
			continue
		}
		kept, changed, err := m.entries(dir)
		if err != nil {
			return nil, fmt.Errorf("list the system's configuration: %w", err)
		}
		if changed {
			mounts = append(append(mounts, Mount{Kind: Tmpfs, Target: dir}), kept...)
		}
	}
	return mounts, nil
}

type mirror struct {
	own   map[string][]byte // by path
	sieve bool              // leave out what others may not read, which uid 0 could
}

// entries lists the mounts that reproduce what dir holds, and reports whether
// that differs from dir itself.
func (m mirror) entries(dir string) (mounts []Mount, changed bool, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, true, nil
	}
	if err != nil {
		return nil, false, err
	}
	var links []string
	for _, e := range entries {
		path := dir + "/" + e.Name()
		_, replaced := m.own[path]
		switch {
		case replaced:
			changed = true
		case e.Type() == fs.ModeSymlink:
			links = append(links, path)
		case e.Type()&^fs.ModeDir != 0, m.sieve && secretEntry(e):
			changed = true
		case e.IsDir() && (m.sieve || m.holdsOwn(path)):
			inner, differs, err := m.entries(path)
			if err != nil {
				return nil, false, err
			}
			if differs {
				mounts, changed = append(append(mounts, Mount{Kind: Folder, Target: path}), inner...), true
				break
			}
			fallthrough
		default:
			mounts = append(mounts, Mount{Target: path, Source: path, Optional: true})
		}
	}
	if changed || dir == "/etc" {
		for _, path := range links {
			if text, err := os.Readlink(path); err == nil {
				mounts = append(mounts, Mount{Kind: Symlink, Target: path, Source: text})
			}
		}
	}
	return mounts, changed, nil
}

func (m mirror) holdsOwn(dir string) bool {
	for path := range m.own {
		if within(path, dir) {
			return true
		}
	}
	return false
}

func secretEntry(e fs.DirEntry) bool {
	info, err := e.Info()
	return err != nil || secret(info)
}

// secret reports whether others may not read a file, or list and enter a folder.
func secret(info fs.FileInfo) bool {
	need := fs.FileMode(0o004)
	if info.IsDir() {
		need = 0o005
	}
	return info.Mode()&need != need
}
