package socks_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"net"
	"sync"

	"golang.org/x/net/proxy"

	"sandboxd/socks"
)

func Example() {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := socks.Server{
		Auth: socks.Password("agent", "secret"),
		Dial: func(_ context.Context, host string, port uint16) (net.Conn, error) {
			fmt.Println("asked for", host, port)
			return nil, fs.ErrPermission
		},
	}
	client, err := proxy.SOCKS5("tcp", ln.Addr().String(), &proxy.Auth{User: "agent", Password: "secret"}, nil)
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { fmt.Println("stopped:", server.Serve(ctx, ln)) })

	_, err = client.Dial("tcp", "example.com:443")
	fmt.Println("connected:", err == nil)
	stop()
	serving.Wait()
	// Output:
	// asked for example.com 443
	// connected: false
	// stopped: <nil>
}
