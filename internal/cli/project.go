package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sandboxd/internal/project"
	"sandboxd/policy"
)

func newPolicyInit(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "init",
		Short:   "Propose a sandboxd.toml from what the project holds",
		Example: "  sandboxd policy init",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			d, dir, err := whereabouts()
			if err != nil {
				return err
			}
			p, err := project.Init(d, dir)
			if err != nil {
				return err
			}
			defer out.notice("wrote %s; read it, then run 'sandboxd policy trust'", p.Path)
			return result(out, p, func() { fmt.Fprint(out.stdout, p.Text) })
		},
	}
}

func newPolicyTrust(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "trust [FILE]",
		Short: "Accept the project's sandboxd.toml, or another file, as it is now",
		Long: "An agent can write the project's folder, so a policy file there counts only as it was when you\n" +
			"trusted it. This records what the file says and where its paths lead, and prints what changed.\n" +
			"If the file is gone, it is forgotten.",
		Example: "  sandboxd policy trust\n  sandboxd policy trust ci/policy.toml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			d, dir, err := whereabouts()
			if err != nil {
				return err
			}
			t, err := project.Trust(d, dir, append(args, "")[0])
			if err != nil {
				return err
			}
			return result(out, t, func() {
				if t.Gone {
					out.printf("forgot %s, which is gone", t.Path)
				} else {
					out.printf("trusted %s", t.Path)
				}
				for _, line := range t.Changes {
					out.printf("  %s", line)
				}
			})
		},
	}
}

func newPolicyPresets(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "presets",
		Short:   "List the presets, and mark the hosts that accept uploads",
		Example: "  sandboxd policy presets",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			d, dir, err := whereabouts()
			if err != nil {
				return err
			}
			presets, err := project.Presets(d, dir)
			if err != nil {
				return err
			}
			return result(out, presets, func() {
				for _, p := range presets {
					printPreset(out, p)
				}
				out.printf("Anyone can receive data at a host that accepts uploads, so allowing it gives an agent a way out.")
			})
		},
	}
}

func printPreset(out *output, p project.PresetInfo) {
	out.printf("%s: %s", p.Name, p.Description)
	if p.File != "" {
		out.printf("  from %s", p.File)
	}
	if p.Error != "" {
		out.printf("  unavailable: %s", p.Error)
	}
	for _, h := range p.Hosts {
		line := h.Rule
		if h.Kind != policy.Allow {
			line += " (" + string(h.Kind) + ")"
		}
		if h.Uploads {
			line += "  ⚠ accepts uploads"
		}
		out.printf("  %s", line)
	}
	for _, e := range p.Settings {
		out.printf("  %s = %s", e.Key, e.Value)
	}
	out.printf("")
}
