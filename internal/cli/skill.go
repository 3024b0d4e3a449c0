package cli

import (
	_ "embed"
	"fmt"

	"github.com/spf13/cobra"
)

//go:embed skill.md
var skill string

func newSkill(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "skill",
		Short:   "Print the guide for agents that run in a sandbox",
		Example: "  sandboxd skill > .claude/skills/sandboxd/SKILL.md",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return result(out, struct {
				Text string `json:"text"`
			}{skill}, func() { fmt.Fprint(out.stdout, skill) })
		},
	}
}
