package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/audit"
	"sandboxd/internal/dirs"
	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
	"sandboxd/internal/printable"
	"sandboxd/internal/sandbox"
	"sandboxd/internal/serving"
)

func newLog(out *output) *cobra.Command {
	var (
		filter          audit.Filter
		follow, summary bool
		report          reportFlags
	)
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show the connections that sandboxes made, and those they were denied",
		Example: "  sandboxd log --denied --since 10m\n" +
			"  sandboxd log --agent builder --follow\n" +
			"  sandboxd log --summary",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := report.apply(&filter, summary); err != nil {
				return err
			}
			show := func(source audit.Source) error {
				if report.given {
					return report.print(cmd.Context(), out, source, filter)
				} else if summary {
					return printLogSummary(cmd.Context(), out, source)
				}
				return printLog(cmd.Context(), out, source, follow)
			}
			if sandbox.Within() {
				if err := checkOwnLog(cmd.Context(), filter.Agent); err != nil {
					return err
				}
				return show(agent.OwnLog{Filter: filter})
			}
			d, err := dirs.Find()
			if err != nil {
				return err
			}
			filter.ID = agent.IDOf(d, filter.Agent)
			reader := audit.NewReader(d.Log(), filter)
			err = show(reader)
			if n := reader.Skipped(); n > 0 {
				out.warn("lines skipped in %s, damaged or from a later release: %d", d.Log(), n)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&filter.Denied, "denied", false, "only denials")
	flags.StringVar(&filter.Agent, "agent", "", "only the agent with this `name` or id")
	flags.Func("since", "only records from the last `duration` (90s, 2h, 7d), or from a date or RFC 3339 time on",
		func(value string) (err error) {
			filter.Since, err = audit.ParseSince(value, time.Now())
			return err
		})
	flags.BoolVarP(&follow, "follow", "f", false, "keep printing records as they are written")
	flags.BoolVar(&summary, "summary", false, "print counts and bytes by host")
	report.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("follow", "summary")
	return cmd
}

// checkOwnLog refuses, inside a sandbox, an --agent that means another.
func checkOwnLog(ctx context.Context, target string) error {
	if target == "" || target == "self" || target == "." {
		return nil
	}
	self, err := agent.Own().Identity(ctx)
	if err != nil || target == self.ID || target == self.Name {
		return err
	}
	return hint.Wrap(fmt.Errorf("this is the sandbox %s, which can read only its own records", self.Name),
		"leave out --agent, or ask the owner to run this outside the sandbox")
}

const noRecords = "no connections in the log match"

func printLog(ctx context.Context, out *output, reader audit.Source, follow bool) error {
	w := bufio.NewWriterSize(out.stdout, 64<<10)
	empty := true
	emit := func(e *audit.Entry) error {
		line := e.Line
		if !out.json {
			line = describeRecord(&e.Record)
		}
		empty = false
		_, err := fmt.Fprintln(w, printable.Line(line))
		return err
	}
	if follow {
		return reader.Follow(ctx, emit, w.Flush)
	}
	err := errors.Join(reader.Read(ctx, emit), w.Flush())
	if err == nil && empty && !out.json {
		out.notice(noRecords)
	}
	return err
}

func describeRecord(r *audit.Record) string {
	event, text := string(r.Verdict), cmp.Or(r.Detail, r.Reason)
	switch {
	case r.Kind == audit.End:
		event = "end"
		text = fmt.Sprintf("sent %s, received %s in %s", byteSize(r.BytesSent), byteSize(r.BytesReceived),
			time.Duration(r.DurationMS)*time.Millisecond)
		if slices.Contains(serving.Kinds(), serving.Kind(r.Route)) {
			text += "; " + r.Detail
		}
	case r.Kind == audit.Request:
		event, text = "http", r.Method+" "+r.Path
		if r.Status != 0 {
			text += " " + strconv.Itoa(r.Status)
		}
		if r.Secret != "" {
			text += ", with the secret " + r.Secret
		}
	case r.Kind == audit.Repeat:
		text = fmt.Sprintf("%d more: %s", r.Count, text)
	case r.Verdict == audit.Allow && r.Rule != "":
		text = "rule " + r.Rule
		if r.Address != "" {
			text += ", at " + r.Address
		}
		if r.Via != "" {
			text += ", via " + r.Via
		}
	}
	if r.Error != "" && r.Kind == audit.End {
		text += "; " + r.Error
	} else if r.Error != "" {
		text += "; failed: " + r.Error
	}
	text += gate.Advice(r.Fix, r.Command)
	return fmt.Sprintf("%s  %s  %-5s  %s  %s", r.Time.Local().Format(time.DateTime), cmp.Or(r.Agent, r.AgentID),
		event, net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))), text)
}

func printLogSummary(ctx context.Context, out *output, reader audit.Source) error {
	totals, err := audit.Summary(ctx, reader)
	if err != nil {
		return err
	}
	return result(out, totals, func() {
		if len(totals) == 0 {
			out.notice(noRecords)
			return
		}
		printHostTotals(out, totals)
	})
}

func printHostTotals(out *output, totals []audit.HostTotal) {
	rows := [][]string{{"HOST", "ALLOWED", "FAILED", "DENIED", "SENT", "RECEIVED"}}
	for _, t := range totals {
		rows = append(rows, []string{t.Host, fmt.Sprint(t.Allowed), fmt.Sprint(t.Failed), fmt.Sprint(t.Denied),
			byteSize(t.BytesSent), byteSize(t.BytesReceived)})
	}
	out.table(rows)
}

func byteSize(n int64) string { return units.HumanSize(float64(n)) }
