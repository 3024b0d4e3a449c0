package schedule

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"sandboxd/internal/dirs"
	"sandboxd/internal/localapi"
)

const (
	formatVersion = 1
	suffix        = ".json"
)

// record is one schedule's file.
type record struct {
	Version int          `json:"v"`
	ID      string       `json:"id"`
	Job     localapi.Job `json:"job"`
	Paused  bool         `json:"paused,omitempty"`
	Since   time.Time    `json:"since"` // no time up to this one is owed a run
	Skipped time.Time    `json:"skipped,omitzero"`
	Runs    []run        `json:"runs,omitempty"` // oldest first
}

// run is stored before its agent is started.
type run struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Started bool      `json:"started,omitempty"`
	Failure string    `json:"failure,omitempty"`
	Hint    string    `json:"hint,omitempty"`
}

// entry is a schedule in memory.
type entry struct {
	record
	times    times
	problem  error // if set, it can only be listed and deleted
	starting bool  // this process is starting its last run
}

func (e *entry) agentName(r run) string { return fmt.Sprintf("%s-%.6s", e.Job.Name, r.ID) }

func (s *Scheduler) path(name string) string { return filepath.Join(s.folder, name+suffix) }

// load lets no damaged file hide another.
func (s *Scheduler) load() error {
	files, err := os.ReadDir(s.folder)
	if os.IsNotExist(err) {
		return nil
	}
	for _, f := range files {
		name, ok := strings.CutSuffix(f.Name(), suffix)
		if !ok {
			continue
		}
		e := new(entry)
		if err := e.read(s.path(name)); err != nil {
			e = &entry{record: record{ID: name}, problem: fmt.Errorf("%s cannot be used: %w", s.path(name), err)}
		}
		e.Job.Name, s.entries[name] = name, e
	}
	return dirs.StateError(err)
}

func (e *entry) read(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	switch err = json.Unmarshal(data, &e.record); {
	case e.Version > formatVersion:
		return errors.New("a newer sandboxd wrote it")
	case err != nil:
		return err
	case e.Version < 1:
		return errors.New("it has no version")
	}
	e.times, err = parseTimes(e.Job.Cron, e.Job.Timezone)
	return err
}

func (s *Scheduler) save(r record) error {
	data, err := json.Marshal(r)
	if err == nil {
		err = os.MkdirAll(s.folder, 0o700)
	}
	if err == nil {
		err = renameio.WriteFile(s.path(r.Job.Name), data, 0o600, renameio.WithTempDir(s.folder))
	}
	return dirs.StateError(err)
}
