package policy

import "strings"

// PowerAgents lets an agent create children or, with a target, drive that agent.
const PowerAgents = "agents"

// PowerServices lets an agent offer a server in its own sandbox to the workspace.
const PowerServices = "services"

// PowerSSH lets an agent use the shell and the files of the machine that it names.
const PowerSSH = "ssh"

// Grant is a power over something beyond the sandbox.
type Grant struct {
	Power  string
	Target string // empty for most
	Origin Origin
}

// String returns the grant as its flag takes it.
func (g Grant) String() string {
	if g.Target == "" {
		return g.Power
	}
	return g.Power + ":" + g.Target
}

// NamesAgent reports whether the target is an agent.
func (g Grant) NamesAgent() bool { return g.Power == PowerAgents && g.Target != "" }

func (g Grant) entry() Entry { return Entry{Value: g.String(), Origin: g.Origin.String()} }

// parseGrants reads a list separated by commas.
func parseGrants(list string, from source) (grants []Grant, _ *Error) {
	for text := range strings.SplitSeq(list, ",") {
		power, target, named := strings.Cut(text, ":")
		g := Grant{strings.ToLower(strings.TrimSpace(power)), strings.TrimSpace(target), from.origin}
		switch {
		case g.Power == PowerServices && named:
			return nil, problem("use services alone", "%s takes no name", PowerServices)
		case g.Power == PowerSSH && !named:
			return nil, problem("use ssh:MACHINE", "%s needs a machine", PowerSSH)
		case g.Power != PowerAgents && g.Power != PowerServices && g.Power != PowerSSH:
			return nil, problem("use agents, agents:NAME, services or ssh:MACHINE", "%s is not a power that can be granted", quote(power))
		case named && (g.Target == "" || strings.ContainsFunc(g.Target, func(r rune) bool { return !isNameChar(r) && r != '.' })):
			return nil, problem("give one name or id after the colon", "%s names nothing", quote(text))
		}
		grants = append(grants, g)
	}
	return grants, nil
}
