// Package project finds the layers of policy that apply in a folder and merges
// them: the user's policy, the project's sandboxd.toml, files and flags from
// the command line, the rules added by command, and the presets that any names.
package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/registry"
	"sandboxd/internal/uplink"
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
	// Registries holds what package tools said, by the name of their preset.
	Registries map[string]registry.Answer
	Guest      *Guest // set if another machine asked for the sandbox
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

// Read gathers the policy of a sandbox that is to start in workDir. It fails
// if the project's sandboxd.toml, or any other file that a sandbox may have
// written, is not as it was trusted.
func Read(d dirs.Dirs, workDir string, files []string, flags []policy.Flag) (Source, error) {
	s, err := Inspect(d, workDir, files, flags)
	if err != nil {
		return Source{}, err
	}
	for _, doc := range s.Files {
		if err := s.admit(absolute(s.Folder, doc.Name), func() ([]string, error) { return doc.terms(d) }); err != nil {
			return Source{}, err
		}
	}
	return s, nil
}

// Inspect is Read for a policy that is only looked at. The named files need no trust.
func Inspect(d dirs.Dirs, workDir string, files []string, flags []policy.Flag) (Source, error) {
	at, err := locate(d, workDir)
	if err != nil {
		return Source{}, err
	}
	s := Source{Dirs: d, WorkDir: workDir, Folder: at.folder, Root: at.root, Flags: flags}
	if at.file != "" {
		if s.Project, err = readProjectFile(d, at.file); err != nil {
			return Source{}, err
		}
	}
	for _, path := range files {
		doc, err := readDocument(path)
		if err != nil {
			return Source{}, err
		}
		s.Files = append(s.Files, doc)
	}
	_, s.Registries, err = s.merge()
	return s, err
}

// absolute keeps any "..", which may follow a link.
func absolute(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	if strings.Contains(path, "/../") {
		return path
	}
	return filepath.Clean(path)
}

// Load merges the layers. A running sandbox calls it again to pick up changes
// to the user's policy and presets, to the added rules and to the workspaces' policies.
func (s Source) Load() (policy.File, error) {
	file, _, err := s.merge()
	if err != nil {
		return policy.File{}, err
	}
	added, err := s.Added()
	merged := policy.Merge(file, added)
	merged.Files.Etc = file.Files.Etc
	if s.Guest != nil {
		merged = s.Guest.limit(merged)
	}
	if err == nil {
		merged.Imposed, err = uplink.Imposed(s.Dirs)
	}
	return merged, err
}

// merge joins the layers that were written, over the presets that they name.
func (s Source) merge() (policy.File, map[string]registry.Answer, error) {
	user, err := s.readOwn(s.Dirs.UserPolicy())
	if err != nil {
		return policy.File{}, nil, err
	}
	var docs []Document
	for _, doc := range []*Document{user, s.Project} {
		if doc != nil {
			docs = append(docs, *doc)
		}
	}
	var layers []policy.File
	for _, doc := range append(docs, s.Files...) {
		file, err := doc.parse()
		if err != nil {
			return policy.File{}, nil, err
		}
		layers = append(layers, file)
	}
	flags, err := policy.FromFlags(s.WorkDir, s.Flags...)
	if err != nil {
		return policy.File{}, nil, err
	}
	return s.withPresets(policy.Merge(append(layers, flags)...))
}

// readOwn reads a file of the user's configuration, or returns nil if there is none.
func (s Source) readOwn(path string) (*Document, error) {
	// Lstat, because a link that dangles is a policy that went missing.
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, s.admitAbsence(path)
	}
	doc, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	return &doc, s.admit(path, func() ([]string, error) { return doc.terms(s.Dirs) })
}
