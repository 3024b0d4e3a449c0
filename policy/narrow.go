package policy

import (
	"cmp"
	"slices"
)

// A heredity is how one key passes from a parent to its child.
type heredity uint8

const (
	unknown   heredity = iota // no child can be made while either has the key
	inherited                 // the child has the parent's, and can ask for nothing else
	onRequest                 // it has what it asks for, which the parent must have
	own                       // it has what it asks for, which gives it nothing or is checked elsewhere
	never                     // it has the default
	special                   // see narrowSpecial
)

// heredityOf must be told of every new key.
func heredityOf(path string) heredity {
	switch path {
	case "presets", "network.ask_timeout", "network.capture", "network.data_path", "network.pool",
		"network.via", "network.via_bypass", "network.via_resolve", "network.workspace", "files.logins", "process.api_keys", "http":
		return inherited
	case "worktree.enabled", "worktree.branch", "worktree.from", "worktree.carry", "worktree.existing", // it works in the parent's
		"worktree.prefix", "worktree.setup", "worktree.teardown":
		return inherited
	case "ports.host", "process.grants":
		return onRequest
	case "network.allow", "network.allow_private", "network.allow_virtual", "network.deny", // see Narrowing
		"files.read", "files.write", "files.sockets": // only the parent's mounts can tell
		return own
	case "ports.publish", "files.home":
		return never
	case "network.mode", "limits.timeout", "limits.memory", "limits.cpus", "limits.pids", "process.env", "process.nested_namespaces",
		"files.read_only", "secret": // see Withhold
		return special
	}
	return unknown
}

const askOwner = "leave it out, or ask the owner to give it to the parent"

// Narrow returns the policy of a child that asked for some keys, where f is its
// parent's. Both come from [Merge]. Asking for more than f has is an [*Error].
//
// The result's paths are those that were asked for, and must be checked against
// the parent's mounts. It has no rules: see [Narrowing].
func (f File) Narrow(asked File) (File, error) {
	child := Merge()
	parents, wishes := f.keys(), asked.keys()
	for i, k := range child.keys() {
		if err := inherit(k, heredityOf(k.path), parents[i].field, wishes[i].field); err != nil {
			return File{}, err
		}
	}
	n := &child.Network
	n.Allow, n.AllowPrivate, n.AllowVirtual, n.Deny = nil, nil, nil, nil
	if err := child.narrowSpecial(f, asked); err != nil {
		return File{}, err
	}
	return child, nil
}

func inherit(k key, how heredity, parent, asked field) *Error {
	set := func(f field) []Entry {
		return slices.DeleteFunc(f.entries(), func(e Entry) bool { return e.Origin == "default" && f.shape() != shapeList })
	}
	if how == unknown && len(set(parent))+len(set(asked)) > 0 {
		return problem("do without that key, or without children", "the key %s cannot be passed on to a child", k.path)
	}
	has := map[string]bool{}
	for _, e := range parent.entries() {
		has[e.Value] = true
	}
	for _, e := range set(asked) {
		if how == never {
			return problem("leave it out", "%s: a child cannot have %s", e.Origin, k.flag)
		}
		if (how == inherited || how == onRequest) && !has[e.Value] {
			return problem(askOwner, "%s: a child cannot have %s %s, which its parent lacks", e.Origin, k.flag, quote(e.Value))
		}
	}
	switch how {
	case inherited, special:
		k.field.merge(parent)
	case onRequest, own:
		k.field.merge(asked)
	case unknown, never:
	}
	return nil
}

func (f *File) narrowSpecial(parent, asked File) *Error {
	// A variable's value comes from the parent's command, which may have changed or dropped it.
	for i := range f.Process.Env {
		f.Process.Env[i].Value, f.Process.Env[i].HasValue, f.Process.Env[i].Origin.Line = "", false, 1
	}
	f.Process.Env = append(f.Process.Env, asked.Process.Env...)

	mine, wish := &f.Limits, asked.Limits
	free := mine.Memory.Value == 0 && mine.CPUs.Value == 0 && mine.PIDs.Value == 0
	return cmp.Or(
		tighten(&f.Network.Mode, asked.Network.Mode, asked.Network.Mode.Value == ModeEnforce),
		tighten(&f.Process.NestedNamespaces, asked.Process.NestedNamespaces, !asked.Process.NestedNamespaces.Value),
		tighten(&f.Files.ReadOnly, asked.Files.ReadOnly, asked.Files.ReadOnly.Value),
		tighten(&mine.Timeout, wish.Timeout, wish.Timeout.Value > 0 && (parent.Limits.Timeout.Value == 0 || wish.Timeout.Value < mine.Timeout.Value)),
		// A family shares its caps. Caps of its own would take a child out of them.
		tighten(&mine.Memory, wish.Memory, free), tighten(&mine.CPUs, wish.CPUs, free), tighten(&mine.PIDs, wish.PIDs, free),
	)
}

