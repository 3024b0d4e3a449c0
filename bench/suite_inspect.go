package main

import (
	"errors"
	"fmt"
	"os"

	"sandboxd/integration/lab"
)

const (
	webPort = "7443"
	// The server demands the token, so a contender that does not swap it in fails.
	tokenVariable = "BENCH_TOKEN"
	token         = "ghp_Rv7Qm2ZpK9xLw4TbN8cYd3HfJ6sGu5AeW1oX"
)

// inspectSuite measures HTTPS to a host that has a secret.
func inspectSuite(r *rig) []table {
	const (
		rootFile = workDir + "/server.pem"
		bundle   = workDir + "/roots.pem"
		settings = lab.Scratch + "/srt-tls.json"
		site     = hostsName + ":" + webPort
	)
	server, err := startProcess(r.Far, command("env", tokenVariable+"="+token, loadPath, "serve-web", ":"+webPort, hostsName, rootFile))
	if err == nil {
		defer server.kill()
		_, err = server.line(stallLimit)
	}
	// The roots are as many as on an ordinary machine, since a sandbox gets a copy.
	roots, _ := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	own, unread := os.ReadFile(rootFile)
	err = errors.Join(err, unread, os.WriteFile(bundle, append(roots, own...), 0o644), os.WriteFile(settings, fmt.Appendf(nil,
		`{"network": {"allowedDomains": [%[1]q], "deniedDomains": [], "tlsTerminate": {}},
		"credentials": {"envVars": [{"name": %[2]q, "mode": "mask", "injectHosts": [%[1]q]}]},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`, hostsName, tokenVariable), 0o644))

	contenders := r.only(unsandboxed, sandboxd, sandboxRuntime)
	for i, c := range contenders {
		prefix := append([]string{"env", tokenVariable + "=" + token, "SSL_CERT_FILE=" + bundle}, map[string][]string{
			sandboxd:       {sandboxdPath, "run", "--network", "transparent", "--allow-private", site, "--secret", tokenVariable + "=" + hostsName, "--"},
			sandboxRuntime: {"NODE_EXTRA_CA_CERTS=" + rootFile, "srt", "--settings", settings, "--"},
		}[c.name]...)
		if contenders[i].start = r.prefixed(prefix...); err != nil {
			contenders[i].start = func(...string) (*process, error) { return nil, err }
		}
	}
	t := table{title: "HTTPS to a host with a secret"}
	for _, w := range []workload{
		{row{label: "Requests a second, one at a time", target: target{factor: 3, peer: sandboxRuntime}}, "web-requests", site},
		{row{label: "Requests a second, 16 at a time", target: target{factor: 3, peer: sandboxRuntime}}, "web-crowd", site},
		{row{label: "Download, Gb/s", decimals: 1, target: target{factor: 2, peer: sandboxRuntime}}, "web-download", site},
		{row{label: "An event's way to the client, ms", decimals: 2, lowerIsBetter: true, target: target{atMost: 1}}, "web-events", site},
	} {
		t.rows = append(t.rows, r.measureLoad(w, contenders))
	}
	t.rows = append(t.rows, r.timeStart(contenders))
	return []table{t}
}
