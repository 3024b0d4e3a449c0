// Load is the benchmark's server, and the client that runs in each sandbox.
//
//	load serve ADDRESS    prints "ready", then serves until it is killed
//	load serve-web ADDRESS NAME FILE    the same for HTTPS, with its certificate put in FILE
//	load                  answers each line of stdin with one of stdout
//
// A line is "WORKLOAD HOST:PORT AMOUNT", where the amount is a duration or a
// count. The answer is a number, "stalled", or an error.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
)

// A connection's first byte says what the server is to do. None can begin a
// TLS record or an HTTP request.
const (
	opSend  = 1 + iota // write chunks until the client leaves
	opTake             // read chunks, and acknowledge the one that starts with lastChunk
	opEcho             // return everything, this byte too
	opGreet            // return this byte and close

	lastChunk   = 0xff
	chunkSize   = 256 << 10
	messageSize = 64
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == "serve" {
		ln, err := net.Listen("tcp", os.Args[2])
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("ready")
		log.Fatal(serve(ln))
	}
	if len(os.Args) == 5 && os.Args[1] == "serve-web" {
		log.Fatal(serveWeb(os.Args[2], os.Args[3], os.Args[4]))
	}
	var c client
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch figure, err := c.run(lines.Text()); {
		case errors.Is(err, os.ErrDeadlineExceeded) || os.IsTimeout(err):
			fmt.Println("stalled")
		case err != nil:
			fmt.Println(err)
		default:
			fmt.Println(figure)
		}
	}
}
