package store

import (
	"context"
	"database/sql"
	"errors"
	"os"
)

// A survivor is what a restore keeps of the database that it replaces, so that
// nobody regains access that was taken from them after the backup.
type survivor struct {
	revoked  []string // machines' ids
	key      string   // tells one hub from another
	changes  map[string]int64
	accounts []table
}

// accountTables are kept whole, so each organisation still has an owner. Each comes after those that it refers to.
func accountTables() []string { return []string{"organisations", "people", "changes"} }

// readSurvivor returns as much as it could read, also with an error.
func readSurvivor(ctx context.Context, database string) (old survivor, err error) {
	path, err := filePath(database)
	if err != nil {
		return old, err
	}
	if _, err := os.Stat(path); err != nil {
		return old, err
	}
	s, err := connect(path)
	if err != nil {
		return old, err
	}
	err = s.read(ctx, func(tx *sql.Tx) error {
		if old.revoked, err = list(ctx, tx, func(id *string) []any { return []any{id} }, `SELECT id FROM revoked_machines`); err != nil {
			return err
		}
		if _, err := s.version(ctx); err != nil {
			return err
		}
		for _, name := range accountTables() {
			t, err := dump(ctx, tx, name)
			if err != nil {
				return err
			}
			old.accounts = append(old.accounts, t)
		}
		old.key, old.changes, err = history(ctx, tx)
		return err
	})
	return old, errors.Join(err, s.Close())
}

// history says which hub a database is of, and how many changes each organisation has seen.
func history(ctx context.Context, tx *sql.Tx) (key string, changes map[string]int64, err error) {
	type tally struct {
		id string
		n  int64
	}
	tallies, err := list(ctx, tx, func(t *tally) []any { return []any{&t.id, &t.n} }, `SELECT id, changes FROM organisations`)
	if err != nil {
		return "", nil, err
	}
	changes = map[string]int64{}
	for _, t := range tallies {
		changes[t.id] = t.n
	}
	err = tx.QueryRowContext(ctx, `SELECT challenge_key FROM hub`).Scan(&key)
	return key, changes, err
}

// keepAccounts puts the survivor's accounts in place of the backup's, if it is the same hub's and no older.
func (old survivor) keepAccounts(ctx context.Context, tx *sql.Tx) (kept bool, err error) {
	key, changes, err := history(ctx, tx)
	if err != nil || key != old.key {
		return false, err
	}
	for id, n := range changes {
		if since, ok := old.changes[id]; !ok || since < n {
			return false, nil
		}
	}
	for i := range old.accounts {
		if err := exec(ctx, tx, `DELETE FROM `+old.accounts[len(old.accounts)-1-i].Name); err != nil {
			return false, err
		}
	}
	for _, t := range old.accounts {
		if err := load(ctx, tx, t); err != nil {
			return false, err
		}
	}
	for id := range old.changes {
		if err := record(ctx, tx, id, "", Actor{}, "restored a backup, which undid later changes to workspaces"); err != nil {
			return false, err
		}
	}
	return true, nil
}
