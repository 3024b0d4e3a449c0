package term

import (
	"encoding/json"
	"fmt"
	"io"

	"sandboxd/internal/hint"
)

const savedVersion = 1

// saved is a terminal in a file. Screen and History are terminal output, which
// any later emulator can read.
type saved struct {
	Version int    `json:"version"`
	Size    Size   `json:"size"`
	Next    uint64 `json:"next"`
	Exit    int    `json:"exit"`
	Screen  []byte `json:"screen"`
	History []byte `json:"history"`
}

// Save writes the screen and what is above it, for Load.
func (t *Terminal) Save(w io.Writer) error {
	file := saved{Version: savedVersion}
	t.current(func(s *screen) {
		file.Size, file.Next, file.Screen, file.History = s.size, t.emulated, s.paint(), t.history.tail(historySize)
	})
	t.mu.Lock()
	file.Exit = t.exit
	t.mu.Unlock()
	return json.NewEncoder(w).Encode(file)
}

// Load returns a closed terminal with what Save wrote.
func Load(r io.Reader) (*Terminal, error) {
	var file saved
	if err := json.NewDecoder(r).Decode(&file); err != nil {
		return nil, fmt.Errorf("the saved output is damaged: %w", err)
	}
	if file.Version != savedVersion {
		return nil, hint.Wrap(fmt.Errorf("the saved output has format %d, which this sandboxd does not know", file.Version), "update sandboxd")
	}
	t := newTerminal(file.Size)
	t.first, t.end, t.emulated, t.exit = file.Next, file.Next, file.Next, file.Exit
	t.resting, t.history.lines = file.Screen, file.History
	t.closing.Do(func() { close(t.ended) })
	return t, nil
}
