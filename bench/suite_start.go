package main

// startSuite times a command that does nothing. It is cheap, so it gets more rounds.
func startSuite(r *rig) []table { return []table{{oneSandbox, []row{r.timeStart(r.contenders)}}} }

func (r *rig) timeStart(contenders []contender) row {
	timing := row{
		label: "`true`, start to exit, ms", decimals: 1, lowerIsBetter: true,
		target: target{factor: 15, peer: sandboxRuntime},
	}
	timing.cells = alternate(timing.label, 3*r.rounds, contenders, func(c contender) (float64, error) {
		return timeCommand(c, "true")
	})
	return timing
}
