package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"sandboxd/integration/lab"
)

const (
	stockScp = "scp"
	rsync    = "rsync"
	// copyLimit bounds one copy. Stock scp takes minutes over small files on a slow link.
	copyLimit = 20 * time.Minute
)

// A copySite copies from a folder of near to a folder of far, and back.
type copySite struct {
	*site
	here, there string
	contenders  []contender
	unready     error
}

// newCopySite runs a script that makes the sources.
func newCopySite(link uplink, sources string) *copySite {
	s, err := newSite(link, link)
	if err != nil {
		return &copySite{site: &site{}, unready: err, contenders: []contender{{name: sandboxd}, {name: stockScp}, {name: rsync}}}
	}
	c := &copySite{site: s, here: s.dir + "/here", there: s.dir + "/there"}
	s.undo = append(s.undo, func() { os.RemoveAll(c.here); os.RemoveAll(c.there) })
	c.unready = prepare(fmt.Sprintf("mkdir %s %s; cd %[1]s; %[3]s", c.here, c.there, sources), nil)
	c.contenders = append([]contender{c.sandboxdScp()}, c.stockCopiers()...)
	return c
}

func (c *copySite) sandboxdScp() contender {
	if err := c.joinWorkspace("--root", c.there, "--serve", "files"); err != nil {
		return broken(sandboxd, err)
	}
	return contender{name: sandboxd, start: c.client(c.sandboxd(c.near, "scp", "-r")...)}
}

func (c *copySite) stockCopiers() []contender {
	absent := missing("scp", "ssh-keygen", sshdPath)
	list := []contender{{name: stockScp, missing: absent}, {name: rsync, missing: cmp.Or(absent, missing(rsync))}}
	if absent != "" {
		return list
	}
	config, err := c.serveSSH()
	if err != nil {
		return []contender{broken(stockScp, err), broken(rsync, err)}
	}
	list[0].start, list[1].start = c.client("scp", "-F", config, "-rp"), c.client(rsync, "-e", "ssh -F "+config, "-a")
	return list
}

// copyOnce times a whole command in seconds, checks the copy and removes it. It calls watch while it waits.
func (c *copySite) copyOnce(with contender, name string, down bool, watch func()) (float64, error) {
	if c.unready != nil {
		return 0, c.unready
	}
	original, source, target := c.here+"/"+name, c.here+"/"+name, "far:"
	if down { // both folders are on both machines
		original, source, target = c.there+"/"+name, "far:"+c.there+"/"+name, ""
		if err := os.Rename(c.here+"/"+name, original); err != nil {
			return 0, err
		}
		defer os.Rename(original, c.here+"/"+name) //nolint:errcheck // the next copy would fail
	}
	made := c.there + "/copy"
	defer os.RemoveAll(made)
	if err := os.Mkdir(made, 0o755); err != nil {
		return 0, err
	}
	begun := time.Now()
	p, err := with.start(source, target+made+"/")
	if err != nil {
		return 0, err
	}
	for running := true; running && time.Since(begun) < copyLimit; {
		select {
		case <-p.exited:
			running = false
		case <-time.After(20 * time.Millisecond):
			watch()
		}
	}
	if err := p.finish(); err != nil {
		return 0, err
	}
	return p.ended.Sub(begun).Seconds(), prepare("diff -rq "+original+" "+made+"/"+name, nil)
}

func (c *copySite) timeCopy(label string, rounds int, name string, down bool, t target, contenders []contender) row {
	timing := row{label: label + ", s", decimals: 2, lowerIsBetter: true, target: t}
	timing.cells = alternate(timing.label, rounds, contenders, func(with contender) (float64, error) {
		return c.copyOnce(with, name, down, func() {})
	})
	return timing
}

const scpSources = `head -c 400000000 /dev/urandom > large; mkdir small; cd small; head -c 8192000 /dev/urandom | split -a 4 -b 4096`

