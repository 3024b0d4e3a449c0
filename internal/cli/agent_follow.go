package cli

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sandboxd/internal/daemon"
	"sandboxd/internal/localapi"
	"sandboxd/internal/printable"
)

// followPause keeps a follower well under a sandbox's limit on requests.
const followPause = 50 * time.Millisecond

func addFollow(out *output, read *cobra.Command) {
	var r localapi.After
	flags := read.Flags()
	flags.BoolVarP(&r.Wait, "follow", "f", false, "print its output as plain text, as it is written, until it ends")
	flags.StringVar(&r.Cursor, "after", "", "print the output after this `cursor`, from an earlier read; 0 is the start")
	for _, flag := range []string{"follow", "after"} {
		read.MarkFlagsMutuallyExclusive(flag, "lines")
		read.MarkFlagsMutuallyExclusive(flag, "archived")
	}
	instead(read, func() bool { return r.Wait || flags.Changed("after") }, func(ctx context.Context, s daemon.Session, args []string) error {
		a, err := localapi.GetAgent.Do(ctx, s.Client, localapi.Target{Target: args[0]})
		if err != nil {
			return err
		}
		r.Target = a.ID // which no renaming changes
		return followOutput(ctx, out, s, r)
	})
}

func followOutput(ctx context.Context, out *output, s daemon.Session, r localapi.After) error {
	for first := true; ; first = false {
		got, err := localapi.AgentOutput.Do(ctx, s.Client, r)
		if err == nil {
			err = printOutput(out, got)
		}
		if err == nil {
			r.Cursor = got.Cursor
		}
		if err == nil && r.Wait && !got.Ended {
			time.Sleep(followPause)
			continue
		}
		if !out.json && (err == nil || !first) {
			out.notice("to go on from here: --after %s", r.Cursor)
		}
		return err
	}
}

func printOutput(out *output, got localapi.Output) error {
	cells := strings.Split(got.Text, "\t")
	for i, cell := range cells {
		cells[i] = printable.Lines(cell)
	}
	if got.Text = strings.Join(cells, "\t"); out.json {
		return jsonLine(out, resultLine[localapi.Output]{Type: "output", OK: true, Data: got})
	}
	if got.Gap {
		out.warn("there is a gap here: some output is no longer kept")
	}
	_, err := io.WriteString(out.stdout, got.Text)
	return err
}
