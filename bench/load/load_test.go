package main

import (
	"net"
	"testing"
)

func TestWorkloadsGiveFiguresAndALostConnectionIsNoticed(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "")
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	go serve(ln) //nolint:errcheck // it ends with ln
	server := " " + ln.Addr().String() + " "

	var c client
	for _, workload := range []string{"download", "upload", "round-trips", "connections", "look-ups"} {
		if figure, err := c.run(workload + server + "5ms"); figure <= 0 || err != nil {
			t.Errorf("%s: got %v, %v", workload, figure, err)
		}
	}
	if held, err := c.run("hold" + server + "3"); held != 3 || err != nil {
		t.Fatalf("held %v, %v", held, err)
	}
	c.held[1].Close()
	if _, err := c.run("hold" + server + "3"); err == nil {
		t.Error("a closed connection counted as held")
	}
}
