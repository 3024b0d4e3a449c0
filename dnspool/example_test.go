package dnspool_test

import (
	"fmt"
	"log"
	"strings"

	"sandboxd/dnspool"
)

func Example() {
	pool, err := dnspool.New(dnspool.Config{
		// A real program validates the name here too.
		Canonical: func(name string) (string, error) { return strings.ToLower(name), nil },
	})
	if err != nil {
		log.Fatal(err)
	}

	// Serve does this for each query.
	addr, err := pool.Address("Example.com")
	if err != nil {
		log.Fatal(err)
	}

	// Later, a client connects to addr.
	if name, release, ok := pool.Acquire(addr); ok {
		defer release()
		fmt.Println(addr, "is", name)
	}
	// Output: 198.18.0.1 is example.com
}
