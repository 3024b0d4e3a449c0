package main

import "time"

// startSuite times a command that does nothing. It is cheap, so it gets more rounds.
func startSuite(r *rig) []table {
	timing := row{
		label: "`true`, start to exit, ms", decimals: 1, lowerIsBetter: true,
		target: target{factor: 15, peer: sandboxRuntime},
	}
	timing.cells = alternate(timing.label, 3*r.rounds, r.contenders, func(c contender) (float64, error) {
		// The kernel dismantles the last contender's namespaces after it has exited.
		time.Sleep(100 * time.Millisecond)
		begun := time.Now()
		p, err := c.start("true")
		if err != nil {
			return 0, err
		}
		err = p.finish()
		return p.ended.Sub(begun).Seconds() * 1000, err
	})
	return []table{{oneSandbox, []row{timing}}}
}