// scpSuite copies through a hub, beside OpenSSH through a jump host.
func scpSuite(r *rig) []table {
	c := newCopySite(uplink{}, scpSources)
	defer c.close()
	twice := target{factor: 2, peer: stockScp}
	small := c.timeCopy("2,000 files of 4 KB", r.rounds, "small", false, target{factor: 5, peer: stockScp}, c.contenders)
	again := small
	again.label, again.target = "The same, against rsync", target{factor: 1, peer: rsync}
	return []table{{"Copying through a hub", []row{
		c.timeCopy("One 400 MB file, up", r.rounds, "large", false, twice, c.contenders),
		c.timeCopy("One 400 MB file, down", r.rounds, "large", true, twice, c.contenders),
		small, again,
	}}}
}

// distantScpSuite leaves stock scp out of the small files: it waits several round trips for each.
func distantScpSuite(r *rig) []table {
	c := newCopySite(uplink{Shape: lab.Shape{Delay: 10 * time.Millisecond}}, scpSources)
	defer c.close()
	return []table{{"Copying with a 20 ms round trip on each uplink", []row{
		c.timeCopy("One 400 MB file, up", min(r.rounds, 3), "large", false, target{factor: 2, peer: stockScp}, c.contenders[:2]),
	}}, {"Small files with a 20 ms round trip on each uplink", []row{
		c.timeCopy("2,000 files of 4 KB", min(r.rounds, 3), "small", false, target{factor: 1, peer: rsync},
			slices.DeleteFunc(slices.Clone(c.contenders), func(with contender) bool { return with.name == stockScp })),
	}}}
}

func distantStockScpSuite(*rig) []table {
	c := newCopySite(uplink{Shape: lab.Shape{Delay: 10 * time.Millisecond}}, scpSources)
	defer c.close()
	return []table{{"Stock scp with a 20 ms round trip on each uplink", []row{
		c.timeCopy("2,000 files of 4 KB", 1, "small", false, target{factor: 5, peer: stockScp}, c.contenders),
	}}}
}

// scpScaleSuite shows how memory and time grow.
func scpScaleSuite(r *rig) []table {
	const fewer, more = "20000", "200000"
	c := newCopySite(uplink{}, `head -c 1000000 /dev/urandom | tee 500M > 5G; truncate -s 500M 500M; truncate -s 5G 5G; echo end >> 5G
		for n in `+fewer+` `+more+`; do for d in $(seq $((n / 1000))); do mkdir -p $n/$d; seq 1000 | split -l 1 -a 3 - $n/$d/; done; done`)
	defer c.close()
	ours, growth := c.contenders[:1], table{title: "Large copies"}
	for _, size := range []string{"500M", "5G"} {
		memory := row{label: "Peak memory of the command, both daemons and the hub, MB, for a file of " + size}
		memory.cells = alternate(memory.label, 1, ours, func(with contender) (peak float64, err error) {
			_, err = c.copyOnce(with, size, false, func() { peak = max(peak, peakMemory()) })
			return peak, err
		})
		growth.rows = append(growth.rows, memory)
	}
	few := c.timeCopy("20,000 files", min(r.rounds, 3), fewer, false, target{}, ours)
	many := c.timeCopy("200,000 files", min(r.rounds, 3), more, false, target{}, ours)
	ratio := row{label: "The second over the first", target: target{atMost: 10}, cells: []cell{{column: sandboxd}}}
	if err := errors.Join(slices.Concat(few.cells[0].failures, many.cells[0].failures)...); err != nil {
		ratio.cells[0].record(0, err)
	} else {
		ratio.cells[0].record(many.cells[0].median()/few.cells[0].median(), nil)
	}
	growth.rows = append(growth.rows, few, many, ratio)
	return []table{growth}
}

// peakMemory adds up every sandboxd of the lab.
func peakMemory() (megabytes float64) {
	peak := regexp.MustCompile(`(?m)^VmHWM:\s+(\d+) kB`)
	files, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is sound
	for _, file := range files {
		status, _ := os.ReadFile(file) // empty if it has ended
		if match := peak.FindSubmatch(status); match != nil && bytes.HasPrefix(status, []byte("Name:\tsandboxd\n")) {
			kibibytes, _ := strconv.ParseFloat(string(match[1]), 64)
			megabytes += kibibytes * 1024 / 1e6
		}
	}
	return megabytes
}
