package layout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// withAccount adds passwd and group files in which the user exists, with HOME
// as their home. Accounts from a directory service cannot be looked up inside,
// and ssh and git refuse to work without one.
func withAccount(etc map[string][]byte, home string, environ Environ) (map[string][]byte, error) {
	const unsafe = ":\n"
	uid, gid := strconv.Itoa(os.Geteuid()), strconv.Itoa(os.Getegid())
	name := cmp.Or(environ.Get("USER"), environ.Get("LOGNAME"))
	if name == "" || strings.ContainsAny(name, unsafe) {
		name = "user" + uid
	}
	if strings.ContainsAny(home, unsafe) {
		home = "/"
	}
	passwd, err := withEntry("/etc/passwd", []string{name, "x", uid, gid, "", home, "/bin/sh"},
		func(entry []string) { entry[5] = home })
	if err != nil {
		return nil, err
	}
	group, err := withEntry("/etc/group", []string{name, "x", gid, ""}, func([]string) {})
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"passwd": passwd, "group": group}
	maps.Copy(files, etc)
	return files, nil
}

// withEntry returns an account file in which the entry with fresh's id has been
// edited or, if there was none, fresh has been added. It holds no password hash.
func withEntry(path string, fresh []string, edit func([]string)) ([]byte, error) {
	const password, id = 1, 2
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	var out []byte
	found := false
	for line := range strings.SplitSeq(string(data), "\n") {
		entry := strings.Split(line, ":")
		if len(entry) != len(fresh) {
			continue
		}
		if entry[id] == fresh[id] {
			edit(entry)
			found = true
		} else if entry[0] == fresh[0] {
			fresh[0] = "user" + fresh[id] // USER was inherited from another account
		}
		entry[password] = "x"
		out = fmt.Appendln(out, strings.Join(entry, ":"))
	}
	if !found {
		out = fmt.Appendln(out, strings.Join(fresh, ":"))
	}
	return out, nil
}

// barsRoot reports whether the caller is root and can write a file, which may
// be nil, only by a capability. That is how a project looks under sudo.
func barsRoot(info fs.FileInfo) (owner uint32, barred bool) {
	if info == nil || os.Geteuid() != 0 {
		return 0, false
	}
	owner = info.Sys().(*syscall.Stat_t).Uid
	return owner, owner != 0 && info.Mode()&0o022 == 0
}
