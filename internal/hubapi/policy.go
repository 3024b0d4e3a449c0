package hubapi

import (
	"errors"

	"sandboxd/policy"
)

// maxPolicyText bounds each list of a Policy, in bytes. Every snapshot carries both.
const maxPolicyText = 128 << 10

// Policy is what a workspace takes away from its machines' own policies. It has
// no way to say that anything is allowed. Each field is a rule a line, as typed.
type Policy struct {
	Deny string `json:"deny,omitempty"`
	Only string `json:"only,omitempty"` // if it has any rule, all else is denied
}

// Rules returns the rules to add to a machine's own. A failure is a [*policy.Error].
func (p Policy) Rules(workspace string) ([]policy.Rule, error) {
	source := "policy of workspace " + workspace
	deny, err := policy.ParseLines(policy.Deny, p.Deny, source)
	if err != nil {
		return nil, err
	}
	only, err := policy.ParseLines(policy.Only, p.Only, source)
	return append(deny, only...), err
}

// Check refuses a policy that is too long, or that a machine could not read.
func (p Policy) Check() error {
	if max(len(p.Deny), len(p.Only)) > maxPolicyText {
		return Errorf(CodeLimit, "replace many names with a wildcard", "the list is longer than %d KiB", maxPolicyText>>10)
	}
	_, err := p.Rules("")
	if bad, ok := errors.AsType[*policy.Error](err); ok {
		return Errorf(CodeInvalid, bad.Fix, "line %d: %s", bad.Origin.Line, bad.Cause)
	}
	return err
}
