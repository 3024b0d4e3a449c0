package layout

import (
	"fmt"
	"path/filepath"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
)

// Root is CheckRoot, and records that other machines can write there.
func Root(d dirs.Dirs, path string) (string, error) {
	root, err := CheckRoot(d, path)
	if err != nil {
		return "", err
	}
	if err := written.Open(d.Written()).Add(root); err != nil {
		return "", dirs.StateError(err)
	}
	return root, nil
}

// CheckRoot returns the real path of a workspace root, which must be fit to be a working folder.
func CheckRoot(d dirs.Dirs, path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	to, err := written.Open(d.Written()).Resolve(path)
	switch {
	case err != nil:
		return "", fmt.Errorf("the workspace root: %w", err)
	case to.Info == nil:
		return "", hint.Wrap(fmt.Errorf("the workspace root %s does not exist", path), "create it, or choose another")
	case !to.Info.IsDir():
		return "", hint.Wrap(fmt.Errorf("the workspace root %s is not a folder", path), "choose a folder")
	}
	places, err := findPlaces(d)
	if err != nil {
		return "", err
	}
	if unfit := places.unfit(to.Path, asWorkDir); unfit != "" {
		return "", hint.Wrap(fmt.Errorf("%s cannot be the workspace root, because %s", to.Path, unfit),
			"choose a folder that holds only what other machines may change, such as ~/work")
	}
	return to.Path, nil
}
