package main

import "time"

// memorySuite weighs a sandbox in which cat waits for input, cat included. Only
// one runs at a time, so that none shares its pages with another.
func memorySuite(r *rig) []table {
	memory := row{
		label: "Idle memory (PSS), MB", decimals: 1, lowerIsBetter: true,
		target: target{factor: 3, peer: sandboxRuntime, atMost: 23.3},
	}
	memory.cells = alternate(memory.label, min(r.rounds, 3), r.contenders, func(c contender) (float64, error) {
		p, err := c.start("cat")
		if err != nil {
			return 0, err
		}
		defer p.finish() //nolint:errcheck // its figure is taken
		if _, err := p.ask("ready", stallLimit); err != nil {
			return 0, err
		}
		time.Sleep(r.duration)
		held, err := p.footprint()
		return held.megabytes, err
	})
	return []table{{oneSandbox, []row{memory}}}
}
