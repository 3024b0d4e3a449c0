package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // the driver

	"sandboxd/internal/hint"
)

const maxReaders = 4

// Own opens a database for the one hub that serves it, creating and migrating
// it as needed. database is a path or a sqlite: URL.
func Own(ctx context.Context, database string) (*Store, error) {
	path, unlock, err := lock(database)
	if err != nil {
		return nil, err
	}
	s, err := connect(path)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	s.unlock = unlock
	if err := s.prepare(ctx, path); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context, path string) error {
	tables, err := count(ctx, s.reader, `SELECT COUNT(*) FROM sqlite_master`)
	if err != nil {
		return hint.Wrap(err, "check --database, or bring back a backup with 'sandboxd hub restore --force'")
	}
	if tables > 0 {
		if _, err := s.version(ctx); err != nil {
			return notOurs(err)
		}
	}
	// The file may have been copied here, or made empty beforehand.
	for _, name := range append(journals(path), path) {
		if err := os.Chmod(name, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return hint.Wrap(err, "run the hub as the user who owns its database")
		}
	}
	// Readers then never wait for a writer, in this process or another.
	if _, err := s.writer.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	return s.start(ctx)
}

func notOurs(err error) error {
	if hint.Of(err) != "" {
		return err
	}
	return hint.Wrap(fmt.Errorf("it is not a hub's: %w", err), "check --database")
}

// Open opens a database that a hub has made, whether or not that hub is running.
func Open(ctx context.Context, database string) (*Store, error) {
	path, err := filePath(database)
	if err != nil {
		return nil, err
	}
	if err := unix.Access(path, unix.R_OK|unix.W_OK); errors.Is(err, fs.ErrPermission) {
		return nil, hint.Wrap(fmt.Errorf("cannot open the database %s: %w", path, err), "run this as the user who runs the hub")
	} else if err != nil {
		return nil, hint.Wrap(fmt.Errorf("there is no hub database at %s", path),
			"start 'sandboxd hub serve' first, or give the same --database and run as the same user")
	}
	s, err := connect(path)
	if err != nil {
		return nil, err
	}
	version, err := s.version(ctx)
	if err == nil && version < schemaVersion {
		err = hint.Wrap(errors.New("it is not up to date"), "start 'sandboxd hub serve' of this release first")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s: %w", path, notOurs(err)), s.Close())
	}
	return s, nil
}

// filePath returns a database's absolute path, with symbolic links followed as SQLite follows them.
func filePath(database string) (string, error) {
	path := database
	if scheme, rest, _ := strings.Cut(database, ":"); strings.EqualFold(scheme, "sqlite") || strings.EqualFold(scheme, "file") {
		path = strings.TrimPrefix(rest, "//")
	} else if strings.HasPrefix(rest, "//") {
		return "", hint.Wrap(fmt.Errorf("%q databases are not supported", scheme), "give the path of a SQLite file")
	}
	if path == "" {
		return "", hint.Wrap(errors.New("the database's path is empty"), "give the path of a SQLite file")
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", hint.Wrap(fmt.Errorf("%s is not a file", path), "give the path of a SQLite file, such as hub.db")
	}
	return filepath.Abs(path)
}

// lock keeps a second hub, or a restore, away from a database.
func lock(database string) (path string, unlock func() error, err error) {
	if path, err = filePath(database); err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", nil, err
	}
	file := flock.New(path + ".lock")
	if locked, err := file.TryLock(); err != nil || !locked {
		return "", nil, orElse(err, hint.Wrap(fmt.Errorf("a hub is running on %s", path), "stop it first"))
	}
	return path, file.Close, nil
}

func journals(path string) []string { return []string{path + "-wal", path + "-shm", path + "-journal"} }

func connect(path string) (*Store, error) {
	// SQLite would make the file 0644. It gives its journals the file's own mode.
	// An existing file is left unopened, since closing it would drop this process's locks on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path,
		RawQuery: "_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)&_pragma=synchronous(full)"}
	reader, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	reader.SetMaxOpenConns(maxReaders)
	reader.SetMaxIdleConns(maxReaders)
	writer, err := sql.Open("sqlite", source.String()+"&_txlock=immediate")
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	writer.SetMaxOpenConns(1) // writers queue here, instead of polling SQLite's lock
	return &Store{reader: reader, writer: writer, dialect: goose.DialectSQLite3}, nil
}

// replace fills a new database, and only then puts it in place of any old one.
func replace(ctx context.Context, database string, force bool, fill func(*Store) error) error {
	path, unlock, err := lock(database)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // closing the file releases the lock whatever it reports
	if _, err := os.Lstat(path); err == nil && !force {
		return hint.Wrap(fmt.Errorf("there is already a database at %s", path), "add --force to replace it")
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".restore")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	fresh := filepath.Join(scratch, "hub.db")
	s, err := connect(fresh)
	if err != nil {
		return err
	}
	err = fill(s)
	if err == nil {
		err = s.start(ctx)
	}
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	// A journal that a crashed hub left behind would be played into the new file.
	for _, name := range journals(path) {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Rename(fresh, path)
}
