package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/project"
	"sandboxd/policy"
)

// scopeFlags choose what a change applies to.
type scopeFlags struct {
	global         bool
	agent, project string
}

func (f *scopeFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.global, "global", false, "for every project")
	cmd.Flags().StringVar(&f.project, "project", ".", "for the project that this `folder` is in")
	cmd.Flags().StringVar(&f.agent, "agent", "", "for the running sandbox with this `name` or id only, until it ends")
	cmd.MarkFlagsMutuallyExclusive("global", "project", "agent")
}

func (f *scopeFlags) scope(cmd *cobra.Command) (scope agent.Scope, err error) {
	if scope.Dirs, err = dirs.Find(); err != nil {
		return scope, err
	}
	if f.global {
		scope.Project = project.Global
		return scope, nil
	}
	if cmd.Flags().Changed("agent") { // an empty one must not come to mean the whole project
		entry, err := agent.Find(scope.Dirs, f.agent)
		scope.Agent = &entry
		return scope, err
	}
	if info, err := os.Stat(f.project); err != nil || !info.IsDir() {
		return scope, hint.Wrap(fmt.Errorf("%q is not a folder", f.project), "give --project the project's folder")
	}
	dir, err := filepath.Abs(f.project)
	if err == nil {
		scope.Project, err = project.Root(scope.Dirs, dir)
	}
	return scope, err
}

// changed is the result of policy allow, deny, remove and reload.
type changed struct {
	Rules     []string      `json:"rules,omitempty"`
	Scope     string        `json:"scope"`
	Sandboxes []agent.Reach `json:"sandboxes"`
}

type edit func(agent.Scope, context.Context, []policy.Rule) ([]agent.Reach, error)

// editCommand completes a command that takes rules and a scope.
func editCommand(out *output, cmd *cobra.Command, verb string, kind func() policy.Kind, apply edit) *cobra.Command {
	var flags scopeFlags
	flags.register(cmd)
	cmd.Args, cmd.DisableFlagsInUseLine = cobra.MinimumNArgs(1), true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var rules []policy.Rule
		for _, arg := range args {
			some, err := policy.ParseRules(kind(), arg, policy.Origin{Source: cmd.CommandPath()})
			if err != nil {
				return usage(err)
			}
			rules = append(rules, some...)
		}
		scope, err := flags.scope(cmd)
		if err != nil {
			return err
		}
		warnOf(out, policy.Compile(rules))
		c := changed{Scope: scope.String()}
		if c.Sandboxes, err = apply(scope, cmd.Context(), rules); err != nil {
			return err
		}
		for _, r := range rules {
			c.Rules = append(c.Rules, r.String())
		}
		if len(c.Sandboxes) == 0 { // or they have said it
			warnOfNextRun(out, scope, rules)
		}
		return printChange(out, c, c.Sandboxes, fmt.Sprintf("%s %s for %s", verb, strings.Join(c.Rules, ", "), scope))
	}
	return ownerOnly(cmd)
}

func warnOfNextRun(out *output, scope agent.Scope, rules []policy.Rule) {
	reasons, err := scope.Overridden(rules)
	if err != nil {
		out.warn("warning: the project's policy does not load: %v", err)
	}
	for _, reason := range reasons {
		out.warn("warning: deny beats allow, and %s", reason)
	}
}

func newPolicyAllow(out *output) *cobra.Command {
	var private, virtual bool
	cmd := &cobra.Command{
		Use:   "allow [FLAGS] RULE...",
		Short: "Allow hosts for this project, in running sandboxes too",
		Long:  "Allow hosts for this project, in running sandboxes too. The rules are stored outside the project.",
		Example: "  sandboxd policy allow example.com '*.example.org'\n" +
			"  sandboxd policy allow --private db.corp.example:5432\n" +
			"  sandboxd policy allow --agent builder example.com",
	}
	cmd.Flags().BoolVar(&private, "private", false, "let the names resolve to private or loopback addresses, as --allow-private does")
	cmd.Flags().BoolVar(&virtual, "virtual", false, "allow them as virtual hosts, as --allow-virtual does")
	cmd.MarkFlagsMutuallyExclusive("private", "virtual")
	return editCommand(out, cmd, "allowed", func() policy.Kind {
		switch {
		case private:
			return policy.AllowPrivate
		case virtual:
			return policy.AllowVirtual
		}
		return policy.Allow
	}, agent.Scope.Add)
}

func newPolicyDeny(out *output) *cobra.Command {
	return editCommand(out, &cobra.Command{
		Use:     "deny [FLAGS] RULE...",
		Short:   "Deny hosts for this project, and close running sandboxes' connections to them",
		Example: "  sandboxd policy deny gist.github.com\n  sandboxd policy deny --global 10.0.0.0/8",
	}, "denied", func() policy.Kind { return policy.Deny }, agent.Scope.Add)
}

func newPolicyRemove(out *output) *cobra.Command {
	return editCommand(out, &cobra.Command{
		Use:     "remove [FLAGS] RULE...",
		Short:   "Take back rules that 'policy allow', 'policy deny' or an answer added",
		Example: "  sandboxd policy remove example.com",
	}, "removed", func() policy.Kind { return policy.Deny }, agent.Scope.Remove) // the kind is not compared
}

func newPolicyReload(out *output) *cobra.Command {
	return ownerOnly(&cobra.Command{
		Use:     "reload",
		Short:   "Make running sandboxes read the rules of your user policy and presets again",
		Example: "  sandboxd policy reload",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := dirs.Find()
			if err != nil {
				return err
			}
			scope := agent.Scope{Dirs: d, Project: project.Global}
			reached, err := scope.Reload(cmd.Context())
			if err != nil {
				return err
			}
			return printChange(out, changed{Scope: scope.String(), Sandboxes: reached}, reached, "reloading the rules")
		},
	})
}

// printChange says which sandboxes a change reached, and fails if one refused it.
func printChange[T any](out *output, data T, reached []agent.Reach, headline string) error {
	var failures []error
	for _, r := range reached {
		if r.State == agent.Failed {
			failures = append(failures, fmt.Errorf("%s did not take the change: %s", r.Name, r.Why))
		}
		for _, reason := range r.StillDenied {
			out.warn("warning: in %s, %s", r.Name, reason)
		}
	}
	text := func() {
		out.printf("%s", headline)
		for _, r := range slices.DeleteFunc(slices.Clone(reached), func(r agent.Reach) bool { return r.State == agent.Failed }) {
			out.printf("  %s: %s", r.Name, describeReach(r))
		}
		if reached != nil && len(reached) == 0 {
			out.printf("  no running sandbox is affected")
		}
	}
	if len(failures) == 0 {
		return result(out, data, text)
	}
	if !out.json {
		text()
	}
	return hint.Wrap(errors.Join(failures...), "mend that, then run 'sandboxd policy reload'")
}

func describeReach(r agent.Reach) string {
	switch {
	case r.State == agent.Pending:
		return r.Why + ", and will take the change before it carries anything more"
	case r.Closed > 0:
		return fmt.Sprintf("in force; connections closed: %d", r.Closed)
	}
	return "in force"
}
