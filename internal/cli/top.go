package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"sandboxd/internal/daemon"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/top"
)

func newTop(out *output) *cobra.Command {
	return ownerOnly(&cobra.Command{
		Use:   "top",
		Short: "Watch the agents of every machine, with traffic, denials and questions",
		Long: "Watch the agents of every machine, with this one's traffic, denials and questions.\n" +
			"The arrows move, Enter attaches, a approves, r rejects, s stops and q quits.",
		Example: "  sandboxd top",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if out.json {
				return hint.Wrap(usage(errors.New("top has no JSON output")), "use 'sandboxd discover --json'")
			}
			d, err := dirs.Find()
			if err != nil {
				return err
			}
			s, err := daemon.Connect()
			if err != nil {
				return err
			}
			return top.Dashboard{Dirs: d, Session: s, In: os.Stdin, Out: os.Stdout}.Run(cmd.Context())
		},
	})
}
