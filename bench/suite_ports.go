package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// portsSuite has the server in the sandbox, and the client on the host's loopback.
func portsSuite(r *rig) []table {
	servers := r.only(unsandboxed, sandboxd, slirp4netns)
	for i := range servers {
		switch servers[i].name {
		case sandboxd:
			servers[i].start = r.prefixed(sandboxdPath, "run", "--publish", serverPort, "--")
		case slirp4netns:
			servers[i].start = r.publishBySlirp
		}
	}
	twice := target{factor: 2, peer: slirp4netns}
	t := table{title: "A published port"}
	for _, w := range []workload{
		{row{label: "Out of the sandbox, Gb/s", decimals: 1, target: twice}, "download", "127.0.0.1"},
		{row{label: "Into the sandbox, Gb/s", decimals: 1, target: twice}, "upload", "127.0.0.1"},
		{row{label: "Round trips a second"}, "round-trips", "127.0.0.1"},
		{row{label: "New connections a second"}, "connections", "127.0.0.1"},
	} {
		w.cells = alternate(w.label, r.rounds, servers, func(c contender) (float64, error) { return r.measurePort(w, c) })
		t.rows = append(t.rows, w.row)
	}
	return []table{t}
}

// measurePort starts afresh each time, since the contenders share one port.
func (r *rig) measurePort(w workload, c contender) (float64, error) {
	server, err := c.start(loadPath, "serve", "0.0.0.0:"+serverPort)
	if err != nil {
		return 0, err
	}
	defer server.kill()
	if _, err := server.line(stallLimit); err != nil {
		return 0, err
	}
	client, err := r.prefixed()(loadPath)
	if err != nil {
		return 0, err
	}
	defer client.kill()
	if _, err := w.run(client, r.duration/4); err != nil {
		return 0, err
	}
	return w.run(client, r.duration)
}

func (r *rig) publishBySlirp(argv ...string) (*process, error) {
	const api = homeDir + "/slirp.sock"
	defer os.Remove(api)
	p, err := r.startSlirp(65520, argv, "--api-socket", api)
	if err != nil {
		return nil, err
	}
	if err := addHostForward(api); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

func addHostForward(api string) error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: api})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = fmt.Fprintf(conn,
		`{"execute":"add_hostfwd","arguments":{"proto":"tcp","host_addr":"127.0.0.1","host_port":%s,"guest_port":%[1]s}}`, serverPort)
	if err = cmp.Or(err, conn.CloseWrite()); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if err == nil && !strings.Contains(string(answer), `"return"`) {
		err = fmt.Errorf("slirp4netns answered %q", answer)
	}
	return err
}
