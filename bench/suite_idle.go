package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"time"
)

const (
	idleConnections = 8000
	noneIdle        = "sandboxd, none idle"
)

// idleSuite shows what idle connections cost, and then compares an active one
// in a sandbox that holds them with one in a sandbox that holds none.
func idleSuite(r *rig) []table {
	descriptors := row{label: "Descriptors each", decimals: 2, target: target{atMost: 2}}
	memory := row{label: "Memory (PSS) in all, MB", decimals: 1, target: target{atMost: 150}}
	fmt.Fprintln(os.Stderr, "measuring: idle connections")
	for _, c := range r.only(sandboxd, sandboxdRewrite) {
		before, after, err := weighIdle(c)
		d, m := cell{column: c.name}, cell{column: c.name}
		d.record(float64(after.descriptors-before.descriptors)/idleConnections, err)
		m.record(after.megabytes, err)
		descriptors.cells, memory.cells = append(descriptors.cells, d), append(memory.cells, m)
	}

	plain := r.only(unsandboxed, sandboxd)
	empty, crowded := plain[1], plain[1]
	empty.name = noneIdle
	crowded.start = func(argv ...string) (*process, error) {
		p, err := empty.start(argv...)
		if err == nil {
			if err = hold(p, idleConnections); err != nil {
				p.kill()
			}
		}
		return p, err
	}
	contenders := []contender{plain[0], empty, crowded}
	// A tenth is allowed for the noise between two runs of the same thing.
	unslowed := target{factor: 0.9, peer: noneIdle}
	return []table{
		{fmt.Sprintf("%d idle connections", idleConnections), []row{descriptors, memory}},
		{"An active one among them", []row{
			r.measureLoad(download(unslowed), contenders),
			r.measureLoad(roundTrips(unslowed), contenders),
		}},
	}
}

func weighIdle(c contender) (before, after footprint, err error) {
	p, err := c.start(loadPath)
	if err != nil {
		return before, after, err
	}
	defer p.finish() //nolint:errcheck // its figures are taken
	if err := hold(p, 0); err != nil {
		return before, after, err
	}
	if before, err = p.footprint(); err != nil {
		return before, after, err
	}
	if err := hold(p, idleConnections); err != nil {
		return before, after, err
	}
	after, err = p.footprint()
	// Asking again proves that none was dropped to make the figures.
	return before, after, cmp.Or(err, hold(p, idleConnections))
}

func hold(p *process, count int) error {
	_, err := p.load("hold", hostsName, strconv.Itoa(count), 2*time.Minute)
	return err
}
