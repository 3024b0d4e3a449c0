package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sandboxd/internal/daemon"
	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
)

func newSchedule(out *output) *cobra.Command {
	change := func(verb, short string, request localapi.Change[localapi.Target, localapi.Schedule], say func(localapi.Schedule)) *cobra.Command {
		return scheduleCommand(verb+" NAME", short, verb+" nightly", func(ctx context.Context, s daemon.Session, args []string) error {
			changed, err := request.Do(ctx, s.Client, localapi.Target{Target: args[0]})
			if err != nil {
				return err
			}
			return result(out, changed, func() { say(changed) })
		})
	}
	return group("schedule", "Start agents at set times",
		newScheduleCreate(out), newScheduleList(out),
		change("run", "Start a schedule's command now", localapi.RunSchedule, func(s localapi.Schedule) {
			out.printf("started %s; see it with 'sandboxd agent attach %[1]s'", s.Last.Agent)
		}),
		change("pause", "Start no more runs until it is resumed", localapi.PauseSchedule, func(s localapi.Schedule) {
			out.printf("paused %s", s.Name)
		}),
		change("resume", "Go on with a paused schedule, from its next time", localapi.ResumeSchedule, func(s localapi.Schedule) {
			out.printf("resumed %s; its next run is at %s", s.Name, runTime(s.Next))
		}),
		change("delete", "Delete a schedule, and keep its agents", localapi.DeleteSchedule, func(s localapi.Schedule) {
			out.printf("deleted %s", s.Name)
		}),
	)
}

func scheduleCommand(use, short, example string, do func(context.Context, daemon.Session, []string) error) *cobra.Command {
	cmd := agentCommand(use, short, "", do)
	cmd.Example = "  sandboxd schedule " + example
	return cmd
}

func newScheduleCreate(out *output) *cobra.Command {
	var flags policyFlags
	var r localapi.NewSchedule
	cmd := scheduleCommand("create NAME --cron EXPR [--timezone Z] [FLAGS] -- COMMAND...", "Start a command as an agent, at the times of a cron expression",
		"create nightly --cron '30 2 * * *' --timeout 1h -- make test", nil)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := daemon.Connect()
		if err == nil {
			_, r.Dir, err = whereabouts()
		}
		if err != nil {
			return err
		}
		umask := syscall.Umask(0)
		syscall.Umask(umask)
		r.Name, r.Command, r.Files, r.Umask = args[0], args[1:], flags.files, &umask
		for _, flag := range flags.flags {
			r.Flags = append(r.Flags, flag.Name+"="+flag.Value)
		}
		for _, v := range os.Environ() {
			name, _, _ := strings.Cut(v, "=")
			r.Exported = append(r.Exported, name)
		}
		made, err := localapi.CreateSchedule.Do(cmd.Context(), s.Client, r)
		if err != nil {
			return err
		}
		for _, notice := range made.Notices {
			out.warn("%s", notice)
		}
		out.notice("runs need the daemon; 'sandboxd daemon install' has it start at boot")
		return result(out, made, func() { out.printf("created %s; its first run is at %s", made.Name, runTime(made.Next)) })
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
			return hint.Wrap(errors.New("a schedule needs one name before --, and a command after it"),
				"put the cron expression in quotes, as in:%s", cmd.Example[1:])
		}
		return nil
	}
	cmd.DisableFlagsInUseLine = true
	cmd.Flags().StringVar(&r.Cron, "cron", "", "when to run: an `expression` of minute, hour, day, month and weekday, or one such as @daily")
	cmd.Flags().StringVar(&r.Timezone, "timezone", "", "the `zone` of those times, such as Europe/Berlin (default: this machine's)")
	_ = cmd.MarkFlagRequired("cron") // it exists
	flags.register(cmd.Flags())
	return cmd
}

func newScheduleList(out *output) *cobra.Command {
	return scheduleCommand("list", "List the schedules, with their next and last runs", "list", func(ctx context.Context, s daemon.Session, _ []string) error {
		list, err := localapi.ListSchedules.Do(ctx, s.Client, localapi.Nothing{})
		if err != nil {
			return err
		}
		return result(out, list, func() { printSchedules(out, list) })
	})
}

func printSchedules(out *output, list []localapi.Schedule) {
	if len(list) == 0 {
		out.notice("there are no schedules; see 'sandboxd schedule create --help'")
		return
	}
	rows := [][]string{{"NAME", "CRON", "ZONE", "NEXT", "LAST", "RESULT", "AGENT"}}
	var notes []string
	for _, s := range list {
		next, last := runTime(s.Next), localapi.ScheduledRun{Status: "-"}
		if s.Paused {
			next = "paused"
		}
		if s.Last != nil {
			last = *s.Last
		}
		rows = append(rows, []string{
			s.Name, s.Cron, cmp.Or(s.Timezone, "local"), next, runTime(last.Time),
			statusText(localapi.Agent{Status: last.Status, ExitCode: last.ExitCode}), cmp.Or(last.Agent, "-"),
		})
		if why := cmp.Or(s.Problem, last.Failure); why != "" {
			notes = append(notes, strings.Split(s.Name+": "+why, "\n")...)
		}
		if last.Hint != "" {
			notes = append(notes, "  hint: "+last.Hint)
		}
		if !s.Skipped.IsZero() {
			notes = append(notes, fmt.Sprintf("%s: skipped at %s, as its last run had not ended", s.Name, runTime(s.Skipped)))
		}
	}
	out.table(rows)
	for _, note := range notes {
		out.printf("%s", note)
	}
}

// runTime is in the user's own zone.
func runTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format("2006-01-02 15:04 MST")
}
