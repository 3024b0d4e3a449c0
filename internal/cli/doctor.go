package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sandboxd/internal/dirs"
	"sandboxd/internal/doctor"
)

func newDoctor(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Try each thing that a sandbox needs of this machine, and say how to mend what fails",
		Example: "  sandboxd doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := dirs.Find()
			if err != nil {
				return err
			}
			checks := doctor.Run(cmd.Context(), d)
			err = result(out, checks, func() {
				for _, c := range checks {
					out.printf("%-4s  %-22s  %s", c.Status, c.Name, c.Detail)
					if c.Fix != "" {
						for line := range strings.SplitSeq("      fix: "+c.Fix, "\n") {
							out.printf("%s", line)
						}
					}
				}
			})
			if err == nil && slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Status == doctor.Failure }) {
				return exitError{status: statusFailed}
			}
			return err
		},
	}
}

func newDoctorProbe() *cobra.Command {
	return &cobra.Command{
		Use:    doctor.ProbeCommand + " PORT",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(_ *cobra.Command, args []string) error { return doctor.Probe(args[0]) },
	}
}
