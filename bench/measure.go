package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

var errMissing = errors.New("missing")

// A cell is one contender's measurements of one thing.
type cell struct {
	column   string
	samples  []float64
	failures []error
}

func (c *cell) record(figure float64, err error) {
	if err != nil {
		c.failures = append(c.failures, err)
	} else {
		c.samples = append(c.samples, figure)
	}
}

func (c *cell) median() float64 {
	sorted, n := slices.Sorted(slices.Values(c.samples)), len(c.samples)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// alternate has the contenders take turns, starting each round with the next
// one, so that the machine's drift falls on all alike. One that has only ever
// failed is given up after two tries.
func alternate(label string, rounds int, contenders []contender, measure func(contender) (float64, error)) []cell {
	fmt.Fprintln(os.Stderr, "measuring:", label)
	cells := make([]cell, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			c, cell := contenders[i], &cells[i]
			cell.column = c.name
			switch {
			case c.missing != "":
				cell.failures = []error{errMissing}
			case len(cell.samples) > 0 || len(cell.failures) < 2:
				cell.record(measure(c))
			}
		}
	}
	return cells
}

// A workload is something for the load program to do, and its row.
type workload struct {
	row
	name, host string
}

// measureLoad fills in a workload's row. Each contender keeps one sandbox for
// all rounds, warmed up first for the sake of any just-in-time compiler.
func (r *rig) measureLoad(w workload, contenders []contender) row {
	running := map[string]*process{}
	defer func() {
		for _, p := range running {
			_ = p.finish() // its figures are taken
		}
	}()
	w.cells = alternate(w.label, r.rounds, contenders, func(c contender) (figure float64, err error) {
		p := running[c.name]
		if p == nil {
			if p, err = c.start(loadPath); err != nil {
				return 0, err
			}
			running[c.name] = p
			_, err = w.run(p, r.duration/2)
		}
		if err == nil {
			figure, err = w.run(p, r.duration)
		}
		if err != nil {
			p.kill()
			delete(running, c.name)
		}
		return figure, err
	})
	return w.row
}

func (w workload) run(p *process, d time.Duration) (float64, error) {
	return p.load(w.name, w.host, d.String(), d)
}
