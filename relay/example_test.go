package relay_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"sandboxd/relay"
)

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A laptop reaches a server through a hub. Neither listens on a port.
func Example() {
	ctx := context.Background()

	// The hub joins each of the laptop's streams to a new one on the server's
	// link. A real hub would authenticate first, and route by the header.
	serverLink := make(chan *relay.Link, 1)
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		link := check(relay.Accept(w, r, relay.Config{}))
		defer link.Close()
		if r.URL.Path == "/server" {
			serverLink <- link
			_ = link.Serve(func(s *relay.Stream) { _ = s.Refuse(relay.Denied, "servers do not call") })
			return
		}
		server := <-serverLink
		_ = link.Serve(func(from *relay.Stream) {
			if to, err := server.Open([]byte("laptop")); err != nil {
				_ = from.Refuse(relay.Unreachable, "the server is offline")
			} else {
				relay.Join(from, to)
			}
		})
	}))
	defer hub.Close()

	keys := map[string]ed25519.PrivateKey{}
	for _, name := range []string{"laptop", "server"} {
		_, keys[name], _ = ed25519.GenerateKey(nil)
	}
	machine := func(name string, handle func(context.Context, *relay.Request)) (*relay.Endpoint, *relay.Link) {
		link := check((&relay.Dialer{URL: hub.URL + "/" + name}).Dial(ctx))
		endpoint := check(relay.NewEndpoint(relay.EndpointConfig{
			Key: keys[name],
			Verify: func(peer string, key ed25519.PublicKey) error {
				if pinned, ok := keys[peer]; !ok || !key.Equal(pinned.Public()) {
					return errors.New("not the pinned key")
				}
				return nil
			},
			Open:   func(_ context.Context, peer string) (*relay.Stream, error) { return link.Open([]byte(peer)) },
			Handle: handle,
		}))
		go func() { _ = link.Serve(func(s *relay.Stream) { _ = endpoint.Serve(ctx, string(s.Header()), s) }) }()
		return endpoint, link
	}

	server, link := machine("server", func(_ context.Context, r *relay.Request) {
		if string(r.Body) != "greeting" {
			r.Refuse(relay.Refused, "no such service")
		} else if conn, err := r.Accept(); err == nil {
			fmt.Fprintf(conn, "hello, %s", r.Peer)
			conn.Close()
		}
	})
	defer link.Close()
	defer server.Close()
	laptop, link := machine("laptop", nil)
	defer link.Close()
	defer laptop.Close()

	conn := check(laptop.Dial(ctx, "server", []byte("greeting")))
	defer conn.Close()
	fmt.Printf("%s\n", check(io.ReadAll(conn)))
	_, err := laptop.Dial(ctx, "server", []byte("database"))
	fmt.Println(err)
	// Output:
	// hello, laptop
	// refused: no such service
}
