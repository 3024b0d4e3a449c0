package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

type client struct {
	held []net.Conn
}

// run does what one line asks.
func (c *client) run(line string) (float64, error) {
	var name, server, amount string
	if _, err := fmt.Sscan(line, &name, &server, &amount); err != nil {
		return 0, fmt.Errorf("reading %q: %w", line, err)
	}
	if name == "hold" {
		return c.hold(server, amount)
	}
	workload, ok := map[string]func(route, time.Duration) (float64, error){
		"download":    download,
		"upload":      upload,
		"round-trips": roundTrips,
		"connections": connections,
		"look-ups":    greetings,

		"crowd":        crowd,
		"web-requests": overHTTPS(webRequests),
		"web-crowd":    overHTTPS(webCrowd),
		"web-download": overHTTPS(webDownload),
		"web-events":   overHTTPS(webEvents),

		"open-one":      opening(1),
		"open-burst":    opening(16),
		"wait-download": waitBeside(download),
		"wait-upload":   waitBeside(upload),
	}[name]
	if !ok {
		return 0, fmt.Errorf("no workload is called %q", name)
	}
	d, err := time.ParseDuration(amount)
	if err != nil {
		return 0, err
	}
	r, err := newRoute(server, d)
	if err != nil {
		return 0, err
	}
	return workload(r, d)
}

// rate repeats step for d, telling it which time is the last, and returns the steps a second.
func rate(d time.Duration, step func(last bool) error) (float64, error) {
	start, steps := time.Now(), 0
	for last := false; !last; steps++ {
		last = time.Since(start) >= d
		if err := step(last); err != nil {
			return 0, err
		}
	}
	return float64(steps) / time.Since(start).Seconds(), nil
}

const gigabitsPerChunk = chunkSize * 8 / 1e9

func download(r route, d time.Duration) (float64, error) {
	conn, err := r.open(opSend)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	chunk := make([]byte, chunkSize)
	chunks, err := rate(d, func(bool) error {
		_, err := io.ReadFull(conn, chunk)
		return err
	})
	return chunks * gigabitsPerChunk, err
}

// upload stops its clock when the server has everything, not when a buffer has.
func upload(r route, d time.Duration) (float64, error) {
	conn, err := r.open(opTake)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	chunk := make([]byte, chunkSize)
	chunks, err := rate(d, func(last bool) error {
		if last {
			chunk[0] = lastChunk
		}
		if _, err := conn.Write(chunk); err != nil || !last {
			return err
		}
		return expect(conn, opTake)
	})
	return chunks * gigabitsPerChunk, err
}

func roundTrips(r route, d time.Duration) (float64, error) {
	conn, err := openEcho(r)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return rate(d, func(bool) error { return ping(conn) })
}

func connections(r route, d time.Duration) (float64, error) {
	r, err := r.cached()
	if err != nil {
		return 0, err
	}
	return greetings(r, d)
}

// crowd is connections from 16 clients at once.
func crowd(r route, d time.Duration) (total float64, err error) {
	var group errgroup.Group
	var rates [16]float64
	for i := range rates {
		group.Go(func() (err error) {
			rates[i], err = connections(r, d)
			return err
		})
	}
	err = group.Wait()
	for _, rate := range rates {
		total += rate
	}
	return total, err
}

// greetings makes one connection after another. The server closes first, so
// that no client port is left waiting to slow the next round.
func greetings(r route, d time.Duration) (float64, error) {
	return rate(d, func(bool) error {
		conn, err := r.open(opGreet)
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := expect(conn, opGreet); err != nil {
			return err
		}
		_, err = io.ReadAll(conn)
		return err
	})
}

// hold opens connections until it has amount, and returns that number if every
// one of them, old or new, answers.
func (c *client) hold(server, amount string) (float64, error) {
	count, err := strconv.Atoi(amount)
	if err != nil {
		return 0, err
	}
	r, err := newRoute(server, 0)
	if err != nil {
		return 0, err
	}
	if r, err = r.cached(); err != nil {
		return 0, err
	}
	for len(c.held) < count {
		r.deadline = time.Now().Add(patience)
		conn, err := openEcho(r)
		if err != nil {
			return 0, fmt.Errorf("connection %d: %w", len(c.held)+1, err)
		}
		c.held = append(c.held, conn)
	}
	for i, conn := range c.held {
		_ = conn.SetDeadline(time.Now().Add(patience)) // if it is closed, ping says so
		if err := ping(conn); err != nil {
			return 0, fmt.Errorf("held connection %d: %w", i+1, err)
		}
	}
	return float64(len(c.held)), nil
}

func openEcho(r route) (net.Conn, error) {
	conn, err := r.open(opEcho)
	if err != nil {
		return nil, err
	}
	if err := expect(conn, opEcho); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func ping(conn net.Conn) error {
	message := bytes.Repeat([]byte{opEcho}, messageSize)
	if _, err := conn.Write(message); err != nil {
		return err
	}
	return expect(conn, message...)
}

func expect(conn net.Conn, want ...byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("the server sent %x, not %x", got, want)
	}
	return nil
}
