package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"golang.org/x/net/proxy"
	"golang.org/x/sync/errgroup"
)

func networkCommands() commands {
	return commands{"get": get, "send": send, "idle": idle}
}

// dial uses SOCKS5 when PROBE_PROXY names a variable that holds its URL.
func dial(address string) (net.Conn, error) {
	variable := os.Getenv("PROBE_PROXY")
	if variable == "" {
		return net.Dial("tcp", address)
	}
	server, err := url.Parse(os.Getenv(variable))
	if err != nil {
		return nil, err
	}
	dialer, err := proxy.FromURL(server, proxy.Direct)
	if err != nil {
		return nil, err
	}
	return dialer.Dial("tcp", address)
}

// get URL prints the body, fetched as any Go program would.
func get(args []string) error {
	response, err := http.Get(args[0])
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %s", response.Status)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// send ADDRESS SIZE writes that many bytes and exits at once.
func send(args []string) error {
	size, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	conn, err := dial(args[0])
	if err != nil {
		return err
	}
	_, err = conn.Write(bytes.Repeat([]byte{0xff}, size))
	return err
}

// idle ADDRESS COUNT opens connections to an echo server and leaves them idle
// until stdin ends. Each is used once before and once after.
func idle(args []string) error {
	count, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	conns := make([]net.Conn, count)
	if err := each(count, func(i int) (err error) {
		if conns[i], err = dial(args[0]); err != nil {
			return err
		}
		return roundTrip(conns[i])
	}); err != nil {
		return err
	}
	fmt.Println("open")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	return each(count, func(i int) error { return roundTrip(conns[i]) })
}

// each calls f for every number below count, a few at a time.
func each(count int, f func(int) error) error {
	var calls errgroup.Group
	calls.SetLimit(64)
	for i := range count {
		calls.Go(func() error { return f(i) })
	}
	return calls.Wait()
}

func roundTrip(conn net.Conn) error {
	one := []byte{0xff}
	if _, err := conn.Write(one); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, one)
	return err
}
