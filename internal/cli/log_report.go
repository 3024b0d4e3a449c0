package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/audit"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/sandbox"
)

// reportFlags turn the summary by host into a report of runs too.
type reportFlags struct {
	from, to time.Time
	by       audit.Grouping
	given    bool
}

func (f *reportFlags) register(cmd *cobra.Command) {
	cmd.Flags().Func("by", "with --summary, report runs, run time, connections, denials and bytes by `agent|host|day`", func(text string) (err error) {
		f.by, err = audit.ParseGrouping(text)
		f.given = true
		return err
	})
	moment := func(name, help string, into *time.Time, parse func(string, time.Time) (time.Time, error)) {
		cmd.Flags().Func(name, help, func(text string) (err error) {
			*into, err = parse(text, time.Now())
			f.given = true
			return err
		})
	}
	moment("from", "start that report at this `time`, written as for --since", &f.from, audit.ParseSince)
	moment("to", "end it at this `time`, or with this date", &f.to, audit.ParseUntil)
	cmd.MarkFlagsMutuallyExclusive("from", "since")
}

// apply checks the flags, and starts the filter at --from.
func (f *reportFlags) apply(filter *audit.Filter, summary bool) error {
	if !f.from.IsZero() {
		filter.Since = f.from
	}
	switch {
	case !f.given:
	case !summary:
		return usage(hint.Wrap(errors.New("--by, --from and --to are for a summary"), "add --summary, or use --since"))
	case !f.to.IsZero() && !f.to.After(filter.Since):
		return usage(hint.Wrap(errors.New("the period ends before it starts"), "give --from the earlier time, as in --from 7d --to 1d"))
	case sandbox.Within():
		return hint.Wrap(errors.New("a sandbox cannot read the record of runs"), "use --summary alone, or with --since")
	}
	return nil
}

func (f *reportFlags) print(ctx context.Context, out *output, source audit.Source, filter audit.Filter) error {
	d, err := dirs.Find()
	if err != nil {
		return err
	}
	runs, err := agent.Runs(d)
	if err != nil {
		return err
	}
	report := audit.Report{Filter: filter, To: f.to, By: cmp.Or(f.by, audit.ByAgent)}
	totals, err := report.Rows(ctx, source, runs)
	if err != nil {
		return err
	}
	return result(out, totals, func() {
		if len(totals) == 0 {
			out.notice("no runs or connections match")
			return
		}
		rows := [][]string{{strings.ToUpper(string(report.By)), "RUNS", "RUN TIME", "CONNECTIONS", "DENIALS", "SENT", "RECEIVED"}}
		for _, t := range totals {
			took := time.Duration(t.RunTimeMS) * time.Millisecond
			if took > time.Minute {
				took = took.Round(time.Second)
			}
			rows = append(rows, []string{t.Key, fmt.Sprint(t.Runs), took.String(), fmt.Sprint(t.Connections), fmt.Sprint(t.Denials),
				byteSize(t.BytesSent), byteSize(t.BytesReceived)})
		}
		out.table(rows)
	})
}
