package policy

import (
	"slices"
	"strings"
)

// Covers reports whether other, added beside r, would change nothing.
func (r Rule) Covers(other Rule) bool {
	// A narrower range of addresses can reach more: see [Policy.Guard].
	hosts := r.Hosts == other.Hosts
	if r.Hosts.isAll() {
		hosts = hosts || other.Hosts.Name != "" && !other.Hosts.internal()
	} else if r.Hosts.Wildcard {
		hosts = hosts || strings.HasSuffix(other.Hosts.Name, "."+r.Hosts.Name)
	}
	return r.Kind == other.Kind && hosts && !slices.ContainsFunc(other.portRanges(), func(theirs Ports) bool {
		return !slices.ContainsFunc(r.portRanges(), func(ours Ports) bool { return ours.First <= theirs.First && theirs.Last <= ours.Last })
	})
}

// Public reports whether the rule allows only what is the same from every
// machine: no virtual host, and nothing at a private address.
func (r Rule) Public() bool {
	return r.Kind == Allow && !r.Hosts.Prefix.IsValid() && !r.Hosts.internal()
}

func (h Hosts) internal() bool { return strings.HasSuffix("."+h.Name, ".internal") }
