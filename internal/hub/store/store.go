// Package store is the hub's database.
//
// Only sqlite.go knows the engine: the schema and every query keep to what
// PostgreSQL runs too. A change to a workspace starts by raising its revision,
// which locks its row, so what the change then reads holds until it commits.
// Other processes may use the database at once, and nothing is cached here.
//
// A refusal is a *hubapi.Error. Any other error is the database's own.
package store

import (
	"context"
	"database/sql"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"

	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
)

//go:embed migrations
var migrations embed.FS

// schemaVersion is the number of the last migration.
const schemaVersion = 2

// Store is an open database.
type Store struct {
	reader, writer *sql.DB
	dialect        goose.Dialect
	unlock         func() error // nil unless this process owns the database
}

// Close closes the database and lets another hub have it.
func (s *Store) Close() error {
	err := errors.Join(s.reader.Close(), s.writer.Close())
	if s.unlock != nil {
		err = errors.Join(err, s.unlock())
	}
	return err
}

// Ping reports whether the database can be read.
func (s *Store) Ping(ctx context.Context) error {
	_, err := count(ctx, s.reader, `SELECT COUNT(*) FROM hub`)
	return err
}

func (s *Store) migrate(ctx context.Context, version int64) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(s.dialect, s.writer, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.UpTo(ctx, version)
	return err
}

// version returns the database's schema version, unless it is past this release's.
func (s *Store) version(ctx context.Context) (int64, error) {
	version, err := count(ctx, s.reader, `SELECT MAX(version_id) FROM goose_db_version`)
	if err == nil && version > schemaVersion {
		err = hint.Wrap(errors.New("a later release of sandboxd wrote it"), "upgrade sandboxd")
	}
	return version, err
}

func (s *Store) write(ctx context.Context, do func(*sql.Tx) error) error {
	return transact(ctx, s.writer, nil, do)
}

// read runs do on one consistent state of the database.
func (s *Store) read(ctx context.Context, do func(*sql.Tx) error) error {
	return transact(ctx, s.reader, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead}, do)
}

func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, do func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit, and otherwise do's error matters more
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Actor is who changes a workspace.
type Actor struct {
	Workspace string // an id
	Machine   string // an id
	Person    string // an id; with no machine and no person, it is the hub's host
}

// change runs do as one revision of the actor's workspace, and returns that revision.
func (s *Store) change(ctx context.Context, actor Actor, do func(*sql.Tx) error) (revision int64, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		if revision, err = revise(ctx, tx, actor.Workspace); err != nil {
			return err
		}
		if actor.Machine != "" {
			// Its uplink may outlive its deletion by a moment.
			n, err := count(ctx, tx, `SELECT COUNT(*) FROM machines WHERE id = $1 AND workspace = $2`,
				actor.Machine, actor.Workspace)
			if err != nil || n == 0 {
				return orElse(err, hubapi.Revoked())
			}
		}
		return do(tx)
	})
	return revision, err
}

func revise(ctx context.Context, tx *sql.Tx, workspace string) (int64, error) {
	revision, err := count(ctx, tx, `UPDATE workspaces SET revision = revision + 1 WHERE id = $1 RETURNING revision`, workspace)
	return revision, ifNoRows(err, hubapi.Revoked())
}

type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// count runs a query that gives one number.
func count(ctx context.Context, q querier, query string, args ...any) (n int64, err error) {
	err = q.QueryRowContext(ctx, query, args...).Scan(&n)
	return n, err
}

// list runs a query and scans each row into the fields of a new T.
func list[T any](ctx context.Context, q querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	items := []T{}
	for rows.Next() {
		var item T
		if err := rows.Scan(fields(&item)...); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
}

func exec(ctx context.Context, tx *sql.Tx, query string, args ...any) error {
	_, err := tx.ExecContext(ctx, query, args...)
	return err
}

func newID(prefix string) string { return prefix + hex.EncodeToString(randomBytes(10)) }

// affect runs a statement, and returns refusal if it touched no row.
func affect(ctx context.Context, tx *sql.Tx, refusal error, query string, args ...any) error {
	result, err := tx.ExecContext(ctx, query, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n == 0 {
		return orElse(err, refusal)
	}
	return nil
}

func orElse(err, refusal error) error {
	if err != nil {
		return err
	}
	return refusal
}

func ifNoRows(err, refusal error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return refusal
	}
	return err
}

// fromHex scans a hexadecimal column into bytes.
type fromHex struct{ into *[]byte }

func (h fromHex) Scan(value any) (err error) {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("a key is stored as %T", value)
	}
	*h.into, err = hex.DecodeString(text)
	return err
}

// What one workspace may hold. Together they bound a snapshot.
const (
	maxMachines     = 10_000
	maxServices     = 10_000
	maxVirtualHosts = 10_000
)

// withinLimit refuses a change that left a workspace with too many rows in a table.
func withinLimit(ctx context.Context, tx *sql.Tx, workspace, table, what string, limit int64) error {
	n, err := count(ctx, tx, `SELECT COUNT(*) FROM `+table+` WHERE workspace = $1`, workspace)
	if err != nil || n > limit {
		return orElse(err, hubapi.Errorf(hubapi.CodeLimit, "delete some, or use another workspace",
			"the workspace already has %d %s, which is the limit", limit, what))
	}
	return nil
}
