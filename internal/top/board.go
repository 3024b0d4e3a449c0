package top

import (
	"slices"

	"sandboxd/internal/agent"
)

// identity names a question or an agent, wherever it is in the list.
type identity struct{ question, workspace, machine, agent string }

// board is what is shown, and what the user has chosen of it. The cursor is on
// a thing and not on a line: when that goes, it is on nothing until it is moved.
type board struct {
	snapshot
	items   []identity // the questions, then the rows
	cursor  identity
	place   int   // where the cursor is, or last was
	page    int   // how many rows were drawn
	asking  order // awaits confirmation, if it has a verb
	legible bool  // all of its question was drawn
	message string
}

func (b *board) update(s snapshot) {
	b.snapshot, b.items = s, b.items[:0]
	for _, q := range s.questions {
		b.items = append(b.items, identity{question: q.ID, agent: q.AgentID})
	}
	for _, r := range s.rows {
		b.items = append(b.items, identity{workspace: r.workspace, machine: r.Machine, agent: r.ID})
	}
	if b.cursor == (identity{}) && s.listed {
		b.moveTo(len(s.questions))
	}
	if at := b.at(); at >= 0 {
		b.place = at
	} else if b.asking.verb != "" {
		b.asking, b.message = order{}, "it has gone, so nothing was done"
	}
}

// at returns the index of the item under the cursor, or -1.
func (b *board) at() int { return slices.Index(b.items, b.cursor) }

func (b *board) moveTo(i int) {
	if len(b.items) > 0 {
		b.place = max(0, min(i, len(b.items)-1))
		b.cursor = b.items[b.place]
	}
}

func (b *board) moveBy(n int) {
	if b.at() < 0 {
		n = 0
	}
	b.moveTo(b.place + n)
}

// press returns what a key orders, if anything.
func (b *board) press(key string) order {
	b.message = ""
	if key == "ctrl+c" {
		return order{verb: quit}
	}
	if b.asking.verb != "" {
		return b.confirm(key)
	}
	switch key {
	case "q":
		return order{verb: quit}
	case "up", "k":
		b.moveBy(-1)
	case "down", "j":
		b.moveBy(1)
	case "pgup":
		b.moveBy(-b.page)
	case "pgdown":
		b.moveBy(b.page)
	case "home", "g":
		b.moveTo(0)
	case "end", "G":
		b.moveTo(len(b.items))
	case "a":
		b.askAnswer(approve)
	case "r":
		b.askAnswer(reject)
	case "s":
		b.asking = b.aboutRow(stop)
	case "enter":
		return b.aboutRow(attach)
	}
	return order{}
}

func (b *board) askAnswer(v verb) {
	if at := b.at(); at >= 0 && at < len(b.questions) {
		b.asking = order{verb: v, question: b.questions[at], span: agent.Once}
	} else {
		b.message = "move to a question first; g goes to the top"
	}
}

func (b *board) aboutRow(v verb) order {
	switch i := b.at() - len(b.questions); {
	case i < 0:
		b.message = "move to an agent first"
	case b.rows[i].ended():
		b.message = b.rows[i].title() + " has ended"
	default:
		return order{verb: v, row: b.rows[i]}
	}
	return order{}
}

func (b *board) confirm(key string) order {
	o := b.asking
	b.asking = order{}
	if key == "u" && o.verb != stop {
		key, o.span = "y", agent.ThisRun
	}
	if key != "y" || !b.legible {
		b.message = "nothing was done"
		return order{}
	}
	if o.verb == stop {
		b.message = "stopping " + o.row.title()
	}
	return o
}
