package main

import "slices"

// oneSandbox is the title of the table that has every contender.
const oneSandbox = "One sandbox"

func download(t target) workload {
	return workload{row{label: "Download, Gb/s", decimals: 1, target: t}, "download", hostsName}
}

func roundTrips(t target) workload {
	return workload{row{label: "Round trips a second", target: t}, "round-trips", hostsName}
}

// networkSuite uses one connection at a time. For "New connections" the client
// looks the name up once, and a contender that checks names resolves it from
// /etc/hosts every time. The last row adds DNS for every client and checker.
func networkSuite(r *rig) []table {
	t := table{oneSandbox, []row{r.measureLoad(download(target{factor: 2, peer: pasta}), r.contenders), upload(r)}}
	for _, w := range []workload{
		roundTrips(target{factor: 2.5, peer: sandboxRuntime}),
		{row{label: "New connections a second", target: target{factor: 8, peer: sandboxRuntime}}, "connections", hostsName},
		{row{label: "The same, asking DNS each time"}, "look-ups", dnsName},
	} {
		t.rows = append(t.rows, r.measureLoad(w, r.contenders))
	}
	return []table{t}
}

// upload gives slirp4netns its best of three MTUs. The larger are faster until
// they run into pauses of 200 ms, and which do that varies with the machine's load.
func upload(r *rig) row {
	w := workload{row{label: "Upload, Gb/s", decimals: 1, target: target{factor: 3, peer: slirp4netns}}, "upload", hostsName}
	others := []contender{r.slirp("MTU 32000", 32000), r.slirp("MTU 16000", 16000)}
	measured := r.measureLoad(w, slices.Concat(r.contenders, others))
	best := measured.cell(slirp4netns)
	for _, other := range others {
		if c := measured.cell(other.name); len(c.samples) > 0 && (len(best.samples) == 0 || c.median() > best.median()) {
			best.samples, best.failures = c.samples, c.failures
		}
	}
	measured.cells = measured.cells[:len(r.contenders)]
	return measured
}
