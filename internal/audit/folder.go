package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// logFile is what a file's name tells: START.AGENT_ID.VERDICT.ndjson, where
// START, in Unix nanoseconds, is no later than the file's first record.
type logFile struct {
	name    string
	start   time.Time
	owner   string // the agent's id, escaped
	verdict Verdict
}

func fileName(start time.Time, agentID string, verdict Verdict) string {
	return fmt.Sprintf("%019d.%s.%s.ndjson", start.UnixNano(), url.PathEscape(agentID), verdict)
}

func parseFileName(name string) (logFile, bool) {
	parts := strings.Split(name, ".")
	if len(parts) < 4 || parts[len(parts)-1] != "ndjson" {
		return logFile{}, false
	}
	nanos, err := strconv.ParseInt(parts[0], 10, 64)
	verdict := Verdict(parts[len(parts)-2])
	return logFile{name, time.Unix(0, nanos), strings.Join(parts[1:len(parts)-2], "."), verdict}, err == nil && (verdict == Allow || verdict == Deny)
}

// listFiles returns the log's files, oldest first. A missing folder has none.
func listFiles(dir string) ([]logFile, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []logFile
	for _, entry := range entries {
		if file, ok := parseFileName(entry.Name()); ok && entry.Type().IsRegular() {
			files = append(files, file)
		}
	}
	return files, nil
}
