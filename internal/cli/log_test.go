package cli

import (
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"sandboxd/internal/audit"
)

func TestLogPrintsFiltersAndSumsUpRecords(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("SANDBOXD_HOME", home)
	log := audit.New(filepath.Join(home, "state", "log"), "id1", "builder")
	allowed := audit.Record{Host: "a.test", Port: 443, Verdict: audit.Allow, Rule: "*.test", Address: "203.0.113.7"}
	ended := allowed
	ended.Usage = &audit.Usage{BytesSent: 10, BytesReceived: 2000, DurationMS: 1500}
	denied := audit.Record{Host: "b\x1b.test", Port: 22, Detail: "no rule", Fix: "--allow b.test:22"}
	if err := errors.Join(log.Write(allowed), log.Write(ended), log.Write(denied), log.Write(denied), log.Close()); err != nil {
		t.Fatal(err)
	}
	run := func(args string) (lines []string, err error) {
		var stdout strings.Builder
		root := newRoot(&output{stdout: &stdout, stderr: io.Discard})
		root.SetArgs(strings.Fields("log " + args))
		err = root.ExecuteContext(t.Context())
		for line := range strings.Lines(stdout.String()) {
			if strings.Contains(args, "--json") && !json.Valid([]byte(line)) {
				t.Errorf("%s printed %q", args, line)
			}
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
		return lines, err
	}
	for args, want := range map[string][]string{
		"--agent builder --since 1h": {
			"builder allow a.test:443 rule *.test, at 203.0.113.7",
			"builder end a.test:443 sent 10B, received 2kB in 1.5s",
			`builder deny b\x1b.test:22 no rule; to allow it: --allow b.test:22`,
			"1 more: no rule",
		},
		"--denied --json":  {`"kind":"decision"`, `"kind":"repeat"`},
		"--agent other":    {},
		"--summary":        {"HOST ALLOWED FAILED DENIED SENT RECEIVED", `b\x1b.test 0 0 2 0B 0B`, "a.test 1 0 0 10B 2kB"},
		"--summary --json": {`{"host":"a.test","allowed":1,"failed":0,"denied":0,"bytes_sent":10,"bytes_received":2000}`},
	} {
		got, err := run(args)
		if err != nil || len(got) != len(want) {
			t.Errorf("%s printed %q, %v", args, got, err)
			continue
		}
		for i := range want {
			if !strings.Contains(got[i], want[i]) {
				t.Errorf("%s printed %q, want %q", args, got[i], want[i])
			}
		}
	}
	if _, err := run("--since 10"); err == nil || !strings.Contains(err.Error(), "unit") {
		t.Errorf("a duration with no unit gave %v", err)
	}
}
