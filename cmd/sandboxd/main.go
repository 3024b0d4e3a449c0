// Command sandboxd runs a command in a rootless sandbox where every
// connection is checked by name and logged.
package main

import (
	"os"

	"sandboxd/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
