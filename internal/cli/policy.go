package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sandboxd/policy"
)

func newPolicy(out *output) *cobra.Command {
	return group("policy", "Check and show policies",
		notOwnPolicy(out, newPolicyCheck(out)),
		notOwnPolicy(out, newPolicyShow(out)),
		ownerOnly(newPolicyInit(out)),
		ownerOnly(newPolicyTrust(out)),
		newPolicyPresets(out),
		newPolicyAllow(out),
		newPolicyDeny(out),
		newPolicyRemove(out),
		newPolicyReload(out),
	)
}

// verdict is the result of policy check.
type verdict struct {
	Host    string        `json:"host"`
	Port    uint16        `json:"port"`
	Method  string        `json:"method,omitempty"`
	Path    string        `json:"path,omitempty"`
	Verdict string        `json:"verdict"`
	Reason  policy.Reason `json:"reason"`
	Detail  string        `json:"detail"`
	Rule    string        `json:"rule,omitempty"`
	Origin  string        `json:"origin,omitempty"`
	Route   policy.Route  `json:"route,omitempty"`
	Fix     string        `json:"fix,omitempty"`
}

func newPolicyCheck(out *output) *cobra.Command {
	var flags policyFlags
	cmd := &cobra.Command{
		Use:   "check [FLAGS] HOST:PORT | METHOD URL",
		Short: "Say whether a connection or a request would be allowed, and by which rule",
		Long: "Say whether a connection or a request would be allowed, and by which rule. It exits 0 if so, 1 if not and 2 on bad input.\n" +
			"No name is looked up, so the address guard may still refuse where an allowed name leads.",
		Example: "  sandboxd policy check --allow '*.example.com' api.example.com:443\n" +
			"  sandboxd policy check --preset github-read POST https://github.com/acme/app.git/git-receive-pack",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := flags.load()
			if err != nil {
				return usage(err) // 1 would read as a denial
			}
			asked, err := parseRequest(args)
			if err != nil {
				return usage(err)
			}
			rules := policy.Compile(file.Rules())
			warnOf(out, rules)
			target := asked.target
			d := rules.Decide(target)
			if target.Addr().IsValid() {
				d = rules.Guard(d, target.Addr(), false)
			}
			v := verdictOf(d)
			asked.judge(&v, file.HTTP)
			return printVerdict(out, v)
		},
	}
	flags.register(cmd.Flags())
	return cmd
}

func verdictOf(d policy.Decision) verdict {
	v := verdict{
		Host: d.Target.Host(), Port: d.Target.Port(), Verdict: "deny",
		Reason: d.Reason, Detail: d.Message(), Route: d.Route, Fix: d.Suggestion(),
	}
	if d.Allowed {
		v.Verdict = "allow"
	}
	if d.Rule != nil {
		v.Rule, v.Origin = d.Rule.String(), d.Rule.Origin.String()
	}
	return v
}

func printVerdict(out *output, v verdict) error {
	err := result(out, v, func() {
		out.printf("%s: %s", v.Verdict, v.Detail)
		if v.Fix != "" {
			out.printf("to allow it: %s", v.Fix)
		}
	})
	if err == nil && v.Verdict != "allow" {
		return exitError{status: statusFailed}
	}
	return err
}

func newPolicyShow(out *output) *cobra.Command {
	var flags policyFlags
	cmd := &cobra.Command{
		Use:     "show [FLAGS]",
		Short:   "Print the policy that run would use, and where each entry comes from",
		Example: "  sandboxd policy show --policy ci.toml --allow example.com",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			file, err := flags.load()
			if err != nil {
				return err
			}
			warnOf(out, policy.Compile(file.Rules()))
			return result(out, file.Entries(), func() { fmt.Fprint(out.stdout, file.TOML()) })
		},
	}
	flags.register(cmd.Flags())
	return cmd
}

func warnOf(out *output, rules *policy.Policy) {
	for _, w := range rules.Warnings() {
		out.warn("warning: %s", w)
	}
}
