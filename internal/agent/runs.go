package agent

import (
	"time"

	"sandboxd/internal/audit"
	"sandboxd/internal/dirs"
)

// noteRun records that the command starts or has ended. A run does not fail for want of that.
func (s *Supervisor) noteRun(ended time.Time) {
	r := s.Record()
	_ = audit.NoteRun(s.config.Source.Dirs.Runs(), audit.Run{AgentID: r.ID, Agent: r.Name, Started: r.Started, Ended: ended})
}

// Runs returns the runs on record, by id. One that goes on ends now.
func Runs(d dirs.Dirs) (map[string]audit.Run, error) {
	live, err := Live(d)
	if err != nil {
		return nil, err
	}
	runs, err := audit.ReadRuns(d.Runs())
	if err != nil {
		return nil, err
	}
	for _, e := range live {
		if runs[e.ID].Ended.IsZero() {
			runs[e.ID] = audit.Run{AgentID: e.ID, Agent: e.Name, Started: e.Started, Ended: time.Now()}
		}
	}
	return runs, nil
}
