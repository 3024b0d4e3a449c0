package localapi

import "time"

// DaemonStatus describes the daemon.
const DaemonStatus Call[Nothing, Daemon] = "daemon/status"

// Daemon is a running daemon.
type Daemon struct {
	PID     int       `json:"pid"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Socket  string    `json:"socket"`
	// Parts has a line for people about each thing that the daemon does.
	Parts map[string]string `json:"parts"`
}
