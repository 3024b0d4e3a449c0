package main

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
	t := table{title: oneSandbox}
	for _, w := range []workload{
		download(target{factor: 2, peer: pasta}),
		{row{label: "Upload, Gb/s", decimals: 1, target: target{factor: 3, peer: slirp4netns}}, "upload", hostsName},
		roundTrips(target{factor: 2.5, peer: sandboxRuntime}),
		{row{label: "New connections a second", target: target{factor: 8, peer: sandboxRuntime}}, "connections", hostsName},
		{row{label: "The same, asking DNS each time"}, "look-ups", dnsName},
	} {
		t.rows = append(t.rows, r.measureLoad(w, r.contenders))
	}
	return []table{t}
}
