package cli

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/hint"
	"sandboxd/internal/project"
	"sandboxd/internal/sandbox"
	"sandboxd/internal/worktree"
	"sandboxd/policy"
)

func newWorktree(out *output) *cobra.Command {
	return group("worktree", "Make, list and delete the checkouts that agents have to themselves",
		newWorktreeCreate(out), newWorktreeList(out), newWorktreeDelete(out), newWorktreeSweep(out))
}

// worktrees returns the store and the working folder.
func worktrees() (worktree.Store, string, error) {
	if sandbox.Within() {
		return worktree.Store{}, "", hint.Wrap(errors.New("worktrees cannot be managed from inside a sandbox"), "ask the owner")
	}
	d, dir, err := whereabouts()
	return worktree.Store{Dirs: d, Environ: os.Environ()}, dir, err
}

func newWorktreeCreate(out *output) *cobra.Command {
	var flags policyFlags
	cmd := &cobra.Command{
		Use:   "create [BRANCH]",
		Short: "Make a worktree, and run the project's setup script in it",
		Long: "Make a worktree, and run the project's setup script in it, in a sandbox that the flags shape.\n" +
			"With --existing it takes a branch that exists, or tries a failed setup again.",
		Example: "  sandboxd worktree create fix-login --from origin/main",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, dir, err := worktrees()
			if err != nil {
				return err
			}
			flags.flags = append(flags.flags, policy.Flag{Name: "--worktree", Value: "true"})
			for _, branch := range args {
				flags.flags = append(flags.flags, policy.Flag{Name: "--branch", Value: branch})
			}
			source, err := flags.source()
			if err != nil {
				return err
			}
			record, err := runScript(cmd.Context(), out, agent.Config{Source: source}, "")
			if err != nil {
				return err
			}
			t, err := store.Find(dir, record.Branch)
			if err != nil {
				return err
			}
			made := map[string]string{"branch": t.Branch, "path": t.Path()}
			return result(out, made, func() { out.printf("%s is in %s", t.Branch, t.Path()) })
		},
	}
	flags.register(cmd.Flags())
	return cmd
}

// runScript runs a shell script in a sandbox, with its output on stderr.
func runScript(ctx context.Context, out *output, c agent.Config, script string) (agent.Record, error) {
	c.Kind, c.Environ, c.Command = agent.Foreground, os.Environ(), []string{"sh", "-ec", script}
	s, err := agent.Start(ctx, c)
	if err != nil {
		return agent.Record{}, err
	}
	for _, notice := range s.Notices() {
		out.notice("%s", notice)
	}
	outcome, err := s.Run(agent.Logged(ctx, out.stderr))
	for _, warning := range outcome.Warnings {
		out.warn("%s", warning)
	}
	printDenials(out, s.Record().Name, outcome)
	if err == nil && outcome.Status != 0 {
		err = errors.New("the script did not succeed")
	}
	return s.Record(), err
}

func agentNames(entries []agent.Entry) []string {
	names := []string{}
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

// selectWorktrees returns those of the working folder's repository, or all.
func selectWorktrees(out *output, all bool) (worktree.Store, []*worktree.Tree, error) {
	store, dir, err := worktrees()
	if err != nil {
		return store, nil, err
	}
	trees, notices, err := store.Select(dir, all)
	for _, notice := range notices {
		out.warn("%s", notice)
	}
	return store, trees, err
}

const allUsage = "take every repository's worktrees, as happens outside a repository"

func newWorktreeList(out *output) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "list", Short: "List this repository's worktrees, their uncommitted changes and who uses them",
		Example: "  sandboxd worktree list", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, trees, err := selectWorktrees(out, all)
			if err != nil {
				return err
			}
			list, err := worktree.Describe(cmd.Context(), trees)
			live, unlisted := agent.Live(store.Dirs)
			if err = errors.Join(err, unlisted); err != nil {
				return err
			}
			for i, t := range trees {
				list[i].Agents = agentNames(agent.Within(t, live))
			}
			return result(out, list, func() { printWorktrees(out, list) })
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, allUsage)
	return cmd
}

func printWorktrees(out *output, list []worktree.Status) {
	if len(list) == 0 {
		out.notice("there are no worktrees; make one with 'sandboxd run --worktree -- COMMAND'")
		return
	}
	orDash := func(text string) string {
		if text == "" {
			return "-"
		}
		return text
	}
	rows := [][]string{{"BRANCH", "UNCOMMITTED", "USED BY", "SETUP", "PATH"}}
	for _, s := range list {
		changes := "unknown"
		if s.Changes != nil {
			changes = strconv.Itoa(*s.Changes)
		}
		rows = append(rows, []string{s.Branch, changes, orDash(strings.Join(s.Agents, ",")), orDash(s.Setup), s.Path})
		for _, problem := range s.Problems {
			out.warn("%s", problem)
		}
	}
	out.table(rows)
}

