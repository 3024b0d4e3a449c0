package cli

import (
	"context"
	"net"

	"github.com/spf13/cobra"

	"sandboxd/internal/dirs"
	"sandboxd/internal/remote"
	"sandboxd/internal/serving"
	"sandboxd/internal/transfer"
	"sandboxd/internal/written"
)

func newScp(out *output) *cobra.Command {
	var job transfer.Job
	cmd := scoped(&cobra.Command{
		Use:   "scp [-r] SOURCE... TARGET",
		Short: "Copy files to, from and between machines",
		Long: "Copy files to, from and between machines. A remote path is MACHINE:PATH, and starts at that machine's workspace root.\n" +
			"Permission bits and times are kept. Run it again to finish: it skips what is complete and resumes a large file.",
		Example: "  sandboxd scp -r results gpu-worker:archive/\n  sandboxd scp 'gpu-worker:logs/*.txt' .",
		Args:    cobra.MatchAll(cobra.MinimumNArgs(2), func(_ *cobra.Command, args []string) error { return job.Parse(args) }),
	}, func(ctx context.Context, s scope, _ []string) error {
		d, err := dirs.Find()
		if err != nil {
			return err
		}
		job.Host, job.Written = transfer.HostOf(d), written.Open(d.Written())
		job.Dial = func(ctx context.Context, machine, purpose string) (net.Conn, error) {
			return remote.Stream.Open(ctx, s.client, remote.Call{Machine: machine, Workspace: s.workspace, Kind: serving.Files, Purpose: purpose})
		}
		report := newCopyReport(out, job.DryRun)
		job.OnEvent, job.OnProgress = report.event, report.progress
		return report.finish(transfer.Copy(ctx, job))
	})
	flags := cmd.Flags()
	flags.BoolVarP(&job.Recursive, "recursive", "r", false, "copy folders")
	flags.BoolVarP(&job.DryRun, "dry-run", "n", false, "list what would be copied, and write nothing")
	flags.BoolVar(&job.Force, "force", false, "also write git's hooks and config, and replace editor and agent config")
	flags.BoolP("preserve", "p", false, "accepted as in scp; permission bits and times are always kept")
	return cmd
}
