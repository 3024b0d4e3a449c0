// Package project finds the layers of policy that apply in a folder and merges
// them: the user's policy, the project's sandboxd.toml, files and flags from
// the command line, the rules added by command, and the presets that any names.
package project

import (
	"errors"
	"io/fs"
	"os"

	"sandboxd/internal/dirs"
	"sandboxd/policy"
)

// Source is all that a sandbox's policy is made from. It is plain data, and
// survives encoding/json and encoding/gob. It may hold variables' values.
//
// What an agent might change is held as it was read; what only the user can
// change is read again by each Load.
type Source struct {
	Dirs    dirs.Dirs
	WorkDir string     // as the user's shell names it
	Folder  string     // WorkDir without links
	Root    string     // the project's folder, which is or holds Folder
	Project *Document  // its trusted sandboxd.toml, if it has one
	Files   []Document // from --policy
	Flags   []policy.Flag
}

// Document is a policy file as it was read.
type Document struct {
	Name string // for origins
	Dir  string // what its relative paths start from
	Data []byte
}

func readDocument(path string) (Document, error) {
	data, dir, err := policy.Read(path)
	return Document{Name: path, Dir: dir, Data: data}, err
}

func (doc Document) parse() (policy.File, error) { return policy.Parse(doc.Data, doc.Name, doc.Dir) }

// Read finds the project that workDir belongs to and reads the named files.
func Read(d dirs.Dirs, workDir string, files []string, flags []policy.Flag) (Source, error) {
	s := Source{Dirs: d, WorkDir: workDir, Flags: flags}
	var err error
	if s.Folder, s.Root, err = locate(d, workDir); err != nil {
		return Source{}, err
	}
	for _, path := range files {
		doc, err := readDocument(path)
		if err != nil {
			return Source{}, err
		}
		s.Files = append(s.Files, doc)
	}
	return s, nil
}

// Load merges the layers. A running sandbox calls it again to pick up changes
// to the user's policy and to the added rules.
func (s Source) Load() (policy.File, error) {
	user, err := s.userPolicy()
	if err != nil {
		return policy.File{}, err
	}
	layers := []policy.File{user}
	docs := s.Files
	if s.Project != nil {
		docs = append([]Document{*s.Project}, docs...)
	}
	for _, doc := range docs {
		file, err := doc.parse()
		if err != nil {
			return policy.File{}, err
		}
		layers = append(layers, file)
	}
	flags, err := policy.FromFlags(s.WorkDir, s.Flags...)
	if err != nil {
		return policy.File{}, err
	}
	added, err := s.Added()
	if err != nil {
		return policy.File{}, err
	}
	return policy.Merge(append(layers, flags, added)...), nil
}

// Watched lists the folders whose files Load reads. They need not exist yet.
func (s Source) Watched() []string {
	return []string{s.Dirs.Config, s.Dirs.Presets(), s.Dirs.Rules()}
}

func (s Source) userPolicy() (policy.File, error) {
	// Lstat, because a link that dangles is a policy that went missing.
	if _, err := os.Lstat(s.Dirs.UserPolicy()); errors.Is(err, fs.ErrNotExist) {
		return policy.File{}, nil
	}
	return policy.Load(s.Dirs.UserPolicy())
}
