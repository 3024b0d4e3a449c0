package localapi

import "time"

// The requests about schedules, which only the owner may make.
const (
	CreateSchedule Change[NewSchedule, Schedule] = "schedules/create"
	ListSchedules  Call[Nothing, []Schedule]     = "schedules/list"
	RunSchedule    Change[Target, Schedule]      = "schedules/run"
	PauseSchedule  Change[Target, Schedule]      = "schedules/pause"
	ResumeSchedule Change[Target, Schedule]      = "schedules/resume"
	DeleteSchedule Change[Target, Schedule]      = "schedules/delete"
)

// Job is what a schedule starts, and when. It is stored as it is.
type Job struct {
	Name     string `json:"name"`
	Cron     string `json:"cron"`
	Timezone string `json:"timezone,omitempty"` // the machine's if empty
	Command  Words  `json:"command"`
	Dir      string `json:"dir"`
	Umask    *int   `json:"umask,omitempty"`
	Flags    Words  `json:"flags,omitempty"`
	Files    Words  `json:"policy_files,omitempty"` // paths, read at each start
}

// NewSchedule asks for a schedule.
type NewSchedule struct {
	Job
	// Exported names the caller's variables, so that it can be told which the runs will miss.
	Exported Words `json:"exported,omitempty"`
}

// Schedule is a job and how it has fared.
type Schedule struct {
	Job
	Paused  bool          `json:"paused"`
	Next    time.Time     `json:"next,omitzero"`
	Last    *ScheduledRun `json:"last,omitempty"`
	Skipped time.Time     `json:"skipped,omitzero"`  // when it was last due while Last still ran
	Problem string        `json:"problem,omitempty"` // why it cannot run at all
	Notices []string      `json:"notices,omitempty"`
}

// ScheduledRun is one start of a job.
type ScheduledRun struct {
	Time     time.Time `json:"time"`
	ID       string    `json:"id"`
	Agent    string    `json:"agent"`
	Status   string    `json:"status"` // "running", "exited", "failed" or "deleted"
	ExitCode *int      `json:"exit_code,omitempty"`
	Failure  string    `json:"failure,omitempty"`
	Hint     string    `json:"hint,omitempty"`
}
