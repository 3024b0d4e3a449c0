package daemon

import (
	"slices"
	"testing"

	"sandboxd/internal/agent"
	"sandboxd/internal/localapi"
)

func TestRemoteAgentsAreCappedForEachMachineAndEachAgent(t *testing.T) {
	by := func(machine, creator string) *agent.Origin {
		return &agent.Origin{Identity: localapi.Identity{Machine: machine, Agent: creator}}
	}
	owner, boss, ended := by("laptop", ""), by("laptop", "boss"), &agent.Ending{}
	for _, c := range []struct {
		name         string
		each         agent.Record
		limit        int
		held, spared *agent.Origin
	}{
		{"a machine's, running", agent.Record{Origin: owner}, 64, owner, by("ci", "")},
		{"a machine's, for its agents too", agent.Record{Origin: owner}, 64, boss, nil},
		{"a machine's, ended", agent.Record{Origin: owner, End: ended}, 512, owner, by("ci", "")},
		{"an agent's, running", agent.Record{Origin: boss}, 16, boss, by("laptop", "other")},
		{"an agent's, ended", agent.Record{Origin: boss, End: ended}, 128, boss, owner},
	} {
		full := append(slices.Repeat([]agent.Record{c.each}, c.limit), agent.Record{})
		if err := checkVisitor(full[1:], c.held); err != nil {
			t.Errorf("%s, below the limit: %v", c.name, err)
		}
		if err := checkVisitor(full, c.held); localapi.CodeOf(err) != localapi.OverLimit {
			t.Errorf("%s, at the limit: %v", c.name, err)
		}
		if err := checkVisitor(full, c.spared); err != nil {
			t.Errorf("%s, for another caller: %v", c.name, err)
		}
	}
}
