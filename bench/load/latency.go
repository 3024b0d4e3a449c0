package main

import (
	"errors"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// pings returns the times, shortest first, of the round trips made while more holds.
func pings(conn net.Conn, more func(done int) bool) ([]time.Duration, error) {
	var times []time.Duration
	for more(len(times)) {
		start := time.Now()
		if err := ping(conn); err != nil {
			return nil, err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times, nil
}

// idleEcho opens a connection and finds its median round trip.
func idleEcho(r route) (net.Conn, time.Duration, error) {
	conn, err := openEcho(r)
	if err != nil {
		return nil, 0, err
	}
	times, err := pings(conn, func(done int) bool { return done < 3 })
	if err != nil {
		conn.Close()
		return nil, 0, err
	}
	return conn, times[1], nil
}

// opening opens count connections at once, and returns the round trips that the
// last took. A forwarder may accept before the far side has, so the clock runs
// to the first answer, whose own round trip is then taken off.
func opening(count int) func(route, time.Duration) (float64, error) {
	return func(r route, _ time.Duration) (float64, error) {
		first, roundTrip, err := idleEcho(r)
		if err != nil {
			return 0, err
		}
		defer first.Close()
		var group errgroup.Group
		conns, start := make([]net.Conn, count), time.Now()
		for i := range conns {
			group.Go(func() (err error) {
				conns[i], err = openEcho(r)
				return err
			})
		}
		err = group.Wait()
		took := time.Since(start)
		for _, conn := range conns {
			if conn != nil {
				conn.Close()
			}
		}
		return float64(took)/float64(roundTrip) - 1, err
	}
}

// waitBeside returns the milliseconds that bulk adds to a round trip, at the 95th percentile.
func waitBeside(bulk func(route, time.Duration) (float64, error)) func(route, time.Duration) (float64, error) {
	return func(r route, d time.Duration) (float64, error) {
		conn, idle, err := idleEcho(r)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		var group errgroup.Group
		group.Go(func() error {
			_, err := bulk(r, d)
			return err
		})
		start := time.Now()
		times, err := pings(conn, func(done int) bool { return done == 0 || time.Since(start) < d })
		if err = errors.Join(err, group.Wait()); err != nil {
			return 0, err
		}
		return (times[len(times)*95/100] - idle).Seconds() * 1000, nil
	}
}
