package store

import (
	"bytes"
	"crypto/ed25519"
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sandboxd/internal/hubapi"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// populated returns a store with one machine, one service and one virtual host.
func populated(t testing.TB) (s *Store, path string, actor Actor) {
	ctx := t.Context()
	path = filepath.Join(t.TempDir(), "a hub?#%.db")
	s = must(Own(ctx, path))
	t.Cleanup(func() { s.Close() })
	check(t, s.SetAddress(ctx, hubapi.Address{URL: "http://localhost"}, true))
	actor.Workspace = must(s.Workspace(ctx, "default")).ID
	actor.Machine = must(enroll(t, s, "a")).Machine
	must(s.RegisterService(ctx, actor, hubapi.Service{Name: "api", Port: 1}))
	must(s.AddVirtualHost(ctx, actor, hubapi.VirtualHost{Host: "api.internal", Service: "api"}))
	return s, path, actor
}

func enroll(t testing.TB, s *Store, name string) (hubapi.EnrollReply, error) {
	key := must(s.NewEnrollmentKey(t.Context(), must(s.Workspace(t.Context(), "default")), time.Now()))
	return s.Enroll(t.Context(), hubapi.EnrollRequest{
		Secret: key.Secret, Name: name, Installation: name, Key: make(ed25519.PublicKey, ed25519.PublicKeySize),
	}, time.Now())
}

func TestSchemaVersionAndBackupCoverEveryMigration(t *testing.T) {
	if n := len(must(fs.ReadDir(migrations, "migrations"))); n != schemaVersion {
		t.Errorf("%d migrations", n)
	}
	s, _, _ := populated(t)
	for _, name := range must(list(t.Context(), s.reader, func(s *string) []any { return []any{s} },
		`SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence', 'enrollment_keys', 'links', 'logins')`)) {
		if !slices.Contains(backedUp(), name) {
			t.Errorf("%s is not backed up", name)
		}
	}
}

func TestAWorkspaceHoldsItsLimitsAndNoMore(t *testing.T) {
	s, _, actor := populated(t)
	ctx := t.Context()
	for _, insert := range []string{
		`machines (id, workspace, name, installation, public_key, hub_url) SELECT i, $1, i, i, '', ''`,
		`services SELECT $1, i, i, '', 1, '', ''`,
		`virtual_hosts SELECT $1, i, 'api'`,
	} {
		must(s.writer.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9998) INSERT INTO `+insert+` FROM n`, actor.Workspace))
	}
	for name, want := range [2]hubapi.Code{"", hubapi.CodeLimit} {
		name := string(rune('x' + name))
		_, machine := enroll(t, s, name)
		_, service := s.RegisterService(ctx, actor, hubapi.Service{Name: name, Port: 1})
		_, host := s.AddVirtualHost(ctx, actor, hubapi.VirtualHost{Host: name, Service: "api"})
		for _, err := range []error{machine, service, host} {
			if hubapi.CodeOf(err) != want || (err == nil) != (want == "") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	must(s.RegisterService(ctx, actor, hubapi.Service{Name: "api", Port: 2})) // an update adds nothing
}

func TestADeletedMachineCanChangeNothing(t *testing.T) {
	s, _, actor := populated(t)
	must(enroll(t, s, "b"))
	must(s.DeleteMachine(t.Context(), actor, "a"))
	_, err := s.DeleteMachine(t.Context(), actor, "b")
	refused(t, err, "was deleted")
}

func TestOnlyAHubsDatabaseIsOpened(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s, later, _ := populated(t)
	check(t, must(Open(ctx, "sqlite://"+later)).Close())
	must(s.writer.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`))
	check(t, s.Close())
	text, foreign := filepath.Join(dir, "notes"), filepath.Join(dir, "foreign.db")
	check(t, os.WriteFile(text, []byte(strings.Repeat("notes\n", 100)), 0o600))
	db := must(sql.Open("sqlite", foreign))
	must(db.Exec(`CREATE TABLE theirs (x TEXT)`))
	check(t, db.Close())
	for _, path := range []string{text, foreign} {
		check(t, os.Chmod(path, 0o644))
	}
	for path, want := range map[string]string{
		later: "later release", text: "not a database", foreign: "not a hub's", dir: "not a file", "postgres://u:secret@db/hub": `"postgres" databases`,
	} {
		_, err := Own(ctx, path)
		refused(t, err, want)
		_, err = Open(ctx, path)
		refused(t, err, want)
	}
	for _, path := range []string{text, foreign} {
		if must(os.Stat(path)).Mode() != 0o644 {
			t.Errorf("%s was changed", path)
		}
	}
	_, err := Open(ctx, filepath.Join(dir, "missing"))
	refused(t, err, "no hub database")
}

func TestBackupAndRestoreDestroyNothingUnasked(t *testing.T) {
	s, path, actor := populated(t)
	ctx, file := t.Context(), filepath.Join(t.TempDir(), "backup")
	check(t, s.Backup(ctx, file, false))
	refused(t, s.Backup(ctx, file, false), "exists")
	check(t, os.Chmod(file, 0o644))
	check(t, s.Backup(ctx, file, true))
	refused(t, s.Backup(ctx, path, true), "not a backup")
	good := must(os.ReadFile(file))
	restore := func(data []byte, force bool) error {
		_, err := Restore(ctx, path, bytes.NewReader(data), force)
		return err
	}
	refused(t, restore(good, true), "a hub is running")
	must(s.DeleteService(ctx, actor, "api"))
	stale := must(os.ReadFile(path + "-wal"))
	check(t, s.Close())

	before := must(os.ReadFile(path))
	refused(t, restore(good, false), "already a database")
	refused(t, restore(good[:len(good)/2], true), "cut short")
	refused(t, restore(bytes.Replace(good, []byte("api.internal"), []byte("apx.internal"), 1), true), "damaged")
	refused(t, restore(bytes.Replace(good, []byte(`"version":2`), []byte(`"version":999`), 1), true), "later release")
	if !bytes.Equal(before, must(os.ReadFile(path))) {
		t.Fatal("a refused restore changed the database")
	}
	check(t, os.WriteFile(path+"-wal", stale, 0o600)) // as after a crash
	check(t, restore(good, true))
	for _, name := range []string{file, path} {
		if mode := must(os.Stat(name)).Mode(); mode != 0o600 {
			t.Errorf("%s is %v", name, mode)
		}
	}
	s = must(Open(ctx, path))
	defer s.Close()
	if _, ok := must(s.Snapshot(ctx, actor.Workspace)).Resolve("api.internal"); !ok {
		t.Error("the backup did not come back")
	}
}

func TestTheFirstFormatOfBackupStillRestores(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hub.db")
	must(Restore(t.Context(), path, bytes.NewReader(must(os.ReadFile("testdata/backup-1.json"))), false))
	s := must(Open(t.Context(), path))
	defer s.Close()
	must(s.Hub(t.Context()))
	if _, ok := must(s.Snapshot(t.Context(), must(s.Workspace(t.Context(), "default")).ID)).Resolve("api.internal"); !ok {
		t.Error("the virtual host is lost")
	}
}

func FuzzBackup(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/backup-1.json")))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := readBackup(bytes.NewReader(data))
		for _, table := range b.Tables {
			if names := table.Name + strings.Join(table.Columns, ""); err == nil && strings.ContainsAny(names, ` ;"'(-`) {
				t.Errorf("%q would reach a statement", names)
			}
		}
	})
}
