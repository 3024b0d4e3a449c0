package console

import (
	"slices"
	"strconv"
	"strings"

	"sandboxd/internal/hub/account"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/printable"
	"sandboxd/internal/serving"
)

func (c *Console) newAgentPage(r *request) error {
	online, err := c.reporters(r)
	if err != nil {
		return err
	}
	var data struct {
		Machines []hubapi.Machine
		Refusals refusals
	}
	for _, m := range online {
		if m.Withheld.Agents == nil {
			data.Machines = append(data.Machines, m.Machine)
		} else {
			data.Refusals.add(m.Machine, m.Withheld.Agents)
		}
	}
	return r.show("agent-new", "New agent", data)
}

// commandOf runs plain words as they are, so that a missing program is an error, and leaves all else to the shell.
func commandOf(line string) []string {
	words := strings.Fields(line)
	if slices.ContainsFunc(words, func(word string) bool { return printable.Word(word) != word }) {
		return []string{"sh", "-c", line}
	}
	return words
}

func (c *Console) createAgent(r *request) error {
	snapshot, err := c.snapshot(r)
	if err != nil {
		return err
	}
	m, ok := snapshot.Machine(r.typed("machine"))
	if !ok {
		return account.At("machine", hubapi.Errorf(hubapi.CodeInvalid, "choose one from the list", "there is no such machine"))
	}
	create := localapi.Create{Name: r.typed("name"), Command: commandOf(r.typed("command")), Dir: r.typed("folder")}
	if len(create.Command) == 0 {
		return account.At("command", hubapi.Errorf(hubapi.CodeInvalid, "give one such as bash", "a command is needed"))
	}
	for _, preset := range serving.Words(r.typed("presets")) {
		create.Flags = append(create.Flags, "--preset="+preset)
	}
	a, err := r.reach(m.ID).Create(r.Context(), create)
	if err != nil {
		return account.At(fieldAtFault(create, err), fromMachine(m, err))
	}
	r.note("created the agent %s on %s", a.Name, m.Name)
	path := "/agents"
	if linkable(a.ID) {
		path = agentRow{a.Brief(), m}.Path()
	}
	return r.done(r.workspacePath()+path, quoted(strings.Join(a.Notices, "; ")))
}

// fieldAtFault goes by what the machine's message names. It returns "" for the form as a whole.
func fieldAtFault(create localapi.Create, err error) string {
	names := func(typed string) bool { return typed != "" && strings.Contains(err.Error(), strconv.Quote(typed)) }
	switch code := localapi.CodeOf(err); {
	case code == localapi.NoCommand || code == localapi.NotRunnable:
		return "command"
	case len(create.Flags) > 0 && strings.Contains(err.Error(), "preset"):
		return "presets"
	case code == localapi.Conflict:
		return "name"
	case names(create.Dir):
		return "folder"
	case names(create.Name):
		return "name"
	}
	return ""
}
