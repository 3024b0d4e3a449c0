package cli

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"sandboxd/internal/hint"
	"sandboxd/internal/project"
	"sandboxd/internal/remote"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

func newServe(out *output) *cobra.Command {
	var (
		change remote.Change
		root   string
		widest policyFlags
	)
	command := func(use, short, example string, args cobra.PositionalArgs, prepare func(words []string) error) *cobra.Command {
		cmd := ownerOnly(&cobra.Command{Use: use, Short: short, Example: "  sandboxd serve " + example, Args: args,
			RunE: func(cmd *cobra.Command, args []string) (err error) {
				if err := prepare(args); err != nil {
					return usage(err)
				}
				if root != "" {
					change.Root, err = filepath.Abs(root)
				}
				control, unfound := daemonControl()
				if err = cmp.Or(err, unfound); err != nil {
					return err
				}
				served, err := remote.Configure.Do(cmd.Context(), control.Client(), change)
				if err != nil {
					return err
				}
				return result(out, served, func() { printServed(out, served) })
			},
		})
		cmd.Flags().StringVar(&change.Workspace, "workspace", "", "the `name` of the workspace, if not the default one")
		return cmd
	}
	some := cobra.MinimumNArgs(1)
	on := command("on ssh,files,agents", "Serve shells, files or agents to other machines", "on ssh,files --root ~/work", some,
		func(args []string) (err error) {
			change.On, err = serving.ParseKinds(args...)
			return err
		})
	on.Flags().StringVar(&root, "root", "", "the `folder` that they may use, if not the one that is set")
	listing := func(use, short, example string, only bool) *cobra.Command {
		cmd := command(use, short, example, some, func(args []string) error {
			change.Only, change.Add = only, serving.Words(args...)
			return nil
		})
		cmd.Flags().BoolVar(&change.Unsandboxed, "unsandboxed", false, "give their owners a shell outside any sandbox, with all of your rights")
		return cmd
	}
	limit := command("policy [FLAGS of run]", "Set the widest policy, and the secrets, that a caller may ask for; no flags mean none",
		"policy --preset go --secret GH_TOKEN=api.github.com", cobra.NoArgs, func([]string) (err error) {
			change.Widest, err = widest.kept()
			return err
		})
	widest.register(limit.Flags())
	share := command("share AGENT...", "Let those who are served agents watch one of your own, whatever its policy", "share fix --drive", some,
		func(args []string) error {
			change.Share = serving.Words(args...)
			return nil
		})
	share.Flags().BoolVar(&change.Drive, "drive", false, "also let them type in it and stop it, which gives them all that it has")
	return group("serve", "Choose what this machine serves to others, and to whom",
		command("show", "Say what is served, and to whom", "show", cobra.NoArgs, func([]string) error { return nil }),
		on,
		command("off ssh,files,agents", "Stop serving some, and end their sessions and agents", "off ssh", some, func(args []string) (err error) {
			change.Off, err = serving.ParseKinds(args...)
			return err
		}),
		command("root DIR", "Choose the folder that other machines may use", "root ~/work", cobra.ExactArgs(1), func(args []string) error {
			if root = args[0]; root == "" {
				return hint.Wrap(errors.New("the folder's name is empty"), "give one")
			}
			return nil
		}),
		listing("only MACHINE...", "Serve these machines and no other, pinned by key", "only laptop ci", true),
		listing("add MACHINE...", "Add machines to the list, and serve only those on it", "add laptop --unsandboxed", false),
		command("remove MACHINE...", "Take machines off the list, and end their sessions and agents", "remove ci", some, func(args []string) error {
			change.Remove = serving.Words(args...)
			return nil
		}),
		command("everyone", "Drop the list, and serve every machine of the workspace", "everyone", cobra.NoArgs, func([]string) error {
			change.Everyone = true
			return nil
		}),
		command("console agents,log,questions|none", "Set what people may do from the hub's console, beyond what any machine may", "console log,questions", some,
			func(args []string) error {
				kinds, err := serving.ParseConsole(args...)
				change.Console = &kinds
				return err
			}),
		limit, share,
		command("unshare AGENT...", "Stop sharing agents, and end others' views of them", "unshare fix", some, func(args []string) error {
			change.Unshare = serving.Words(args...)
			return nil
		}),
	)
}

// kept checks the flags and files, and copies them for storing.
func (p *policyFlags) kept() (*serving.Policy, error) {
	d, dir, err := whereabouts()
	if err != nil {
		return nil, err
	}
	source, err := project.Read(d, dir, p.files, p.flags)
	kept := &serving.Policy{Dir: dir, Flags: p.written()}
	for _, doc := range source.Files {
		kept.Files = append(kept.Files, serving.File{Name: doc.Name, Dir: doc.Dir, Text: string(doc.Data)})
	}
	return kept, err
}

// written returns the flags as "--allow=example.com".
func (p *policyFlags) written() (words []string) {
	for _, f := range p.flags {
		words = append(words, f.Name+"="+f.Value)
	}
	return words
}

func printServed(out *output, s remote.Served) {
	rows := [][]string{{"machine", s.Machine + " in " + s.Workspace}, {"serves", serving.Describe(s.Serve)}, {"root", cmp.Or(s.Root, "none")}}
	switch {
	case !s.OnlyListed:
		rows = append(rows, []string{"to", "every machine of the workspace"})
	case len(s.Listed) == 0:
		rows = append(rows, []string{"to", "no machine, since the list is empty"})
	}
	for _, l := range s.Listed {
		line := l.Name + " " + uplink.Peer{Key: l.Key}.Fingerprint()
		if l.Unsandboxed {
			line += ", with an unsandboxed shell"
		}
		rows = append(rows, []string{"only to", line})
	}
	if len(s.Console) > 0 {
		rows = append(rows, []string{"console", serving.Describe(s.Console)})
	}
	for _, a := range s.Shared {
		rows = append(rows, []string{"shares", a.Name + " (" + a.ID + "), " + map[bool]string{false: "to watch", true: "to drive"}[a.Drive]})
	}
	if len(s.Stopped) > 0 {
		rows = append(rows, []string{"stopped", strings.Join(s.Stopped, ", ") + ", which could no longer be created"})
	}
	var widest []string
	for _, f := range s.Widest.Files {
		widest = append(widest, "a copy of "+f.Name)
	}
	out.table(append(rows, []string{"may ask for", cmp.Or(strings.Join(append(widest, s.Widest.Flags...), " "), "nothing more")}))
}
