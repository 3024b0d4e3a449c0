package login

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// An agent owns everything in its home, so all access is through an os.Root.
const (
	maxLogin = 64 << 10 // what is shared
	maxFile  = 16 << 20 // a file of which only some fields are
	// staleLock is when a tool's lock folder is taken for abandoned.
	staleLock = 10 * time.Second
)

type object map[string]json.RawMessage

// read returns the part of the home's file that is shared, or nil if there is none.
func (f *file) read(home *os.Root) ([]byte, error) {
	if len(f.Fields) == 0 {
		data, err := readFile(home, f.Path, maxLogin)
		if data != nil && filepath.Ext(f.Path) == ".json" && !json.Valid(data) {
			return nil, errors.New("it is not valid JSON")
		}
		return data, err
	}
	whole, err := readObject(home, f.Path)
	part := object{}
	for _, name := range f.Fields {
		if value, ok := whole[name]; ok {
			part[name] = value
		}
	}
	if len(part) == 0 {
		return nil, err
	}
	data, err := json.Marshal(part)
	if len(data) > maxLogin {
		return nil, tooLarge(maxLogin)
	}
	return data, err
}

func tooLarge(limit int64) error { return fmt.Errorf("it is larger than %d KiB", limit>>10) }

func readFile(home *os.Root, path string, limit int64) ([]byte, error) {
	odd := errors.New("it is not an ordinary file")
	if info, err := home.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, odd
	}
	f, err := home.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, odd
	case info.Size() > limit:
		return nil, tooLarge(limit)
	case info.Size() == 0: // as it is between truncating and writing
		return nil, errors.New("it is empty")
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

func readObject(home *os.Root, path string) (object, error) {
	data, err := readFile(home, path, maxFile)
	whole := object{}
	if data != nil && (json.Unmarshal(data, &whole) != nil || whole == nil) {
		return nil, errors.New("it is not a JSON object")
	}
	return whole, err
}

// write gives the home a shared value, or for nil takes its login away.
func (f *file) write(home *os.Root, value []byte) error {
	if err := home.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
		return err
	}
	if len(f.Fields) == 0 {
		if value == nil {
			return home.Remove(f.Path)
		}
		return writeFile(home, f.Path, value)
	}
	// The tool may be saving the other fields. Node.js programs hold this folder meanwhile.
	lock := f.Path + ".lock"
	if err := home.Mkdir(lock, 0o700); err == nil {
		defer func() { _ = home.Remove(lock) }() // it goes stale otherwise
	} else if info, err := home.Lstat(lock); err == nil && time.Since(info.ModTime()).Abs() < staleLock {
		return errors.New("it is locked")
	}
	whole, err := readObject(home, f.Path)
	if err != nil {
		return err
	}
	part := object{}
	if value != nil {
		if err := json.Unmarshal(value, &part); err != nil {
			return fmt.Errorf("%s: %w", f.shared, err)
		}
	}
	for _, name := range f.Fields {
		delete(whole, name)
	}
	maps.Copy(whole, part)
	data, err := json.MarshalIndent(whole, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(home, f.Path, data)
}

// replace sets aside what is in a login's place, and writes the login.
func (f *file) replace(home *os.Root, value []byte) error {
	if err := home.Rename(f.Path, f.Path+".moved-"+rand.Text()[:8]); err != nil {
		return err
	}
	return f.write(home, value)
}

func writeFile(home *os.Root, path string, data []byte) error {
	temporary := path + ".sandboxd-" + rand.Text()[:8]
	out, err := home.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(data)
	if err = errors.Join(err, out.Close()); err == nil {
		err = home.Rename(temporary, path)
	}
	if err != nil {
		return errors.Join(err, home.Remove(temporary))
	}
	return nil
}