func tighten[T comparable](setting *Setting[T], asked Setting[T], narrower bool) *Error {
	switch {
	case asked.Origin == Origin{}, asked.Value == setting.Value:
	case narrower:
		*setting = asked
	default:
		return problem("leave it out", "a child cannot have %v, where its parent has %v", asked.Value, setting.Value).at(asked.Origin)
	}
	return nil
}

// Withhold returns the names of f's secrets that a child is not given, besides
// those that its parent was not. If it asks for any, it gets only those.
func (f File) Withhold(already []string, asked File) ([]string, error) {
	sites := func(secrets []Secret) map[string][]string {
		all := map[string][]string{}
		for _, s := range secrets {
			all[s.Name] = slices.Compact(slices.Sorted(slices.Values(append(all[s.Name], texts(s.Sites)...))))
		}
		return all
	}
	has, wants := sites(f.Secrets), sites(asked.Secrets)
	for _, s := range asked.Secrets {
		if slices.Contains(already, s.Name) || !slices.Equal(has[s.Name], wants[s.Name]) {
			return nil, problem("name one of the parent's secrets with all of its hosts; --deny takes a host away",
				"a child cannot have the secret %s for these hosts", s.Name).at(s.Origin)
		}
		same := func(own Secret) bool { return own.Name == s.Name && slices.Equal(own.details(), s.details()) }
		if s.details() != nil && !slices.ContainsFunc(f.Secrets, same) {
			return nil, problem("give only its name and hosts; the value is the parent's",
				"a child cannot have its own source or headers for the secret %s", s.Name).at(s.Origin)
		}
	}
	withheld := slices.Clone(already)
	for name := range has {
		if len(wants) > 0 && wants[name] == nil {
			withheld = append(withheld, name)
		}
	}
	return withheld, nil
}

// Narrowing is what a line of children has taken from their first ancestor's
// rules. It is plain data, and the zero Narrowing takes nothing.
type Narrowing struct {
	Deny []Rule
	Only [][]Rule // a target must be allowed by each of these lists too
}

// Compile is [Compile] for the first ancestor's rules. The result allows nothing
// that they do not, whatever they come to be.
func (n Narrowing) Compile(rules []Rule) *Policy {
	p := Compile(slices.Concat(rules, n.Deny))
	for _, list := range n.Only {
		p.ceilings = append(p.ceilings, ceiling{reason: ReasonNarrowed, rules: Compile(list)})
	}
	return p
}

// Add returns the narrowing of a child that asked for some rules, and for
// presets that have others, and will be in the given mode. If any allow, it can
// reach only what they do. Asking for one that the parent lacks is an [*Error].
func (n Narrowing) Add(parent *Policy, mode Mode, asked File, presets []Rule) (Narrowing, error) {
	only := slices.Concat(asked.Network.Allow, asked.Network.AllowPrivate, asked.Network.AllowVirtual)
	for _, rule := range only {
		if mode == ModeEnforce && !parent.mayCover(rule) {
			return n, problem(askOwner, "a child cannot have %s, which its parent lacks", rule.Flag()).at(rule.Origin)
		}
	}
	only = append(only, slices.DeleteFunc(slices.Clone(presets), func(r Rule) bool { return r.Kind == Deny })...)
	n.Deny = slices.Concat(n.Deny, asked.Network.Deny)
	if len(only) > 0 {
		n.Only = append(slices.Clone(n.Only), only)
	}
	return n, nil
}

// mayCover tries one host of a rule, at the ends of its ports. It only catches
// mistakes early: what holds a child is that its parent's rules decide first.
func (p *Policy) mayCover(rule Rule) bool {
	target := Target{name: rule.Hosts.Name, addr: rule.Hosts.Prefix.Addr()}
	if rule.Hosts.Wildcard {
		target.name = "any-host." + cmp.Or(rule.Hosts.Name, "example")
	}
	return slices.ContainsFunc(rule.portRanges(), func(ports Ports) bool {
		first, last := target, target
		first.port, last.port = ports.First, ports.Last
		return p.Decide(first).Allowed && p.Decide(last).Allowed
	})
}
