package main

// startSuite times a command that does nothing. It is cheap, so it gets more rounds.
func startSuite(r *rig) []table {
	timing := row{
		label: "`true`, start to exit, ms", decimals: 1, lowerIsBetter: true,
		target: target{factor: 15, peer: sandboxRuntime},
	}
	timing.cells = alternate(timing.label, 3*r.rounds, r.contenders, func(c contender) (float64, error) {
		return timeCommand(c, "true")
	})
	return []table{{oneSandbox, []row{timing}}}
}
