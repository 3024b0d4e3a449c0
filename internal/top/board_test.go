package top

import (
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"sandboxd/internal/agent"
	"sandboxd/internal/audit"
	"sandboxd/internal/gate"
	"sandboxd/internal/localapi"
	"sandboxd/internal/printable"
	"sandboxd/internal/term"
)

func having(questions, agents string) snapshot {
	s := snapshot{listed: true}
	for id := range strings.FieldsSeq(questions) {
		s.questions = append(s.questions, agent.Question{Question: gate.Question{ID: id, Rule: id + ".example.com"}, Agent: "fix"})
	}
	for title := range strings.FieldsSeq(agents) {
		id, machine, _ := strings.Cut(title, "@")
		s.rows = append(s.rows, row{Agent: localapi.Agent{ID: id, Name: id, Machine: machine, Status: "idle"}})
	}
	return s
}

// pressing draws before each key, as the dashboard does, and returns the last order.
func pressing(b *board, size term.Size, keys string) (o order) {
	for key := range strings.FieldsSeq(keys) {
		b.draw(size, time.Now())
		o = b.press(key)
	}
	return o
}

func TestKeysActOnlyOnWhatWasChosen(t *testing.T) {
	for name, c := range map[string]struct {
		first string
		then  snapshot
		last  string
		want  string
	}{
		"rows move before the key":        {"down", having("q0 q1 q2", "c b a"), "s y", "stop b"},
		"rows move before the yes":        {"down s", having("", "b a c"), "y", "stop b"},
		"the row goes before the key":     {"down", having("q1 q2", "a c"), "s y", ""},
		"the row goes before the yes":     {"down s", having("q1 q2", "a c"), "y", ""},
		"the row goes before Enter":       {"down", having("q1 q2", "a c"), "enter", ""},
		"another machine has the same id": {"down s", having("q1 q2", "a b@gpu c"), "y", ""},
		"a question comes first":          {"g a", having("q0 q1 q2", "a"), "y", "approve q1 once"},
		"an answer for the run":           {"g r", having("q1", "a"), "u", "reject q1 run"},
		"the question goes before a key":  {"g", having("q2", "a"), "a y", ""},
		"the question goes before a yes":  {"g a", having("q2", "a"), "y", ""},
		"the cursor is moved again":       {"g", having("q2", "a"), "down a y", "approve q2 once"},
		"any other key declines":          {"s", having("q1 q2", "a"), "enter y", ""},
		"an agent is no question":         {"", having("q1 q2", "a"), "a y", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var b board
			b.update(having("q1 q2", "a b c"))
			pressing(&b, term.Size{}, c.first)
			b.update(c.then)
			o := pressing(&b, term.Size{}, c.last)
			if got := strings.TrimSpace(string(o.verb) + " " + o.row.title() + o.question.ID + " " + string(o.span)); got != c.want {
				t.Errorf("got the order %q, want %q", got, c.want)
			}
		})
	}
}

func TestWhatCannotBeReadCannotBeConfirmed(t *testing.T) {
	var b board
	b.update(having("q1", "a"))
	if o := pressing(&b, term.Size{Cols: 12, Rows: 2}, "g a y"); o.verb != "" {
		t.Errorf("got the order %q", o.verb)
	}
}

func TestEverySizeIsFilledWithHarmlessText(t *testing.T) {
	const bad = "\x1b]0;x\a\x1b[2J\r\n\u009b\u202e\xff世界"
	s := having("q1 q2 q3", "a b@gpu c d e f g h")
	s.questions[0].Agent, s.questions[0].Rule = bad, bad
	s.rows[1].Agent = localapi.Agent{ID: bad, Name: bad, Machine: bad, Status: bad, Command: []string{bad}}
	s.notes, s.denials = []string{bad}, []denial{{agent: bad, target: bad, reason: bad}}
	ours := strings.NewReplacer(ansi.SetModeSynchronizedOutput+ansi.CursorHomePosition, "", ansi.ResetModeSynchronizedOutput, "",
		ansi.EraseEntireLine, "", ansi.ResetStyle, "", bold, "", reverse, "")
	for _, cols := range []int{1, 2, 7, 20, 60, 80, 200} {
		for rows := 1; rows < 26; rows++ {
			for _, keys := range []string{"", "g a", "down s", "down s y", "G"} {
				var b board
				size := term.Size{Cols: cols, Rows: rows}
				b.update(s)
				pressing(&b, size, keys)
				frame := b.draw(size, time.Now())
				lines := strings.Split(ours.Replace(frame), "\r\n")
				if len(lines) != rows || keys == "G" && rows > 1 && !strings.Contains(frame, reverse) {
					t.Fatalf("%v after %q: want it full, with the cursor in view: %q", size, keys, lines)
				}
				for _, l := range lines {
					if printable.Line(l) != l || ansi.StringWidth(l) > cols {
						t.Fatalf("%v after %q has the line %q", size, keys, l)
					}
				}
			}
		}
	}
}

func TestTallySumsTrafficAndKeepsTheNewestDenials(t *testing.T) {
	var sums tally
	for port := range uint16(2 * maxDenials) {
		sums.add(&audit.Record{AgentID: "b", Host: "h", Port: port, Verdict: audit.Deny, Count: 1})
	}
	for _, r := range []audit.Record{
		{Verdict: audit.Deny, Host: "h", Port: 1, Count: 1},
		{Verdict: audit.Allow, Count: 1},
		{Verdict: audit.Allow, Kind: audit.End, Usage: &audit.Usage{BytesSent: 3, BytesReceived: 4}},
		{Verdict: audit.Deny, Kind: audit.Repeat, Host: "h", Port: 1, Count: 5},
	} {
		r.AgentID = "a"
		sums.add(&r)
	}
	if got := sums.traffic["a"]; got != (traffic{1, 6, 3, 4}) {
		t.Errorf("got %+v", got)
	}
	if d := sums.denials; len(d) != maxDenials || d[0].count != 6 || d[1].target != "h:99" {
		t.Errorf("got %+v", d)
	}
}