// removal fills in what a deletion needs of agents and of the policy.
func (p *policyFlags) removal(ctx context.Context, out *output, store worktree.Store, r worktree.Removal) worktree.Removal {
	users := func(t *worktree.Tree) []agent.Entry {
		live, _ := agent.Live(store.Dirs) // the worktree's lock says whether it is in use
		return agent.Within(t, live)
	}
	r.Users = func(t *worktree.Tree) []string { return agentNames(users(t)) }
	r.Stop = func(t *worktree.Tree) (err error) {
		for _, e := range users(t) {
			_, failed := e.Stop(ctx, agent.DefaultGrace)
			err = errors.Join(err, failed)
		}
		return err
	}
	r.Teardown = func(t *worktree.Tree) error {
		source, err := project.Read(store.Dirs, t.Origin(), p.files, p.flags)
		if err != nil {
			return err
		}
		file, err := source.Load()
		if script := file.Worktree.Teardown.Value; err == nil && script != "" {
			_, err = runScript(ctx, out, agent.Config{Source: source, Leaving: t.Branch}, script)
		}
		return err
	}
	return r
}

func newWorktreeDelete(out *output) *cobra.Command {
	var flags policyFlags
	var r worktree.Removal
	cmd := &cobra.Command{
		Use: "delete BRANCH", Short: "Delete a worktree, and keep its branch",
		Long: "Delete a worktree, given its branch or its path, and keep the branch. One that is in use or holds\n" +
			"unsaved work is refused. The flags of run shape the sandbox of the project's teardown script.",
		Example: "  sandboxd worktree delete agent/fix", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, dir, err := worktrees()
			if err != nil {
				return err
			}
			t, err := store.Find(dir, args[0])
			if err != nil {
				return err
			}
			v, err := t.Delete(cmd.Context(), flags.removal(cmd.Context(), out, store, r))
			if err != nil {
				return err
			} else if !v.Deleted {
				return v.Refusal()
			}
			return result(out, v, func() { printRemoval(out, v, r.DryRun) })
		},
	}
	cmd.Flags().BoolVarP(&r.Force, "force", "f", false, "stop its agents, and lose its unsaved work")
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "say what would go, and delete nothing")
	flags.register(cmd.Flags())
	return cmd
}

func printRemoval(out *output, v worktree.Verdict, dryRun bool) {
	reasons, deleted := strings.Join(v.Reasons, "; "), "deleted"
	if dryRun {
		deleted = "would delete"
	}
	switch {
	case !v.Deleted:
		out.printf("kept %s: %s", v.Branch, reasons)
		return
	case reasons != "":
		out.printf("%s the worktree %s, although %s", deleted, v.Branch, reasons)
	default:
		out.printf("%s the worktree %s; the branch stays", deleted, v.Branch)
	}
	if len(v.Ignored) > 0 {
		out.printf("with these ignored files: %s", worktree.Some(v.Ignored))
	}
	if v.Notice != "" {
		out.warn("%s", v.Notice)
	}
}

func newWorktreeSweep(out *output) *cobra.Command {
	var all bool
	r := worktree.Removal{Sweep: true}
	cmd := &cobra.Command{
		Use: "sweep", Short: "Delete the worktrees that hold nothing of their own",
		Long:    "Delete each worktree that nobody uses, that has no uncommitted, untracked or ignored file,\nand whose commits are merged or pushed. Branches stay.",
		Example: "  sandboxd worktree sweep --dry-run", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, trees, err := selectWorktrees(out, all)
			if err != nil {
				return err
			}
			verdicts := []worktree.Verdict{}
			for _, t := range trees {
				v, err := t.Delete(cmd.Context(), new(policyFlags).removal(cmd.Context(), out, store, r))
				if cmd.Context().Err() != nil {
					return err
				} else if err != nil {
					v.Reasons = append(v.Reasons, err.Error())
				}
				if verdicts = append(verdicts, v); !out.json {
					printRemoval(out, v, r.DryRun)
				}
			}
			return result(out, verdicts, func() {})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, allUsage)
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "say what would go, and delete nothing")
	return cmd
}
