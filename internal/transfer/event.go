package transfer

import (
	"strings"
)

// Outcome is what became of one entry, or in a dry run what would.
type Outcome byte

// The outcomes. The numbers are part of the protocol.
const (
	Failed Outcome = iota
	Copied
	Unchanged
	Created // a folder
)

func (o Outcome) String() string { return [...]string{"failed", "copied", "unchanged", "created"}[o] }

// An Event tells of one file or folder. Its texts may come from another machine.
type Event struct {
	Outcome Outcome
	Path    string // the target's, or the source's if that is at fault
	Size    int64
	Resumed int64 // bytes that were already there
	Err     error

	atSource bool
}

// Progress counts the bytes of the files that have been offered so far.
type Progress struct{ Done, Total int64 }

// Tally adds up events.
type Tally struct {
	Copied    int   `json:"copied"`
	Unchanged int   `json:"unchanged"`
	Folders   int   `json:"folders"`
	Failed    int   `json:"failed"`
	Bytes     int64 `json:"bytes"`         // that were sent
	Resumed   int64 `json:"resumed_bytes"` // that did not have to be sent again
}

func (t *Tally) add(e Event) {
	switch e.Outcome {
	case Failed:
		t.Failed++
	case Copied:
		t.Copied, t.Bytes, t.Resumed = t.Copied+1, t.Bytes+e.Size-e.Resumed, t.Resumed+e.Resumed
	case Unchanged:
		t.Unchanged++
	case Created:
		t.Folders++
	}
}

// An observer hears what the receiver says, in one goroutine at a time.
type observer struct {
	event    func(Event)
	progress func(Progress)
}

// hear takes a report or progress.
func (o observer) hear(k kind, body []byte) error {
	switch k {
	case kindReport:
		e, err := parseEvent(body)
		if err == nil {
			o.event(e)
		}
		return err
	case kindProgress:
		p, _, err := parse[Progress](body)
		if err == nil {
			o.progress(p)
		}
		return err
	}
	return violation("a message of kind %d", k)
}

// sharedWith also tells a sender the outcomes, for its log, but none of the receiver's paths.
func (o observer) sharedWith(sender *wire) observer {
	return observer{progress: o.progress, event: func(e Event) {
		o.event(e)
		sender.sendEvent(Event{Outcome: e.Outcome, Size: e.Size, Resumed: e.Resumed})
	}}
}

func (w *wire) sendEvent(e Event) {
	text := strings.ReplaceAll(e.Path, "\x00", `\x00`)
	if e.Err != nil {
		text += "\x00" + formatError(e.Err)
	}
	send(w, kindReport, report{e.Outcome, e.atSource, e.Size, e.Resumed}, text)
}

func parseEvent(body []byte) (Event, error) {
	r, text, err := parse[report](body)
	if err == nil && r.Outcome > Created {
		err = violation("an outcome of %d", r.Outcome)
	}
	e := Event{Outcome: r.Outcome, Size: r.Size, Resumed: r.Offset, atSource: r.AtSource}
	if e.Path, text, _ = strings.Cut(text, "\x00"); e.Outcome == Failed {
		e.Err = parseError(text)
	}
	return e, err
}
