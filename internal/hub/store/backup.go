package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"sandboxd/internal/hint"
)

const (
	backupFormat = "sandboxd hub backup"
	maxBackup    = 1 << 30
)

// backedUp lists the tables of a backup, each after those that it refers to.
// Enrolment keys, links and logins are left out, or a restore would let a used or ended one work again.
func backedUp() []string {
	return []string{"hub", "organisations", "people", "changes", "workspaces", "machines", "revoked_machines", "services", "virtual_hosts"}
}

// A backup holds rows as text, so it belongs to no engine. A restore builds the
// schema of the backup's own version, fills it, and then migrates as usual.
type backup struct {
	Format  string  `json:"format"`
	Version int64   `json:"version"`
	Tables  []table `json:"tables"`
	Sum     []byte  `json:"sha256"`
}

type table struct {
	Name    string      `json:"name"`
	Columns []string    `json:"columns"`
	Rows    [][]*string `json:"rows"`
}

func (b backup) sum() ([]byte, error) {
	digest := sha256.New()
	err := json.NewEncoder(digest).Encode(b.Tables)
	return digest.Sum(nil), err
}

// Backup writes one consistent state of the database to a 0600 file. With force
// it replaces an earlier backup, but never a file of any other kind.
func (s *Store) Backup(ctx context.Context, path string, force bool) error {
	if _, err := os.Lstat(path); err == nil {
		if !isBackup(path) {
			return hint.Wrap(fmt.Errorf("%s exists and is not a backup", path), "choose another file name")
		} else if !force {
			return hint.Wrap(fmt.Errorf("%s exists", path), "add --force to replace it")
		}
	}
	b := backup{Format: backupFormat, Version: schemaVersion}
	err := s.read(ctx, func(tx *sql.Tx) error {
		for _, name := range backedUp() {
			t, err := dump(ctx, tx, name)
			if err != nil {
				return err
			}
			b.Tables = append(b.Tables, t)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if b.Sum, err = b.sum(); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return hint.Wrap(fmt.Errorf("cannot write %s: %w", path, err), "give a file in a folder that you can write")
	}
	defer file.Cleanup() //nolint:errcheck // it only removes an unfinished file
	if err := json.NewEncoder(file).Encode(b); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func isBackup(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 64))
	return err == nil && (len(head) == 0 || bytes.Contains(head, []byte(backupFormat)))
}

func dump(ctx context.Context, tx *sql.Tx, name string) (t table, err error) {
	t.Name = name
	rows, err := tx.QueryContext(ctx, `SELECT * FROM `+name)
	if err != nil {
		return t, err
	}
	defer rows.Close()
	if t.Columns, err = rows.Columns(); err != nil {
		return t, err
	}
	for rows.Next() {
		row, fields := make([]*string, len(t.Columns)), make([]any, len(t.Columns))
		for i := range row {
			fields[i] = &row[i]
		}
		if err := rows.Scan(fields...); err != nil {
			return t, err
		}
		t.Rows = append(t.Rows, row)
	}
	return t, rows.Err()
}

// Restore makes a database from a backup. It refuses while a hub runs on it, and
// replaces one that exists only with force and only once the backup has proved good.
// Machines that the old one had revoked stay so, if it can be read. If it is also
// this hub's and no older than the backup, its people stay as they are, and kept is true.
func Restore(ctx context.Context, database string, from io.Reader, force bool) (kept bool, err error) {
	b, err := readBackup(from)
	if err != nil {
		return false, err
	}
	err = replace(ctx, database, force, func(s *Store) error {
		if err := s.migrate(ctx, b.Version); err != nil {
			return err
		}
		old, unreadable := readSurvivor(ctx, database) // a lost or damaged database is what a restore is for
		if err := s.write(ctx, func(tx *sql.Tx) error {
			for _, t := range b.Tables {
				if err := load(ctx, tx, t); err != nil {
					return fmt.Errorf("cannot restore the table %s: %w", t.Name, err)
				}
			}
			for _, id := range old.revoked {
				if err := revoke(ctx, tx, id); err != nil {
					return err
				}
			}
			return nil
		}); err != nil || unreadable != nil {
			return err
		}
		if err := s.migrate(ctx, schemaVersion); err != nil {
			return err
		}
		return s.write(ctx, func(tx *sql.Tx) (err error) {
			kept, err = old.keepAccounts(ctx, tx)
			return err
		})
	})
	return kept, err
}

func readBackup(from io.Reader) (b backup, err error) {
	const advice = "give a whole, unchanged file that 'sandboxd hub backup' wrote"
	notBackup := hint.Wrap(errors.New("the file is not a hub's backup, or is cut short"), advice)
	decoder := json.NewDecoder(io.LimitReader(from, maxBackup))
	if err := decoder.Decode(&b); b.Format == backupFormat && b.Version > schemaVersion {
		return b, hint.Wrap(errors.New("a later release of sandboxd wrote the backup"), "upgrade sandboxd")
	} else if err != nil || b.Format != backupFormat || b.Version < 1 {
		return b, notBackup
	}
	// Names become part of a statement.
	badColumn := func(name string) bool { return name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") != "" }
	for _, t := range b.Tables {
		if !slices.Contains(backedUp(), t.Name) || slices.ContainsFunc(t.Columns, badColumn) ||
			slices.ContainsFunc(t.Rows, func(row []*string) bool { return len(row) != len(t.Columns) }) {
			return b, notBackup
		}
	}
	if sum, err := b.sum(); err != nil || !bytes.Equal(sum, b.Sum) {
		return b, orElse(err, hint.Wrap(errors.New("the backup is damaged: its checksum does not match"), advice))
	}
	return b, nil
}

func load(ctx context.Context, tx *sql.Tx, t table) error {
	places, values := make([]string, len(t.Columns)), make([]any, len(t.Columns))
	for i := range places {
		places[i] = fmt.Sprintf("$%d", i+1)
	}
	insert, err := tx.PrepareContext(ctx, fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`,
		t.Name, strings.Join(t.Columns, ", "), strings.Join(places, ", ")))
	if err != nil {
		return err
	}
	defer insert.Close()
	for _, row := range t.Rows {
		for i, value := range row {
			values[i] = value
		}
		if _, err := insert.ExecContext(ctx, values...); err != nil {
			return err
		}
	}
	return nil
}
