package layout

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"sandboxd/internal/dirs"
	"sandboxd/netns"
)

// privateHome names the folder that stands in for HOME in a project's sandboxes.
func privateHome(d dirs.Dirs, project string) string {
	sum := sha256.Sum256([]byte(project))
	name := strings.Trim(filepath.Base(project), "/.")
	return filepath.Join(d.Homes(), fmt.Sprintf("%.40s-%x", name, sum[:12]))
}

// NamedHome returns the folder of the home with this name, or "" for no name.
// The suffix is one that no private home has.
func NamedHome(d dirs.Dirs, name string) string {
	if name == "" {
		return ""
	}
	return filepath.Join(d.Homes(), name+".named")
}

func (p *planner) mountHome(private string) error {
	if err := os.MkdirAll(private, 0o700); err != nil {
		return dirs.StateError(err)
	}
	source, err := filepath.EvalSymlinks(private)
	if err != nil {
		return dirs.StateError(err)
	}
	p.home = netns.Mount{Source: source, Target: p.places.home.Path, Writable: true}
	p.put(p.home)
	p.relink(p.places.home, p.home)
	return nil
}

// clearWay renames whatever an earlier run left where a mount point must go
// in the private home. Init would refuse to follow such a link, and the
// project's sandboxes would never start again.
func clearWay(private, home string, t tree) error {
	root, err := os.OpenRoot(private)
	if err != nil {
		return dirs.StateError(err)
	}
	defer root.Close()
	sound := map[string]bool{}
	for target, m := range t.mounts {
		rest, ok := strings.CutPrefix(target, home+"/")
		if !ok || !t.isHome(t.cover(filepath.Dir(target))) {
			continue
		}
		source, err := os.Lstat(m.Source)
		endsInFolder := m.Kind != netns.Bind || err != nil || source.IsDir()
		path := ""
		for name := range strings.SplitSeq(rest, "/") {
			if path = filepath.Join(path, name); sound[path] {
				continue
			}
			if err := clearOne(root, path, path != rest || endsInFolder); err != nil {
				return fmt.Errorf("prepare the private home %s: %w", private, err)
			}
			sound[path] = true
		}
	}
	return nil
}

func clearOne(root *os.Root, path string, folder bool) error {
	info, err := root.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case folder && info.IsDir() && info.Mode().Perm()&0o700 != 0o700:
		return root.Chmod(path, info.Mode().Perm()|0o700)
	case folder && info.IsDir(), !folder && info.Mode().IsRegular():
		return nil
	}
	return root.Rename(path, path+".moved-"+strconv.FormatInt(time.Now().UnixNano(), 36))
}
