package gitguard

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// smallIndex is the size, about 2,500 files, up to which an index is read
// before the first command. A larger one is read beside it.
const smallIndex = 256 << 10

type indexReading struct {
	stamp stamp
	paths []string
}

// submodules visits the checkouts that git enters from top.
func (s *survey) submodules(gitDir, top string, sha256Objects bool, user gitSettings) {
	// Git itself goes by the index, so a .gitmodules in conflict does no harm.
	data, _, _ := readFile(top + "/.gitmodules")
	entries, _ := parseConfig(data)
	for _, e := range entries {
		if e.section == "submodule" && e.key == "path" && filepath.IsLocal(e.value) {
			s.checkout(top+"/"+e.value, user)
		}
	}
	if !s.writable(gitDir) {
		return
	}
	hashSize := sha1.Size
	if sha256Objects {
		hashSize = sha256.Size
	}
	for _, name := range s.list(gitDir) {
		if name != "index" && !strings.HasPrefix(name, "sharedindex.") {
			continue
		}
		file, st := s.follow(gitDir+"/"+name, gitDir+"/"+name)
		if st.kind != unix.S_IFREG {
			continue
		}
		s.watch(file, true)
		if !s.started {
			s.Indexes[file] = st.stamp
		}
		elder := s.elder
		s.elder = s.Indexes[file] == st.stamp
		for _, path := range s.index(file, st, hashSize) {
			s.checkout(from(top, path), user)
		}
		s.elder = elder
	}
}

func (s *survey) index(file string, st status, hashSize int) []string {
	if last := s.indexes[file]; last.stamp == st.stamp {
		return last.paths
	}
	if s.elder && st.Size > smallIndex && !s.thorough {
		return nil
	}
	f, st, err := openFile(file)
	if errors.Is(err, fs.ErrPermission) && s.reclaim(file) {
		f, st, err = openFile(file)
	}
	if err != nil {
		return nil // it has just gone, and git cannot read it either
	}
	defer f.Close()
	const most = 2 << 30
	if st.Size > most {
		s.flagFile(file, "is too large to check", st)
		return nil
	}
	s.indexes[file] = indexReading{st.stamp, gitlinks(f, hashSize)}
	return s.indexes[file].paths
}
